package manual

import (
	"context"

	"github.com/mq/mq"
)

var ctx context.Context

package manual

import (
	"context"

	"github.com/mq/mq"
	"github.com/mq/mq/otelmq"
)

type Order struct{}

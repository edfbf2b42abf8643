package manual

import (
	"context"

	"github.com/mq/mq"
	"github.com/mq/mq/driver/rabbitmq"
)

var ctx context.Context

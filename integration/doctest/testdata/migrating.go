package manual

import (
	"context"

	"github.com/mq/mq"
)

type Order struct{}

var (
	m         *mq.MQ
	celebrate func(Order)
)

package manual

import (
	"context"

	"github.com/mq/mq"
)

type Order struct{ ID int }

var ship func(context.Context, Order) error

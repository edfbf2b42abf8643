package manual

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/mq/mq"
)

type Order struct{ Address string }

var (
	ctx   context.Context
	order Order
	m     *mq.MQ
	file  *os.File
	ship  func(context.Context, Order) error
)

package manual

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/mq/mq"
	"github.com/mq/mq/integration/examples/recipes"
	"github.com/mq/mq/middleware"
)

type (
	Click struct{}
	Job   struct{}
)

const Jobs mq.Topic[Job] = "jobs"

var (
	ctx     context.Context
	m       *mq.MQ
	store   func(context.Context, Click) error
	process func(context.Context, Job) error

	resize, resizeRemotely, handle, ship func(any)
)

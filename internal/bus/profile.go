package bus

import (
	"context"
	"runtime/pprof"

	"github.com/mq/mq/internal/backlog"
)

const profileLabel = "mq.subscription"

// withProfileLabel returns ctx with the subscription's label, if the bus gives labels.
func (c *handlerContext) withProfileLabel(ctx context.Context) context.Context {
	if !c.Binding.bus.ProfileLabels {
		return ctx
	}
	return pprof.WithLabels(ctx, pprof.Labels(profileLabel, c.Binding.Name()))
}

// labelled gives a worker the labels of ctx for the length of each claim.
//
// Labels are for a whole bus or none. A worker inherits those of the handler whose publish started it,
// and only a label of the next handler's own replaces them.
type labelled struct {
	backlog.Handler
	ctx context.Context
}

// Handle implements backlog.Handler.
func (h labelled) Handle(c *backlog.Claim) {
	pprof.SetGoroutineLabels(h.ctx)
	defer pprof.SetGoroutineLabels(context.Background())
	h.Handler.Handle(c)
}

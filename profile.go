package mq

import (
	"context"
	"runtime/pprof"

	"github.com/mq/mq/internal/backlog"
)

const profileLabel = "mq.subscription"

// WithProfileLabels gives every handler call the pprof label "mq.subscription", with its
// [Subscription.Name], in CPU and goroutine profiles. Goroutines that a handler starts inherit it,
// and its context holds it, so that [pprof.Do] adds to it.
func WithProfileLabels() Option {
	// It is not offered per subscription: a worker inherits the labels of the handler whose publish
	// started it, and only a label of the next handler's own replaces those.
	return busOption{"WithProfileLabels", func(b *busSettings) error { b.profileLabels = true; return nil }}
}

// withProfileLabel returns ctx with the subscription's label, if the bus gives labels.
func (c *handlerContext) withProfileLabel(ctx context.Context) context.Context {
	if !c.in.m.profileLabels {
		return ctx
	}
	return pprof.WithLabels(ctx, pprof.Labels(profileLabel, c.in.Name()))
}

// labelled has a worker wear the labels of ctx for the length of each claim.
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

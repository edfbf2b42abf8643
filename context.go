package mq

import (
	"cmp"
	"context"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/lazyctx"
)

// SubscriptionName returns the [Subscription.Name] of the handler from whose context ctx derives, or "".
func SubscriptionName(ctx context.Context) string {
	if s, ok := ctx.Value(subscriptionKey{}).(*Subscription); ok {
		return s.Name()
	}
	return ""
}

type subscriptionKey struct{}

// handlerContext is a subscription seen as the context of its handler. It tells the bus, through
// every context derived from it, who is calling.
type handlerContext Subscription

type contextState struct {
	self context.Context // for reflected calls
	core lazyctx.Core
}

func (s *Subscription) context() *handlerContext { return (*handlerContext)(s) }

func (c *handlerContext) parent() context.Context { return cmp.Or(c.cfg.ctx, context.Background()) }

func (c *handlerContext) inner() context.Context {
	return c.ctx.core.Get(func() (context.Context, context.CancelFunc) {
		return context.WithCancel(c.withProfileLabel(c.parent()))
	})
}

func (c *handlerContext) cancel() { c.ctx.core.Cancel() }

func (c *handlerContext) Deadline() (time.Time, bool) { return c.parent().Deadline() }
func (c *handlerContext) Done() <-chan struct{}       { return c.inner().Done() }
func (c *handlerContext) Err() error                  { return c.inner().Err() }
func (c *handlerContext) String() string              { return "mq handler of " + c.in.Name() }

func (c *handlerContext) Value(key any) any {
	switch key {
	case backlog.CallerKey{Hub: &c.in.m.hub}:
		return &c.in.Queue
	case subscriptionKey{}:
		return (*Subscription)(c)
	}
	return c.inner().Value(key)
}

// attemptContext returns the context for one call, after which it is to be given to endAttempt.
func (s *Subscription) attemptContext() context.Context {
	if s.cfg.timeout == 0 {
		return s.context()
	}
	return lazyctx.WithTimeout(s.context(), s.cfg.timeout)
}

func endAttempt(ctx context.Context) {
	if t, ok := ctx.(*lazyctx.Timeout); ok {
		t.Cancel()
	}
}

// ended reports whether ctx, which may be nil, has ended.
func ended(ctx context.Context) bool { return ctx != nil && ctx.Err() != nil }

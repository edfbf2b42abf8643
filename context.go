package mq

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/mq/mq/internal/backlog"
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

// cancellable is the part of a handler's context that is made only if somebody asks whether it is done.
type cancellable struct {
	context.Context
	cancel context.CancelFunc
}

type contextState struct {
	self      context.Context // for reflected calls
	inner     atomic.Pointer[cancellable]
	cancelled atomic.Bool
}

func (s *Subscription) context() *handlerContext { return (*handlerContext)(s) }

func (c *handlerContext) parent() context.Context { return cmp.Or(c.cfg.ctx, context.Background()) }

func (c *handlerContext) inner() *cancellable {
	if c.ctx.inner.Load() == nil {
		ctx, cancel := context.WithCancel(c.withProfileLabel(c.parent()))
		if !c.ctx.inner.CompareAndSwap(nil, &cancellable{ctx, cancel}) {
			cancel()
		}
	}
	inner := c.ctx.inner.Load()
	if c.ctx.cancelled.Load() {
		inner.cancel()
	}
	return inner
}

func (c *handlerContext) cancel() {
	c.ctx.cancelled.Store(true)
	if inner := c.ctx.inner.Load(); inner != nil {
		inner.cancel()
	}
}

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

func (s *Subscription) attemptContext() (context.Context, context.CancelFunc) {
	if s.cfg.timeout == 0 {
		return s.context(), func() {}
	}
	return context.WithTimeout(s.context(), s.cfg.timeout)
}

// ended reports whether ctx, which may be nil, has ended.
func ended(ctx context.Context) bool { return ctx != nil && ctx.Err() != nil }

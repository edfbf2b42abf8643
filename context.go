package mq

import (
	"cmp"
	"context"
	"sync/atomic"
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
//
// All calls share it, which costs them nothing, until the bus first has to ask. From then on each has
// a callContext, so a context that is kept past its call does not go on counting as a handler's.
type handlerContext Subscription

type contextState struct {
	self context.Context // for reflected calls
	core lazyctx.Core
}

func (s *Subscription) context() *handlerContext { return (*handlerContext)(s) }

func (c *handlerContext) parent() context.Context { return cmp.Or(c.cfg.ctx, c.in.m.values) }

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
		if c.consumer.InUntrackedCall() {
			return &c.in.Queue
		}
		return nil
	case subscriptionKey{}:
		return (*Subscription)(c)
	}
	return c.inner().Value(key)
}

// A callContext is the context of one call.
type callContext struct {
	*handlerContext
	over atomic.Bool
}

func (c *callContext) Value(key any) any {
	switch {
	case key != (backlog.CallerKey{Hub: &c.in.m.hub}):
		return c.handlerContext.Value(key)
	case c.over.Load():
		return nil
	}
	return &c.in.Queue
}

// A call is the context that a handler is given, and the parts of it that end with the call.
type call struct {
	context.Context
	own     *callContext
	timeout *lazyctx.Timeout
}

func (s *Subscription) beginCall(claim *backlog.Claim) call {
	c := call{Context: s.context()}
	if claim.Tracked() {
		c.own = &callContext{handlerContext: s.context()}
		c.Context = c.own
	}
	if s.cfg.timeout > 0 {
		c.timeout = lazyctx.WithTimeout(c.Context, s.cfg.timeout)
		c.Context = c.timeout
	}
	return c
}

func (c *call) end() {
	if c.timeout != nil {
		c.timeout.Cancel()
	}
	if c.own != nil {
		c.own.over.Store(true)
	}
}

// ended reports whether ctx, which may be nil, has ended.
func ended(ctx context.Context) bool { return ctx != nil && ctx.Err() != nil }

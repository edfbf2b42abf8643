package bus

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/lazyctx"
)

// SubscriptionName returns the name of the subscription from whose handler's context ctx derives, or "".
func SubscriptionName(ctx context.Context) string {
	if binding, ok := ctx.Value(bindingKey{}).(*Binding); ok {
		return binding.Name()
	}
	return ""
}

type bindingKey struct{}

// handlerContext is a subscription seen as the context of its handler. It tells the bus, through
// every context derived from it, who is calling.
//
// Each call has a callContext around it, so that one which is kept past its call does not go on counting
// as a handler's. Only runDirect, which allocates nothing, passes it bare, until the bus first has to ask.
type handlerContext Subscription

func (s *Subscription) context() *handlerContext { return (*handlerContext)(s) }

func (c *handlerContext) parent() context.Context {
	return cmp.Or(c.Settings.Context, c.Binding.bus.values)
}

func (c *handlerContext) inner() context.Context {
	return c.ctx.Get(func() (context.Context, context.CancelFunc) {
		return context.WithCancel(c.withProfileLabel(c.parent()))
	})
}

func (c *handlerContext) cancel() { c.ctx.Cancel() }

func (c *handlerContext) callerKey() backlog.CallerKey {
	return backlog.CallerKey{Scheduler: &c.Binding.bus.Scheduler}
}

func (c *handlerContext) Deadline() (time.Time, bool) { return c.parent().Deadline() }
func (c *handlerContext) Done() <-chan struct{}       { return c.inner().Done() }
func (c *handlerContext) Err() error                  { return c.inner().Err() }
func (c *handlerContext) String() string              { return "mq handler of " + c.Binding.Name() }

func (c *handlerContext) Value(key any) any {
	switch key {
	case c.callerKey():
		if c.Consumer.InUntrackedCall() {
			return &c.Binding.Queue
		}
		return nil
	case bindingKey{}:
		return c.Binding
	}
	return c.inner().Value(key)
}

// A callContext is the context of one call.
type callContext struct {
	*handlerContext
	self context.Context // for reflected calls
	over atomic.Bool
}

func (c *callContext) Value(key any) any {
	switch {
	case key != c.callerKey():
		return c.handlerContext.Value(key)
	case c.over.Load():
		return nil
	}
	return &c.Binding.Queue
}

// A call is the context that a handler is given, and the parts of it that end with the call.
type call struct {
	context.Context
	own     *callContext
	timeout *lazyctx.Timeout
}

func (s *Subscription) beginCall() call {
	own := &callContext{handlerContext: s.context()}
	own.self = own
	c := call{Context: own, own: own}
	if s.Settings.Timeout > 0 {
		c.timeout = lazyctx.WithTimeout(c.Context, s.Settings.Timeout)
		c.Context = c.timeout
	}
	return c
}

func (c *call) end() {
	if c.timeout != nil {
		c.timeout.Cancel()
	}
	c.own.over.Store(true)
}

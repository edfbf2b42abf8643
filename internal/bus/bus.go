// Package bus is the runtime behind package mq. It routes messages into the queues of package backlog,
// and calls handlers with what those give out. Package mq documents the behaviour.
//
// A message passes through these files in turn:
//
//	publish.go    the entry points
//	intercept.go  publish middleware, telemetry and the backend, on a bus that has any
//	route.go      which bindings take it
//	prepare.go    its key, its size, and the bus's own copy or encoding
//	admit.go      into a block, and that into the queues
//	deliver.go    a worker takes it from a queue; or batch.go, or pull.go
//	read.go       the handler's own copy
//	invoker.go    the call
//	outcome.go    the verdict: acknowledged, retried, or dead (deadletter.go)
//
// On a broker the backend takes the message after intercept.go, and sink.go brings it back before deliver.go.
package bus

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/body"
	"github.com/mq/mq/internal/elastic"
	"github.com/mq/mq/internal/letters"
	"github.com/mq/mq/internal/msgtype"
	"github.com/mq/mq/matcher"
)

// A Bus is an mq.MQ. Its configuration never changes after New, and its parts have locks of their own,
// so that a publish takes none of the bus's.
type Bus struct {
	Config
	errors            Errors
	backend           Backend
	publishChain      PublishFunc // nil without publish middleware
	brokered          bool        // its backend is not the memory
	intercepted       bool        // it has publish middleware, telemetry or a broker
	perSubscriber     bool        // it has a codec or observers, so all its routes are
	takesTransactions bool        // its driver joins them, or it is a test's

	values        context.Context // handlers see its values; it never ends
	stopTelemetry func()          // nil without telemetry
	onSubscribe   atomic.Pointer[func(name string)]

	routes    router
	Scheduler backlog.Scheduler
	Letters   letters.Store
	log       logLimiter
	typeNames msgtype.Names

	unrouted    atomic.Uint64
	pastSkipped atomic.Uint64 // by subscriptions that have ended
	watched     atomic.Bool   // some subscription has had WithContext

	// mu guards who is subscribed: these fields, changes to the routes, and the marked fields of bindings
	// and subscriptions. It is never held while a queue may give notices, which call the bus back.
	mu      sync.Mutex
	named   elastic.Map[string, *Binding]
	unwatch func() bool // stops watching the context of WithContext

	closing  atomic.Bool
	closed   chan struct{}
	closeErr error // set before closed is closed
}

// Errors makes the errors whose types only package mq can name.
type Errors struct {
	// Undelivered makes the error of a shutdown that has n messages left. They come one at a time, since
	// there may be millions, and package mq keeps them in a type of its own.
	Undelivered func(n int, messages iter.Seq[letters.Letter], cause error) error
	// Public gives a bare panic the type that users know.
	Public func(error) error
}

// New returns a bus, or says which option is wrong.
func New(opts []Option, public Errors) (*Bus, error) {
	b := &Bus{errors: public, closed: make(chan struct{})}
	b.Defaults, b.PublishTimeout = defaultSettings, defaultPublishTimeout
	for _, opt := range opts {
		if opt == nil {
			return nil, errors.New("an option is nil")
		}
		if err := opt.configure(&b.Config); err != nil {
			return nil, err
		}
	}
	b.Defaults.Stated, b.backend = 0, memory{b}
	if b.brokered = b.NewBackend != nil; b.brokered {
		if b.backend = b.NewBackend(b); b.Codec == nil {
			b.Codec = body.Msgpack
		}
	}
	b.routes.trie, b.routes.cache.Syntax = matcher.New[*Binding](b.Syntax), b.Syntax
	if b.PublishMiddleware != nil {
		var err error
		if b.publishChain, err = b.PublishMiddleware.WrapPublish(b.afterMiddleware); err != nil {
			return nil, fmt.Errorf("WithPublishMiddleware: %w", err)
		}
	}
	if b.Telemetry != nil {
		b.startTelemetry()
	}
	b.intercepted = b.publishChain != nil || b.Telemetry != nil || b.brokered
	b.perSubscriber = b.Codec != nil || b.Defaults.Observers != nil
	b.watchContext()
	return b, nil
}

// watchContext makes the context of WithContext the bus's own, and no subscription's.
func (b *Bus) watchContext() {
	ctx := b.Defaults.Context
	if b.values, b.Defaults.Context = context.Background(), nil; ctx == nil {
		return
	}
	b.values = context.WithoutCancel(ctx)
	closeBus := func() { _ = b.Close() } // Its result is logged, and kept for the next Close.
	if ended(ctx) {
		closeBus()
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.unwatch = context.AfterFunc(ctx, closeBus)
}

// Bindings yields the bindings that have not ended, oldest first.
func (b *Bus) Bindings(yield func(*Binding) bool) {
	queues, _ := b.Scheduler.Queues()
	for _, q := range queues {
		if !yield(bindingOf(q)) {
			return
		}
	}
}

// Wait returns once every accepted message is settled.
func (b *Bus) Wait(ctx context.Context) error {
	if b.Scheduler.Caller(ctx) != nil {
		return errors.New("mq: Wait was called from a handler, and would wait for itself")
	}
	b.endCancelled()
	return b.Scheduler.Wait(ctx)
}

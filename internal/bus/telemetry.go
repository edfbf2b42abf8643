package bus

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/guard"
	"github.com/mq/mq/internal/message"
)

// Telemetry is what package otelmq gives a bus. It sees what middleware and observers do not: the result
// of a whole publish, the call of a batch handler, and how long a failed attempt took. It may serve
// several buses at once.
//
// The bus calls each end once, with a *guard.Panic if the operation did not return.
type Telemetry interface {
	// Watch is called within New, and stop at the end of the shutdown. Each pass over backlogs gives the
	// present figures. The dead letters of ended subscriptions come under the zero Identity.
	Watch(backlogs iter.Seq2[Identity, backlog.Stats]) (stop func())
	// Send begins a publish of count messages that have passed the middleware. Each gets the headers.
	Send(ctx context.Context, first message.Meta, count int, now time.Time) (_ context.Context, headers []Header, end func(error))
	// Process begins the call of a handler, outside its middleware.
	Process(ctx context.Context, of Identity, msg message.Meta) (_ context.Context, end func(error))
	// ProcessBatch begins the call of a batch handler.
	ProcessBatch(ctx context.Context, of Identity, msgs []message.Meta) (_ context.Context, end func(error))
	// Pulled reports that a pulled message has been settled with err, or has outlasted its lease.
	Pulled(of Identity, msg message.Meta, received time.Time, err error)
	// Observe is an observer of the bus. A publish has the zero Identity.
	Observe(of Identity, e Event)
}

// WithTelemetry returns the option that makes a bus report to t.
func WithTelemetry(t Telemetry) Option {
	return ConfigOption{"WithTelemetry", func(c *Config) error { c.Telemetry = t; return nil }}
}

// ReadyHeader holds, on a bus with telemetry, when a message was published or redriven or its delay
// ends, in nanoseconds since 1970.
const ReadyHeader = "otelmq-ready"

// Header is one header of a message.
type Header struct{ Name, Value string }

// An Identity is what the program has said of a subscription or group, which unlike a generated name is
// the same each time that it subscribes.
type Identity struct {
	Name string // its first pattern, if it is unnamed
	Kind Naming
}

// Naming says where the name of an Identity comes from.
type Naming uint8

// The sources of a name.
const (
	ByPattern Naming = iota + 1
	ByName
	ByGroup
)

// startTelemetry adds an observer, so no handler of the bus is called by runDirect, which would not be measured.
func (b *Bus) startTelemetry() {
	b.Defaults.Observers = append(slices.Clip(b.Defaults.Observers), func(e Event) {
		b.Telemetry.Observe(e.Source.binding.identity(), e)
	})
	b.stopTelemetry = b.Telemetry.Watch(b.backlogs)
}

// identity accepts nil.
func (b *Binding) identity() Identity {
	switch {
	case b == nil:
		return Identity{}
	case b.IsGroup():
		return Identity{b.name, ByGroup}
	case b.Settings.Name != "":
		return Identity{b.name, ByName}
	}
	return Identity{b.Patterns[0], ByPattern}
}

func (b *Bus) backlogs(yield func(Identity, backlog.Stats) bool) {
	for binding := range b.Bindings {
		if !yield(binding.identity(), binding.Stats()) {
			return
		}
	}
	if orphans := b.Letters.Orphans().Count; orphans > 0 {
		yield(Identity{}, backlog.Stats{Letters: orphans})
	}
}

// measure gives end the result of f. A panic or Goexit goes on afterwards, with its stack.
func measure(end func(error), f func() error) (err error) {
	returned := false
	defer func() {
		if returned {
			end(err)
			return
		}
		value := recover()
		end(&guard.Panic{Value: value})
		if value != nil {
			panic(value)
		}
	}()
	err = f()
	returned = true
	return err
}

func readyHeader(at time.Time) message.Option {
	return message.Option{Kind: message.Header, Name: ReadyHeader, Value: strconv.FormatInt(at.UnixNano(), 10)}
}

func (b *Bus) measurePublish(ctx context.Context, msgs []message.Message[any]) error {
	now := time.Now()
	ctx, headers, end := b.Telemetry.Send(ctx, msgs[0].Meta, len(msgs), now)
	ready := readyHeader(now.Add(msgs[0].Delay()))
	for i := range msgs {
		list := message.NewList(len(headers) + 1)
		msgs[i].Add(&list, ready)
		for _, h := range headers {
			msgs[i].Add(&list, message.Option{Kind: message.Header, Name: h.Name, Value: h.Value})
		}
	}
	return measure(end, func() error { return b.toBackend(ctx, msgs) })
}

// measured reports each call of a handler of single messages.
type measured struct {
	Invoker
	sub *Subscription
}

func (m measured) Call(ctx context.Context, meta *message.Meta, v Value) error {
	ctx, end := m.sub.Bus().Telemetry.Process(ctx, m.sub.Binding.identity(), *meta)
	return measure(end, func() error { return m.Invoker.Call(ctx, meta, v) })
}

// measure reports the call of a batch handler.
func (b *batchCall) measure(ctx context.Context, call func(context.Context) error) error {
	metas := make([]message.Meta, 0, b.claim.Len())
	for _, at := range b.given {
		metas = append(metas, *at.meta())
	}
	ctx, end := b.Bus().Telemetry.ProcessBatch(ctx, b.Binding.identity(), metas)
	return measure(end, func() error { return call(ctx) })
}

// measureLease reports the end of a lease. It may run on a timer, where a panic would end the program.
func (b *Binding) measureLease(at attempt, start time.Time, failure error) {
	start = time.Now().Add(-time.Since(start)) // Only its monotonic reading is exact.
	if err := guard.Run(func() error { b.bus.Telemetry.Pulled(b.identity(), *at.meta(), start, failure); return nil }); err != nil {
		b.bus.logPanic("telemetry", b.Name(), err)
	}
}

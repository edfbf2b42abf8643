package bench

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mq/mq"
)

const (
	tenantHeader, tenant = "tenant", "harbour"
	traceHeader, trace   = "traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

	delay   = time.Millisecond
	timeout = time.Minute
)

var (
	errNoHeader   = errors.New("a header is missing")
	errNoDeadline = errors.New("the context has no deadline")

	quiet = mq.WithLogger(slog.New(slog.DiscardHandler))
)

func typedWith[T any](opts ...mq.Option) opener[T] {
	return func() bus[T] { return &typedBus[T]{m: mq.NewMQ(opts...)} }
}

// A feature is what sets one use of mq apart from the plain one. Every field may be nil.
type feature struct {
	options []mq.Option
	publish []mq.PublishOption
	attempt func(context.Context, mq.Meta) error // begins each handler call, and may fail it
}

type featureBus struct {
	typedBus[order]
	feature
}

func (f feature) open() bus[order] { return &featureBus{typedBus[order]{m: mq.NewMQ(f.options...)}, f} }

func (b *featureBus) subscribe(pattern string, t *tally[order]) error {
	_, err := mq.Topic[order](pattern).Subscribe(b.m, func(ctx context.Context, o mq.Message[order]) error {
		if b.attempt != nil {
			if err := b.attempt(ctx, o.Meta); err != nil {
				return err
			}
		}
		t.take(o.Value)
		return nil
	})
	return err
}

func (b *featureBus) publish(topic string, o order) error {
	return mq.Topic[order](topic).Publish(context.Background(), b.m, o, b.feature.publish...)
}

var (
	// headers sets two, and reads one.
	headers = feature{
		publish: []mq.PublishOption{mq.WithHeader(tenantHeader, tenant), mq.WithHeader(traceHeader, trace)},
		attempt: func(_ context.Context, meta mq.Meta) error {
			if meta.Header(tenantHeader) != tenant {
				return errNoHeader
			}
			return nil
		},
	}
	// retries fails every message once, and does not wait to try again.
	retries = feature{
		options: []mq.Option{mq.WithBackoff(mq.Steps(0))},
		attempt: func(_ context.Context, meta mq.Meta) error {
			if meta.Attempt == 1 {
				return errBroken
			}
			return nil
		},
	}
	delays   = feature{publish: []mq.PublishOption{mq.WithDelay(delay)}}
	timeouts = feature{
		options: []mq.Option{mq.WithTimeout(timeout)},
		attempt: func(ctx context.Context, _ mq.Meta) error { return checkDeadline(ctx) },
	}
)

func checkDeadline(ctx context.Context) error {
	if _, ok := ctx.Deadline(); !ok {
		return errNoDeadline
	}
	return ctx.Err()
}

func passOn(next mq.Handler) mq.Handler {
	return func(ctx context.Context, m mq.Message[any]) error { return next(ctx, m) }
}

// openObserved has an observer that counts events.
func openObserved() bus[order] {
	var events atomic.Int64
	return typedWith[order](mq.WithObserver(func(mq.Event) { events.Add(1) }))()
}

// contextBus is Subscribe with the fullest form of handler.
type contextBus struct{ reflectedBus[order] }

func openContext() bus[order] { return &contextBus{reflectedBus[order]{m: mq.NewMQ()}} }

func (b *contextBus) subscribe(pattern string, t *tally[order]) error {
	_, err := b.m.Subscribe(pattern, func(_ context.Context, o order) error {
		t.take(o)
		return nil
	})
	return err
}

// topicToReflectedBus publishes on a Topic, to the handlers of contextBus.
type topicToReflectedBus struct{ contextBus }

func openTopicToReflected() bus[order] {
	return &topicToReflectedBus{contextBus{reflectedBus[order]{m: mq.NewMQ()}}}
}

func (b *topicToReflectedBus) publish(topic string, o order) error {
	return mq.Topic[order](topic).Publish(context.Background(), b.m, o)
}

// messageBus is Subscribe with a handler of a Message.
type messageBus struct{ reflectedBus[order] }

func openMessages() bus[order] { return &messageBus{reflectedBus[order]{m: mq.NewMQ()}} }

func (b *messageBus) subscribe(pattern string, t *tally[order]) error {
	_, err := b.m.Subscribe(pattern, handlerOf(t))
	return err
}

// convertingBus publishes another struct than its handlers take, with narrower fields in another order.
type convertingBus struct{ typedBus[order] }

func openConverting() bus[order] { return &convertingBus{typedBus[order]{m: mq.NewMQ()}} }

func (b *convertingBus) publish(topic string, o order) error {
	type foreign = struct {
		Amount                 float64
		Quantity, Customer, ID int32
	}
	v := foreign{o.Amount, int32(o.Quantity), int32(o.Customer), int32(o.ID)}
	return mq.Topic[foreign](topic).Publish(context.Background(), b.m, v)
}

// filteringBus subscribes to everything, and picks its topic with a filter.
type filteringBus struct{ typedBus[order] }

func openFiltering() bus[order] { return &filteringBus{typedBus[order]{m: mq.NewMQ()}} }

func (b *filteringBus) subscribe(topic string, t *tally[order]) error {
	wanted := func(meta mq.Meta) bool { return meta.Topic == topic }
	_, err := mq.Topic[order]("#").Subscribe(b.m, handlerOf(t), mq.WithFilter(wanted))
	return err
}

// rejectingBus makes a dead letter of every message, and its subscriber reads those. The backlog
// has room for them all, since a publisher does not wait on one that is full of dead letters.
type rejectingBus struct {
	typedBus[order]
	readers sync.WaitGroup
}

func openRejecting() bus[order] {
	return &rejectingBus{typedBus: typedBus[order]{m: mq.NewMQ(quiet, mq.WithCapacity(1<<30, 1<<30))}}
}

func (b *rejectingBus) subscribe(pattern string, t *tally[order]) error {
	letters, rejected := b.m.DeadLetters(), mq.Reject(errBroken)
	b.readers.Go(func() {
		for letter := range letters {
			o, _ := letter.Value.(order) // the tallySet notices a zero
			t.take(o)
		}
	})
	_, err := mq.Topic[order](pattern).Subscribe(b.m, func(context.Context, mq.Message[order]) error { return rejected })
	return err
}

func (b *rejectingBus) close() error {
	defer b.readers.Wait()
	return b.m.Close()
}

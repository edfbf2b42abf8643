package mq

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/message"
)

// Topic is a topic to publish values of type T on, or a pattern to subscribe to them. It needs no
// reflection or boxing, and mixes freely with [MQ.Publish] and [MQ.Subscribe].
//
//	const OrderPaid mq.Topic[Order] = "orders.paid"
type Topic[T any] string

// Publish is [MQ.PublishContext] for a T.
func (t Topic[T]) Publish(ctx context.Context, m *MQ, v T, opts ...PublishOption) error {
	var meta message.Meta
	if err := describe(&meta, string(t), opts); err != nil {
		return err
	}
	return bus.PublishTyped(ctx, m.bus(), &meta, &v)
}

// PublishBatch publishes the values in order, each with the options. Either all are accepted or
// none is, so under [Block] a batch that is larger than a backlog's capacity fails with [ErrFull].
// On a driver that holds as far as the driver documents.
func (t Topic[T]) PublishBatch(ctx context.Context, m *MQ, values []T, opts ...PublishOption) error {
	var meta message.Meta
	if err := describe(&meta, string(t), opts); err != nil {
		return err
	}
	return bus.PublishBatch(ctx, m.bus(), meta, values)
}

// Subscribe is [MQ.Subscribe] for a handler of T.
func (t Topic[T]) Subscribe(m *MQ, h func(context.Context, Message[T]) error, opts ...SubscribeOption) (*Subscription, error) {
	if h == nil {
		return nil, bus.BadHandler("is nil")
	}
	return publicSubscription(m.bus().Subscribe(string(t), invokerOf(h), true, internalOptions(opts)))
}

// SubscribeBatch is Subscribe for a handler of several messages at once, oldest first. An error
// fails them all, unless it is a [BatchError]. The slice is the handler's to keep.
func (t Topic[T]) SubscribeBatch(m *MQ, h func(context.Context, []Message[T]) error, opts ...SubscribeOption) (*Subscription, error) {
	if h == nil {
		return nil, fmt.Errorf("%w: the handler is nil", ErrBadSubscription)
	}
	return publicSubscription(bus.SubscribeBatch(m.bus(), string(t), batchHandler[T](h), internalOptions(opts)))
}

// BatchError fails single members of a batch, by their index, each as its error says. Later members
// with the same key come again, with no attempt used. All others are acknowledged.
type BatchError map[int]error

// Error counts the failures and gives the first.
func (e BatchError) Error() string {
	if len(e) == 0 {
		return "no member of the batch failed"
	}
	first := slices.Min(slices.Collect(maps.Keys(e)))
	return fmt.Sprintf("%d of the batch failed; member %d: %v", len(e), first, e[first])
}

// A Puller is a subscription whose messages are asked for. It is safe for concurrent use.
type Puller[T any] struct{ *Subscription }

// Pull subscribes without a handler.
func (t Topic[T]) Pull(m *MQ, opts ...SubscribeOption) (*Puller[T], error) {
	s, err := publicSubscription(m.bus().Pull(string(t), reflect.TypeFor[T](), internalOptions(opts)))
	if err != nil {
		return nil, err
	}
	return &Puller[T]{s}, nil
}

// Receive waits until there are messages, and returns up to limit of them, oldest first and at most
// one per key. It fails when ctx ends, when the subscription has, or once the bus is shutting down
// and the caller is no handler.
func (p *Puller[T]) Receive(ctx context.Context, limit int) ([]*Delivery[T], error) {
	if err := positive("mq: Receive: the limit", limit); err != nil {
		return nil, err
	}
	return bus.Receive(ctx, p.sub, limit, func(d *Delivery[T], msg *message.Message[T], leased bus.Leased) {
		d.load(msg)
		d.leased = leased
	})
}

// All receives messages one at a time, until ctx or the subscription ends.
func (p *Puller[T]) All(ctx context.Context) iter.Seq[*Delivery[T]] {
	return func(yield func(*Delivery[T]) bool) {
		for ctx.Err() == nil {
			deliveries, err := p.Receive(ctx, 1)
			if err != nil || !yield(deliveries[0]) {
				return
			}
		}
	}
}

// A Delivery is a pulled message, which its receiver must settle before the lease ends. After
// that, or once it is settled, its methods return an error that wraps [ErrLeaseLost].
type Delivery[T any] struct {
	Message[T]
	leased bus.Leased
}

// Ack acknowledges the message.
func (d *Delivery[T]) Ack() error { return d.leased.Settle(nil) }

// Nack fails the message, as if a handler had returned err.
func (d *Delivery[T]) Nack(err error) error {
	if err == nil {
		err = errors.New("not acknowledged")
	}
	return d.leased.Settle(err)
}

// Extend makes the lease end so long from now.
func (d *Delivery[T]) Extend(by time.Duration) error {
	if err := positive("mq: Extend: the duration", by); err != nil {
		return err
	}
	return d.leased.Extend(by)
}

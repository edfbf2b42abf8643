package mq

import (
	"context"
	"fmt"
	"reflect"

	"github.com/mq/mq/internal/backlog"
)

// Topic is a topic to publish values of type T on, or a pattern to subscribe to them. It is the
// door without reflection or boxing; handlers of either door get what the other publishes.
//
//	const OrderPaid mq.Topic[Order] = "orders.paid"
type Topic[T any] string

// Publish is [MQ.PublishContext] for a T.
func (t Topic[T]) Publish(ctx context.Context, m *MQ, v T, opts ...PublishOption) error {
	typ := reflect.TypeFor[T]()
	if m.intercepted || typ.Kind() == reflect.Interface {
		return m.PublishContext(ctx, string(t), v, opts...)
	}
	msg := Message[T]{Meta{Topic: string(t), Attempt: 1}, v}
	if len(opts) > 0 {
		if err := msg.apply(opts); err != nil {
			return err
		}
	}
	return publish(ctx, m, typ, false, &msg)
}

// Subscribe is [MQ.Subscribe] for a handler of T.
func (t Topic[T]) Subscribe(m *MQ, h func(context.Context, Message[T]) error, opts ...SubscribeOption) (*Subscription, error) {
	if h == nil {
		return nil, badHandler("is nil")
	}
	return m.subscribeHandler(string(t), typedHandler[T](h), opts)
}

// PublishBatch publishes the values in order, each with the options. Either all are accepted or
// none is, so a batch that is larger than a backlog's capacity fails with [ErrFull].
func (t Topic[T]) PublishBatch(ctx context.Context, m *MQ, values []T, opts ...PublishOption) error {
	meta := Meta{Topic: string(t), Attempt: 1}
	if err := meta.apply(opts); err != nil {
		return err
	}
	if len(values) > 1 && meta.notes.find(idOption, "") != nil {
		return fmt.Errorf("%w: WithID would give %d messages one id", ErrBadValue, len(values))
	}
	if m.hub.Refuses(ctx) {
		return ErrMQClosed
	}
	if typ := reflect.TypeFor[T](); !m.intercepted && typ.Kind() != reflect.Interface && len(values) > 0 {
		rt, release, err := m.route(meta.Topic, typ)
		if err != nil {
			return err
		}
		defer release()
		if !rt.picky {
			return sendBatch(ctx, m, rt, meta, values)
		}
	}
	msgs := make([]Message[any], len(values))
	for i, v := range values {
		msgs[i] = Message[any]{meta, v}
	}
	return m.interceptBatch(ctx, msgs)
}

func sendBatch[T any](ctx context.Context, m *MQ, rt *route, meta Meta, values []T) (err error) {
	k := rt.kind
	meta.typeName = &k.name
	b := newBlock[T](k, false, len(values))
	for i := range values {
		msg, size := Message[T]{meta, values[i]}, 0
		if k.pointer || k.keyed {
			err = describe(k, &msg.Meta, msg.Value)
		}
		if err == nil {
			msg.Value, size, err = snapshot(k, false, msg.Value)
		}
		if err != nil {
			return inBatchOf(len(values), i, err)
		}
		b.add(&msg, int64(size+msg.size()))
	}
	taken := false
	if len(rt.to) > 0 {
		o := backlog.Offer{Batch: &b.Batch, Total: len(values), Due: dueAfter(meta.delay())}
		if taken, err = m.offer(ctx, rt.to, &o); err != nil {
			return err
		}
	}
	rt.countSkips(len(values))
	if !taken {
		return m.noRoute(&meta, len(values))
	}
	return nil
}

// inBatchOf says which of n values an error is about.
func inBatchOf(n, i int, err error) error {
	if n == 1 {
		return err
	}
	return fmt.Errorf("value %d of the batch: %w", i, err)
}

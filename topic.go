package mq

import (
	"context"
	"fmt"
	"reflect"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/deepcopy"
)

// Topic is a topic to publish values of type T on, or a pattern to subscribe to them. It needs no
// reflection or boxing, and mixes freely with [MQ.Publish] and [MQ.Subscribe].
//
//	const OrderPaid mq.Topic[Order] = "orders.paid"
type Topic[T any] string

// Publish is [MQ.PublishContext] for a T.
func (t Topic[T]) Publish(ctx context.Context, m *MQ, v T, opts ...PublishOption) error {
	var meta Meta
	meta.Topic = string(t)
	if len(opts) > 0 {
		if err := meta.apply(opts); err != nil {
			return err
		}
	}
	first := m.routes.cached(string(t))
	for rt := first; rt != nil; rt = rt.sibling {
		k := rt.kind
		if _, ok := k.marker.(*T); !ok {
			continue
		}
		if rt.bare && meta.notes == nil && m.hub.Running() { // all that send would do
			meta.typeName = &k.name
			if size, err := deepcopy.Replace(k.plan, &v); err != nil || join(rt.to, k, &meta, &v, int64(size+len(meta.Key))) {
				return err
			}
			m.routes.noteBurst(first, rt)
		}
		return send(ctx, m, rt, false, &meta, &v)
	}
	if typ := reflect.TypeFor[T](); typ.Kind() != reflect.Interface {
		return resolveAndSend(ctx, m, typ, false, &meta, &v)
	}
	return m.PublishContext(ctx, string(t), v, opts...)
}

// Subscribe is [MQ.Subscribe] for a handler of T.
func (t Topic[T]) Subscribe(m *MQ, h func(context.Context, Message[T]) error, opts ...SubscribeOption) (*Subscription, error) {
	if h == nil {
		return nil, badHandler("is nil")
	}
	return m.subscribeHandler(string(t), typedHandler[T](h), opts)
}

// PublishBatch publishes the values in order, each with the options. Either all are accepted or
// none is, so under [Block] a batch that is larger than a backlog's capacity fails with [ErrFull].
// On a driver that holds as far as the driver documents.
func (t Topic[T]) PublishBatch(ctx context.Context, m *MQ, values []T, opts ...PublishOption) error {
	meta := Meta{Topic: string(t)}
	if err := meta.apply(opts); err != nil {
		return err
	}
	if len(values) > 1 && meta.notes.find(idOption, "") != nil {
		return fmt.Errorf("%w: WithID would give %d messages one id", ErrBadValue, len(values))
	}
	if m.hub.Refuses(ctx) {
		return ErrMQClosed
	}
	if typ := reflect.TypeFor[T](); typ.Kind() != reflect.Interface && len(values) > 0 {
		rt, release, err := m.route(meta.Topic, typ)
		if err != nil {
			return err
		}
		defer release()
		if !rt.indirect {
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
	var v T
	key := meta.Key
	for i := range values {
		if v, meta.Key = values[i], key; k.pointer || k.keyed {
			if err := describe(k, &meta, v); err != nil {
				return inBatchOf(len(values), i, err)
			}
		}
		size, err := snapshot(k, false, &v)
		if err != nil {
			return inBatchOf(len(values), i, err)
		}
		b.add(&meta, &v, int64(size+meta.size()))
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

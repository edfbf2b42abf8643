package mq

import (
	"context"
	"fmt"
	"reflect"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/deepcopy"
	"github.com/mq/mq/internal/outbox"
)

// Topic is a topic to publish values of type T on, or a pattern to subscribe to them. It needs no
// reflection or boxing, and mixes freely with [MQ.Publish] and [MQ.Subscribe].
//
//	const OrderPaid mq.Topic[Order] = "orders.paid"
type Topic[T any] string

// Publish is [MQ.PublishContext] for a T.
func (t Topic[T]) Publish(ctx context.Context, m *MQ, v T, opts ...PublishOption) error {
	var meta Meta
	if err := meta.begin(string(t), opts); err != nil {
		return err
	}
	if m.intercepted || outbox.Carries(ctx) {
		markWriters[T](&meta)
		return m.publish(ctx, &meta, v)
	}
	first := m.routes.cache.Get(string(t))
	for e := first; e != nil; e = e.Next {
		rt := &e.Route
		if _, ok := rt.kind.marker.(*T); !ok {
			continue
		}
		if rt.bare && meta.notes == nil && m.hub.Running() { // all that send would do
			meta.typeName = &rt.kind.name
			if size, err := deepcopy.Replace(rt.kind.plan, &v); err != nil || join(rt.to, &meta, &v, int64(size+len(meta.Key))) {
				return err
			}
			if backlog.Forecast(rt.to, 0) > 1 { // a burst, or a wide fan-out
				m.routes.cache.Favour(first)
			}
		}
		return send(ctx, m, rt, &meta, &v)
	}
	if typ := reflect.TypeFor[T](); typ.Kind() != reflect.Interface {
		return resolveAndSend(ctx, m, typ, &meta, &v)
	}
	markWriters[T](&meta)
	return m.publish(ctx, &meta, v)
}

// markWriters keeps what a T that is an interface says about its value, which boxing would lose.
func markWriters[T any](meta *Meta) {
	if t := reflect.TypeFor[T](); t.Kind() == reflect.Interface && kindOf(t).writer {
		meta.markLive()
	}
}

// Subscribe is [MQ.Subscribe] for a handler of T.
func (t Topic[T]) Subscribe(m *MQ, h func(context.Context, Message[T]) error, opts ...SubscribeOption) (*Subscription, error) {
	if h == nil {
		return nil, badHandler("is nil")
	}
	return m.subscribeHandler(string(t), typedHandler[T](h), true, opts)
}

// PublishBatch publishes the values in order, each with the options. Either all are accepted or
// none is, so under [Block] a batch that is larger than a backlog's capacity fails with [ErrFull].
// On a driver that holds as far as the driver documents.
func (t Topic[T]) PublishBatch(ctx context.Context, m *MQ, values []T, opts ...PublishOption) error {
	var meta Meta
	if err := meta.begin(string(t), opts); err != nil {
		return err
	}
	if len(values) > 1 && meta.notes.find(idOption, "") != nil {
		return fmt.Errorf("%w: WithID would give %d messages one id", ErrBadValue, len(values))
	}
	if m.hub.Refuses(ctx) {
		return ErrMQClosed
	}
	if typ := reflect.TypeFor[T](); typ.Kind() != reflect.Interface && len(values) > 0 && !m.intercepted && !outbox.Carries(ctx) {
		rt, err := m.route(meta.Topic, typ)
		if err != nil {
			return err
		}
		if !rt.tailored {
			all, err := newLot(m, rt, meta, values)
			if err != nil {
				return err
			}
			return m.sendLots(ctx, all)
		}
	}
	markWriters[T](&meta)
	msgs := make([]Message[any], len(values))
	for i, v := range values {
		msgs[i] = Message[any]{meta, v}
	}
	return m.interceptBatch(ctx, msgs)
}

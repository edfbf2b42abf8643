package mq

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/mq/mq/internal/backlog"
)

// Publish is [MQ.PublishContext] with no context.
func (m *MQ) Publish(topic string, v any, opts ...PublishOption) error {
	return m.PublishContext(context.Background(), topic, v, opts...)
}

// PublishContext sends a deep copy of v to every subscription that takes it, or to none. It does
// not wait for handlers, and a message that nobody takes is no error.
//
// If a backlog is full it waits for room, until ctx ends or the publish timeout passes, and then
// returns an error that wraps [ErrFull]. Nothing of ctx reaches the handlers.
func (m *MQ) PublishContext(ctx context.Context, topic string, v any, opts ...PublishOption) error {
	msg := Message[any]{Meta{Topic: topic, Attempt: 1}, v}
	if err := msg.apply(opts); err != nil {
		return err
	}
	if m.intercepted || v == nil {
		return m.intercept(ctx, msg)
	}
	return publish(ctx, m, reflect.TypeOf(v), true, &msg)
}

// publish is the direct way from either door to the backlogs, for a value of type t.
func publish[T any](ctx context.Context, m *MQ, t reflect.Type, boxed bool, msg *Message[T]) error {
	if !m.hub.Running() && m.hub.Refuses(ctx) {
		return ErrMQClosed
	}
	slot, rt := m.routes.lookup(msg.Topic, t)
	if rt != nil {
		return send(ctx, m, rt, boxed, msg)
	}
	scratch, err := m.resolve(slot, msg.Topic, t)
	if err != nil {
		return err
	}
	defer scratch.release()
	return send(ctx, m, &scratch.route, boxed, msg)
}

func send[T any](ctx context.Context, m *MQ, rt *route, boxed bool, msg *Message[T]) error {
	k := rt.kind
	if rt.picky {
		return m.intercept(ctx, Message[any]{msg.Meta, msg.Value})
	}
	msg.typeName = &k.name
	if k.pointer || k.keyed {
		if err := describe(k, &msg.Meta, msg.Value); err != nil {
			return err
		}
	}
	taken := false
	if len(rt.to) > 0 {
		var size int
		var err error
		if msg.Value, size, err = snapshot(k, boxed, msg.Value); err != nil {
			return err
		}
		if taken, err = enqueue(ctx, m, rt.to, k, boxed, msg, int64(size+msg.size())); err != nil {
			return err
		}
	}
	rt.countSkips(1)
	if !taken {
		return m.noRoute(&msg.Meta, 1)
	}
	return nil
}

// enqueue puts a message that the bus owns into the backlogs, and reports whether any took it.
func enqueue[T any](ctx context.Context, m *MQ, to []*backlog.Queue, k *kind, boxed bool, msg *Message[T], size int64) (bool, error) {
	delay := msg.delay()
	if delay == 0 {
		if batch := backlog.Join(to, size); batch != nil {
			b, ok := batch.Payload.(*block[T])
			if ok = ok && b.kind == k; ok {
				b.add(msg, size)
			}
			if batch.Leave(); ok {
				return true, nil
			}
		}
	}
	b := newBlock[T](k, boxed, backlog.Forecast(to, size))
	b.add(msg, size)
	return m.offer(ctx, to, &backlog.Offer{Batch: &b.Batch, Total: 1, Due: dueAfter(delay)})
}

func dueAfter(delay time.Duration) time.Time {
	if delay == 0 {
		return time.Time{}
	}
	return time.Now().Add(delay)
}

// offer is the engine's Offer, with the bus's timeout and errors.
func (m *MQ) offer(ctx context.Context, to []*backlog.Queue, o *backlog.Offer) (bool, error) {
	o.Wait = m.publishTimeout
	taken, err := m.hub.Offer(ctx, to, o)
	if err == nil {
		return taken, nil
	}
	if full, ok := errors.AsType[*backlog.FullError](err); ok {
		return false, fmt.Errorf("%w: subscription %q: %w", ErrFull, inboxOf(full.Queue).Name(), full.Cause)
	}
	return false, ErrMQClosed
}

// noRoute settles n messages that nobody took.
func (m *MQ) noRoute(meta *Meta, n int) error {
	if meta.mandatory() {
		return errNoTaker(meta)
	}
	m.unrouted.Add(uint64(n))
	return nil
}

func errNoTaker(meta *Meta) error {
	return fmt.Errorf("%w: no subscription takes this value on %q", ErrNoRoute, meta.Topic)
}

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
	meta := Meta{Topic: topic}
	if err := meta.apply(opts); err != nil {
		return err
	}
	t := reflect.TypeOf(v)
	if rt := m.routes.cached(topic).of(t); rt != nil {
		return send(ctx, m, rt, true, &meta, &v)
	}
	if v == nil {
		return m.intercept(ctx, Message[any]{meta, v})
	}
	return resolveAndSend(ctx, m, t, true, &meta, &v)
}

func resolveAndSend[T any](ctx context.Context, m *MQ, t reflect.Type, boxed bool, meta *Meta, v *T) error {
	scratch, err := m.resolve(meta.Topic, t)
	if err != nil {
		return err
	}
	defer scratch.release()
	return send(ctx, m, &scratch.route, boxed, meta, v)
}

// send is the direct way from either door to the backlogs. It overwrites *v.
func send[T any](ctx context.Context, m *MQ, rt *route, boxed bool, meta *Meta, v *T) error {
	k := rt.kind
	if rt.indirect {
		return m.intercept(ctx, Message[any]{*meta, *v})
	}
	if !m.hub.Running() && m.hub.Refuses(ctx) {
		return ErrMQClosed
	}
	meta.typeName = &k.name
	if k.pointer || k.keyed {
		if err := describe(k, meta, *v); err != nil {
			return err
		}
	}
	taken := false
	if len(rt.to) > 0 {
		size, err := snapshot(k, boxed, v)
		if err != nil {
			return err
		}
		if taken, err = enqueue(ctx, m, rt.to, k, boxed, meta, v, int64(size+meta.size())); err != nil {
			return err
		}
	}
	rt.countSkips(1)
	if !taken {
		return m.noRoute(meta, 1)
	}
	return nil
}

// enqueue puts a message that the bus owns into the backlogs, and reports whether any took it.
func enqueue[T any](ctx context.Context, m *MQ, to []*backlog.Queue, k *kind, boxed bool, meta *Meta, v *T, size int64) (bool, error) {
	delay := meta.delay()
	if delay == 0 && join(to, k, meta, v, size) {
		return true, nil
	}
	b := newBlock[T](k, boxed, backlog.Forecast(to, size))
	b.add(meta, v, size)
	return m.offer(ctx, to, &backlog.Offer{Batch: &b.Batch, Total: 1, Due: dueAfter(delay)})
}

// join adds a message to the block that is open for these backlogs, if there is one with room.
func join[T any](to []*backlog.Queue, k *kind, meta *Meta, v *T, size int64) bool {
	batch := backlog.Join(to, size)
	if batch == nil {
		return false
	}
	b, ok := batch.Payload.(*block[T])
	if ok = ok && b.kind == k; ok {
		b.add(meta, v, size)
	}
	batch.Leave()
	return ok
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
	if err := m.needsRoute(meta); err != nil {
		return err
	}
	m.unrouted.Add(uint64(n))
	return nil
}

// needsRoute returns why a message that nobody takes cannot be accepted, or nil.
func (m *MQ) needsRoute(meta *Meta) error {
	switch {
	case m.hub.Closed(): // which may be why nobody does
		return ErrMQClosed
	case meta.mandatory():
		return fmt.Errorf("%w: no subscription takes this value on %q", ErrNoRoute, meta.Topic)
	}
	return nil
}

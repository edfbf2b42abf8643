package mq

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/outbox"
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
	var meta Meta
	if err := meta.begin(topic, opts); err != nil {
		return err
	}
	return m.publish(ctx, &meta, v)
}

// publish is where a boxed value starts, from either door.
func (m *MQ) publish(ctx context.Context, meta *Meta, v any) error {
	if m.intercepted || v == nil || outbox.Carries(ctx) {
		return m.intercept(ctx, &Message[any]{*meta, v})
	}
	return m.routeAndSend(ctx, meta, v)
}

func (m *MQ) routeAndSend(ctx context.Context, meta *Meta, v any) error {
	t := reflect.TypeOf(v)
	if rt := m.routes.cached(meta.Topic, t); rt != nil {
		return send(ctx, m, rt, meta, &v)
	}
	return resolveAndSend(ctx, m, t, meta, &v)
}

func resolveAndSend[T any](ctx context.Context, m *MQ, t reflect.Type, meta *Meta, v *T) error {
	scratch, err := m.resolve(meta.Topic, t)
	if err != nil {
		return err
	}
	defer scratch.release()
	return send(ctx, m, &scratch.route, meta, v)
}

// send takes one message along its route. T is the route's type, or any. It overwrites *v.
func send[T any](ctx context.Context, m *MQ, rt *route, meta *Meta, v *T) error {
	if len(rt.watched) > 0 && rt.outdated() {
		return resolveAndSend(ctx, m, rt.kind.typ, meta, v)
	}
	if rt.boxes && !isBox[T]() {
		boxed := any(*v)
		return send(ctx, m, rt, meta, &boxed)
	}
	if !m.hub.Running() && m.hub.Refuses(ctx) {
		return ErrMQClosed
	}
	to, size, split, err := prepare(m, rt, meta, v)
	taken := len(to) > 0
	switch {
	case err != nil:
	case split != nil:
		return m.sendLots(ctx, lot{rt, split, 1, Message[any]{*meta, *v}})
	case !taken:
		err = m.needsRoute(meta)
	case meta.delay() > 0 || !join(to, meta, v, size):
		slots := 1
		if meta.delay() == 0 {
			slots = min(backlog.Forecast(to, size), maxOpenSlots[T]())
		}
		b := newBlock[T](rt.kind, slots)
		b.add(meta, v, size)
		taken, err = m.admit(ctx, &backlog.Offer{Part: backlog.Part{Batch: &b.Batch, To: to}, Total: 1}, meta)
	}
	if err == nil {
		record(m, rt, 1, meta, v, taken)
	}
	return err
}

// prepare completes a message and makes its value the bus's own. It returns the backlogs that take
// it and its size in them or, if they want it in different forms, a part for each.
func prepare[T any](m *MQ, rt *route, meta *Meta, v *T) (to []*backlog.Queue, size int64, split []backlog.Part, err error) {
	k := rt.kind
	meta.typeName = &k.name
	if k.pointer || k.keyed {
		if err := describe(k, meta, *v); err != nil {
			return nil, 0, nil, err
		}
	}
	if rt.live && !meta.isLive(k) {
		meta.markLive()
	}
	to, valueSize := rt.to, 0
	switch {
	case rt.tailored: // and so boxed
		to, valueSize, split, err = m.tailor(rt, meta, any(v).(*any))
	case rt.shared:
		valueSize, err = surfaceSize(k, *v)
	case len(to) > 0:
		valueSize, err = snapshot(k, meta, v)
	}
	return to, int64(valueSize + meta.size()), split, err
}

// join adds a message to the block that is open for these backlogs, if there is one with room.
func join[T any](to []*backlog.Queue, meta *Meta, v *T, size int64) bool {
	batch := backlog.Join(to, size)
	if batch == nil {
		return false
	}
	b, ok := batch.Payload.(*block[T])
	if ok {
		b.add(meta, v, size)
	}
	batch.Leave()
	return ok
}

// admit offers new messages that have the options of meta, and reports whether anybody took them.
func (m *MQ) admit(ctx context.Context, o *backlog.Offer, meta *Meta) (bool, error) {
	o.Delay = meta.delay()
	taken, err := m.offer(ctx, o)
	if !taken && err == nil { // their takers have all ended meanwhile
		err = m.needsRoute(meta)
	}
	return taken, err
}

// offer is the engine's Offer, with the bus's timeout and errors.
func (m *MQ) offer(ctx context.Context, o *backlog.Offer) (bool, error) {
	o.Wait = m.publishTimeout
	taken, err := m.hub.Offer(ctx, o)
	if err == nil {
		return taken, nil
	}
	if full, ok := errors.AsType[*backlog.FullError](err); ok {
		return false, fmt.Errorf("%w: subscription %q: %w", ErrFull, inboxOf(full.Queue).Name(), full.Cause)
	}
	return false, ErrMQClosed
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

// record notes, of n accepted messages, what the backlogs do not. With observers, n is 1.
func record[T any](m *MQ, rt *route, n int, meta *Meta, v *T, taken bool) {
	for _, in := range rt.skipped {
		if in.skipped.Add(uint64(n)); !in.skipNoted.Load() {
			in.warnOfFirstSkip(meta.Topic, rt.kind.label(), rt.kind.typ)
		}
	}
	if !taken {
		m.unrouted.Add(uint64(n))
	}
	if m.defaults.observers != nil {
		m.emitPublish(meta, *v, taken)
	}
}

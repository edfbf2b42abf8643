package mq

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/mq/mq/internal/backlog"
)

// A lot is prepared messages with one route, which wait to be admitted together with others.
type lot struct {
	route *route
	parts []backlog.Part // none if nobody takes them
	count int
	last  Message[any] // with its value only if the route is tailored, and then it is the only one
}

// newLot prepares values that have their route and options in common.
func newLot[T any](m *MQ, rt *route, meta Meta, values []T) (lot, error) {
	l := lot{route: rt, count: len(values)}
	b := newBlock[T](rt.kind, len(values))
	var (
		to   []*backlog.Queue
		v    T
		size int64
		err  error
	)
	key := meta.Key
	for i := range values {
		v, meta.Key = values[i], key
		if to, size, l.parts, err = prepare(m, rt, &meta, &v); err != nil {
			return l, inBatchOf(len(values), i, err)
		}
		b.add(&meta, &v, size)
	}
	l.last.Meta = meta
	if rt.tailored {
		l.last.Value = v
	}
	if len(to) > 0 {
		l.parts = b.parts(to)
	}
	if l.parts == nil {
		return l, m.needsRoute(&meta)
	}
	return l, nil
}

// sendAll is send for messages that go out together or not at all.
func (m *MQ) sendAll(ctx context.Context, msgs []Message[any]) error {
	lots := make([]lot, len(msgs))
	for i, msg := range msgs {
		rt, err := m.route(msg.Topic, reflect.TypeOf(msg.Value))
		if err == nil {
			lots[i], err = newLot(m, rt, msg.Meta, []any{msg.Value})
		}
		if err != nil {
			return inBatchOf(len(msgs), i, err)
		}
	}
	return m.sendLots(ctx, lots...)
}

// sendLots admits all the lots, of which there is at least one, or none.
func (m *MQ) sendLots(ctx context.Context, lots ...lot) (err error) {
	var parts []backlog.Part
	total, taken := 0, false
	for i := range lots {
		if l := &lots[i]; l.parts != nil {
			parts, total = append(parts, l.parts...), total+l.count
		}
	}
	if total > 0 {
		o := backlog.Combine(parts)
		o.Total = total
		if taken, err = m.admit(ctx, &o, &lots[0].last.Meta); err != nil {
			return err
		}
	}
	for i := range lots {
		l := &lots[i]
		record(m, l.route, l.count, &l.last.Meta, &l.last.Value, taken && l.parts != nil)
	}
	return nil
}

// inBatchOf says which of n values an error is about.
func inBatchOf(n, i int, err error) error {
	if n == 1 || errors.Is(err, ErrMQClosed) { // callers compare that one with ==
		return err
	}
	return fmt.Errorf("value %d of the batch: %w", i, err)
}

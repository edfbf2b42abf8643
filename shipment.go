package mq

import (
	"context"
	"fmt"
	"reflect"

	"github.com/mq/mq/internal/backlog"
)

// A lot is messages of a batch that go to the same backlogs.
type lot struct {
	backlog.Part
	route *route
	n     int
	last  Message[any] // its value only if the route is tailored, and then the lot has no other
}

// newLot prepares values that have their route and options in common.
func newLot[T any](m *MQ, rt *route, meta Meta, values []T) (lot, error) {
	b := newBlock[T](rt.kind, len(values))
	l := lot{Part: backlog.Part{Batch: &b.Batch}, route: rt, n: len(values)}
	var v T
	key := meta.Key
	for i := range values {
		v, meta.Key = values[i], key
		to, size, err := prepare(m, rt, &meta, &v)
		if l.To = to; err != nil {
			return l, inBatchOf(len(values), i, err)
		}
		b.add(&meta, &v, size)
	}
	if l.last.Meta = meta; rt.tailored {
		l.last.Value = v
	}
	if len(l.To) == 0 {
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
	return m.ship(ctx, lots...)
}

// ship admits all the lots, of which there is at least one, or none.
func (m *MQ) ship(ctx context.Context, lots ...lot) (err error) {
	var parts []backlog.Part
	for i := range lots {
		if len(lots[i].To) > 0 {
			parts = append(parts, lots[i].Part)
		}
	}
	taken, first := false, &lots[0].last.Meta
	if len(parts) > 0 {
		to, o := backlog.Combine(parts)
		o.Due = first.due()
		if taken, err = m.offer(ctx, to, &o); !taken && err == nil { // its takers have all ended meanwhile
			err = m.needsRoute(first)
		}
	}
	for i := 0; i < len(lots) && err == nil; i++ {
		l := &lots[i]
		m.count(l.route, l.n, taken && len(l.To) > 0)
		m.announce(&l.last.Meta, l.last.Value, taken && len(l.To) > 0)
	}
	return err
}

// inBatchOf says which of n values an error is about.
func inBatchOf(n, i int, err error) error {
	if n == 1 {
		return err
	}
	return fmt.Errorf("value %d of the batch: %w", i, err)
}

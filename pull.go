package mq

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"time"

	"github.com/mq/mq/internal/backlog"
)

// WithLease sets how long a pulled message is its receiver's, by default 30 s. One that is not
// settled by then is delivered again, which uses an attempt.
func WithLease(d time.Duration) DefaultOption {
	return setting("WithLease", func(s *settings) error {
		s.lease = d
		return positive("the lease", d)
	})
}

// A Puller is a subscription whose messages are asked for. It is safe for concurrent use.
type Puller[T any] struct{ *Subscription }

// Pull subscribes without a handler.
func (t Topic[T]) Pull(m *MQ, opts ...SubscribeOption) (*Puller[T], error) {
	s, err := m.newBulkSubscription(reflect.TypeFor[T](), opts)
	if err == nil {
		s, err = m.start(s, string(t))
	}
	if err != nil {
		return nil, err
	}
	return &Puller[T]{s}, nil
}

// Receive waits until there are messages, and returns up to limit of them, oldest first and at most
// one per key. It fails when ctx ends, when the subscription has, or once the bus is shutting down.
func (p *Puller[T]) Receive(ctx context.Context, limit int) ([]*Delivery[T], error) {
	if err := positive("mq: Receive: the limit", limit); err != nil {
		return nil, err
	}
	for {
		p.cancelled()
		claim, err := p.consumer.Take(ctx, limit)
		if err != nil {
			return nil, p.receiveError(err)
		}
		if deliveries := p.lend(claim); len(deliveries) > 0 {
			return deliveries, nil
		}
	}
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

func (s *Subscription) receiveError(err error) error {
	if errors.Is(err, backlog.ErrClosed) {
		return ErrMQClosed
	}
	if !errors.Is(err, backlog.ErrGone) {
		return err
	}
	if s.in.Evicted() {
		return s.in.errEvicted()
	}
	if err := s.Err(); err != nil {
		return err
	}
	return fmt.Errorf("%w: %q has been unsubscribed, and has no more messages", ErrBadSubscription, s.Name())
}

// lend turns a claim into deliveries under one lease.
func (p *Puller[T]) lend(claim *backlog.Claim) []*Delivery[T] {
	n := claim.Len()
	l := &lease{sub: p.Subscription, claim: claim, loans: make([]loan, 0, n)}
	store, deliveries := make([]Delivery[T], n), make([]*Delivery[T], 0, n)
	collect(p.Subscription, claim, func(ref backlog.Ref, stretch []Message[T]) {
		for i := range stretch {
			d := &store[len(deliveries)]
			d.Message, d.lease, d.loan = stretch[i], l, len(l.loans)
			l.loans, deliveries = append(l.loans, loan{ref: ref.Plus(i)}), append(deliveries, d)
		}
	}, func(ref backlog.Ref, v backlog.Verdict) { claim.Settle(ref, v) })
	if len(deliveries) > 0 {
		l.begin()
	}
	return deliveries
}

// A Delivery is a pulled message, which its receiver must settle before the lease ends. After
// that, or once it is settled, its methods return an error that wraps [ErrLeaseLost].
type Delivery[T any] struct {
	Message[T]
	lease *lease
	loan  int
}

// Ack acknowledges the message.
func (d *Delivery[T]) Ack() error { return d.lease.settle(d.loan, nil) }

// Nack fails the message, as if a handler had returned err.
func (d *Delivery[T]) Nack(err error) error {
	if err == nil {
		err = errors.New("not acknowledged")
	}
	return d.lease.settle(d.loan, err)
}

// Extend makes the lease end so long from now.
func (d *Delivery[T]) Extend(by time.Duration) error {
	if err := positive("mq: Extend: the duration", by); err != nil {
		return err
	}
	return d.lease.extend(d.loan, by)
}

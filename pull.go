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
// settled by then is delivered again, which uses an attempt. Only a [Puller] takes it.
func WithLease(d time.Duration) DefaultOption {
	return setting("WithLease", func(s *settings) error {
		s.lease = d
		s.stated |= statedLease
		return positive("the lease", d)
	})
}

// A Puller is a subscription whose messages are asked for. It is safe for concurrent use.
type Puller[T any] struct{ *Subscription }

// Pull subscribes without a handler.
func (t Topic[T]) Pull(m *MQ, opts ...SubscribeOption) (*Puller[T], error) {
	s, err := m.newSubscription(pullRole, reflect.TypeFor[T](), opts)
	if err == nil {
		s, err = m.start(s, string(t))
	}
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
	for {
		p.cancelled()
		loans, err := p.consumer.Take(ctx, limit, make([]*backlog.Loan, 0, 1))
		if err != nil {
			return nil, p.receiveError(err)
		}
		if deliveries := p.lend(loans); len(deliveries) > 0 {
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
	return fmt.Errorf("%w: %q has been unsubscribed or has reached its limit, and has no more messages", ErrBadSubscription, s.Name())
}

// maxDeliveryChunk bounds, in bytes, the deliveries that are allocated together. One that its
// receiver keeps holds on to the others and their values.
const maxDeliveryChunk = 4 << 10

// lend turns loans into deliveries, and starts their leases.
func (p *Puller[T]) lend(loans []*backlog.Loan) []*Delivery[T] {
	// Last, since a settled message's block is reused; deferred, since users' code may call Goexit.
	defer func() {
		for _, loan := range loans {
			loan.Watch(borrower{p.Subscription}, p.cfg.lease)
		}
	}()
	n, bytes := 0, int64(0)
	for _, loan := range loans {
		n, bytes = n+loan.Len(), bytes+loan.Bytes()
	}
	perChunk := 1 + int(maxDeliveryChunk/(bytes/int64(n)+int64(reflect.TypeFor[Delivery[struct{}]]().Size())))
	var chunk []Delivery[T]
	deliveries := make([]*Delivery[T], 0, n)
	for _, loan := range loans {
		collect(p.Subscription, &loan.Claim, func(at backlog.Ref, stretch []Message[T]) {
			for i := range stretch {
				if len(chunk) == 0 {
					chunk = make([]Delivery[T], min(perChunk, n-len(deliveries)))
				}
				d := &chunk[0]
				d.Message, d.loan, d.at = stretch[i], loan, at.Plus(i)
				deliveries, chunk = append(deliveries, d), chunk[1:]
			}
		}, func(at backlog.Ref, v backlog.Verdict) { _ = loan.Settle(at, v) }) // a withdrawn message needs no verdict
	}
	if p.cfg.observers != nil {
		for _, d := range deliveries {
			p.emitStart(positionIn(d.loan, d.at))
		}
	}
	return deliveries
}

func positionIn(loan *backlog.Loan, at backlog.Ref) position {
	span := &loan.Spans()[at.Span]
	return position{payloadOf(span.Payload()), int(at.Index), span.Attempts() + 1}
}

// A Delivery is a pulled message, which its receiver must settle before the lease ends. After
// that, or once it is settled, its methods return an error that wraps [ErrLeaseLost].
type Delivery[T any] struct {
	Message[T]
	loan *backlog.Loan
	at   backlog.Ref
}

// Ack acknowledges the message.
func (d *Delivery[T]) Ack() error { return settle(d.loan, d.at, nil) }

// Nack fails the message, as if a handler had returned err.
func (d *Delivery[T]) Nack(err error) error {
	if err == nil {
		err = errors.New("not acknowledged")
	}
	return settle(d.loan, d.at, err)
}

// Extend makes the lease end so long from now.
func (d *Delivery[T]) Extend(by time.Duration) error {
	if err := positive("mq: Extend: the duration", by); err != nil {
		return err
	}
	return d.loan.Extend(d.at, by)
}

// settle acknowledges a pulled message, or fails it with failure.
func settle(loan *backlog.Loan, at backlog.Ref, failure error) error {
	b := loan.Borrower.(borrower)
	if failure == nil && b.unwatched() {
		return loan.Ack(at)
	}
	if err := loan.EndLease(at); err != nil {
		return err
	}
	return b.judge(loan, at, failure)
}

// borrower is a subscription as its loans see it.
type borrower struct{ *Subscription }

// Expired implements backlog.Borrower.
func (b borrower) Expired(loan *backlog.Loan, at backlog.Ref) {
	_ = b.judge(loan, at, RetryAfter(0, backlog.ErrExpired)) // a withdrawn message needs no verdict
}

// judge settles a message whose lease is closed.
func (b borrower) judge(loan *backlog.Loan, ref backlog.Ref, failure error) (err error) {
	var v backlog.Verdict
	defer func() { err = loan.Settle(ref, v) }() // even if users' code calls Goexit
	at := positionIn(loan, ref)
	if failure != nil {
		v = b.verdict(at.attempt, failure, defaultSettings.backoff) // stands if the user's backoff calls Goexit
		v = b.verdict(at.attempt, failure, b.cfg.backoff)
	}
	if b.in.m.telemetry != nil {
		b.in.measureLoan(at, loan.Start, failure)
	}
	b.conclude(at, &v, loan.Start)
	return nil
}

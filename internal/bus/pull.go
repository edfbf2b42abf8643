package bus

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/message"
)

// Pull starts a subscription to values of type t that has no handler.
func (b *Bus) Pull(pattern string, t reflect.Type, opts []SubscribeOption) (*Subscription, error) {
	s, err := b.newSubscription(pullRole, t, opts)
	if err != nil {
		return nil, err
	}
	return b.start(s, pattern)
}

// A FillFunc fills in a D, which is an mq.Delivery[T].
type FillFunc[T, D any] func(*D, *message.Message[T], Leased)

// Receive waits until a puller has messages, and returns up to limit of them.
func Receive[T, D any](ctx context.Context, s *Subscription, limit int, fill FillFunc[T, D]) ([]*D, error) {
	for {
		s.cancelled()
		leases, err := s.Consumer.Take(ctx, limit, make([]*backlog.Lease, 0, 1))
		if err != nil {
			return nil, s.receiveError(err)
		}
		if deliveries := deliver(s, leases, fill); len(deliveries) > 0 {
			return deliveries, nil
		}
	}
}

func (s *Subscription) receiveError(err error) error {
	if errors.Is(err, backlog.ErrClosed) {
		return errs.ErrClosed
	}
	if !errors.Is(err, backlog.ErrGone) {
		return err
	}
	if s.Binding.Evicted() {
		return s.Binding.errEvicted()
	}
	if err := s.Err(); err != nil {
		return err
	}
	return badSubscription(fmt.Errorf("%q has been unsubscribed or has reached its limit, and has no more messages", s.Binding.Name()))
}

const (
	// maxDeliveryChunk bounds, in bytes, the deliveries that are allocated together. One that its
	// receiver keeps holds on to the others and their values.
	maxDeliveryChunk = 4 << 10
	deliveryOverhead = 96 // about the size of a delivery without its value
)

// deliver makes the deliveries of new leases, and starts their clocks.
func deliver[T, D any](s *Subscription, leases []*backlog.Lease, fill FillFunc[T, D]) []*D {
	// This comes last, since a settled message's block is reused. It is deferred, since users' code may call Goexit.
	defer func() {
		for _, lease := range leases {
			lease.Watch(leaseOwner{s}, s.Settings.Lease)
		}
	}()
	n, bytes := 0, int64(0)
	for _, lease := range leases {
		n, bytes = n+lease.Len(), bytes+lease.Bytes()
	}
	perChunk := 1 + int(maxDeliveryChunk/(bytes/int64(n)+deliveryOverhead))
	var chunk []D
	var started []attempt
	deliveries := make([]*D, 0, n)
	for _, lease := range leases {
		readAll(s, &lease.Claim, func(ref backlog.Ref, msgs []message.Message[T]) {
			for i := range msgs {
				if len(chunk) == 0 {
					chunk = make([]D, min(perChunk, n-len(deliveries)))
				}
				fill(&chunk[0], &msgs[i], Leased{lease, ref.Plus(i)})
				deliveries, chunk = append(deliveries, &chunk[0]), chunk[1:]
				if s.Settings.Observers != nil {
					started = append(started, attemptAt(&lease.Claim, ref.Plus(i)))
				}
			}
		}, func(ref backlog.Ref, v backlog.Verdict) { _ = lease.Settle(ref, v) }) // A withdrawn message needs no verdict.
	}
	for _, at := range started {
		s.emitStart(at)
	}
	return deliveries
}

// Leased is one message of a lease.
type Leased struct {
	lease *backlog.Lease
	ref   backlog.Ref
}

// Extend makes the message's lease end so long from now.
func (l Leased) Extend(by time.Duration) error { return l.lease.Extend(l.ref, by) }

// Settle acknowledges the message, or fails it with failure.
func (l Leased) Settle(failure error) error {
	owner := l.lease.Owner.(leaseOwner)
	if failure == nil && owner.acksSilently() {
		return l.lease.Ack(l.ref)
	}
	if err := l.lease.Close(l.ref); err != nil {
		return err
	}
	return owner.judge(l, failure)
}

// leaseOwner is a subscription as its leases see it.
type leaseOwner struct{ *Subscription }

// Expired implements backlog.LeaseOwner.
func (o leaseOwner) Expired(lease *backlog.Lease, ref backlog.Ref) {
	// A withdrawn message needs no verdict.
	_ = o.judge(Leased{lease, ref}, &OutcomeError{Outcome: backlog.Retry, Cause: backlog.ErrExpired})
}

// judge settles a message whose lease is closed.
func (o leaseOwner) judge(l Leased, failure error) (err error) {
	var v backlog.Verdict
	defer func() { err = l.lease.Settle(l.ref, v) }() // It runs even if users' code calls Goexit.
	at := attemptAt(&l.lease.Claim, l.ref)
	if failure != nil {
		for backoff := range o.backoffs {
			v = o.verdict(at.number, failure, backoff)
		}
	}
	if o.Bus().Telemetry != nil {
		o.Binding.measureLease(at, l.lease.Start, failure)
	}
	o.finishAttempt(at, &v, l.lease.Start)
	return nil
}

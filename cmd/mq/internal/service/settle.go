package service

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/mq/mq"
)

const (
	// readAhead is how many waiting messages the bus is sure to fetch, if they fit its capacity.
	readAhead = 512
	// catchUpTimeout bounds the wait for it to do so.
	catchUpTimeout = 2 * time.Second
	// maxCause is as much of a failure's cause as a dead letter keeps.
	maxCause = 4 << 10
)

// Ack removes a message, and returns once that is on disk. The message need not be leased: its
// lease may have run out, or have ended with a restart. A receipt is refused only if the message has
// been leased again since.
func (sub *Subscriber) Ack(ctx context.Context, ref LeaseRef) error {
	sess, err := sub.session()
	if err != nil {
		return err
	}
	if err = sess.remove(ctx, ref); errors.Is(err, ErrNoMessage) {
		if err = sub.catchUp(ctx, sess, ref.ID); err == nil {
			err = sess.remove(ctx, ref)
		}
	}
	return sub.explain(err)
}

// catchUp waits until the bus has fetched the message, or all that it is going to.
func (sub *Subscriber) catchUp(ctx context.Context, sess *session, id string) error {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	var fetched int
	err := sess.await(ctx, func() (bool, error) {
		var unacknowledged int
		fetched, unacknowledged = sess.size()
		if fetched >= readAhead || sess.has(id) {
			return true, nil
		}
		stored, err := sub.service.stored(ctx, sub.queue)
		return unacknowledged >= stored, err
	})
	switch {
	case !errors.Is(err, context.DeadlineExceeded):
		return err
	case fetched == 0:
		return errors.New("the subscriber's messages have not been loaded yet")
	}
	return nil
}

// A Failure says why a reader gives a message back, and what should follow.
type Failure struct {
	Cause  string
	Delay  *time.Duration // until it comes again; nil for the bus's backoff
	Reject bool           // make it a dead letter now
}

// Nack ends a message's lease, which uses an attempt. If that makes it a dead letter, Nack returns
// once the letter is on disk.
func (sub *Subscriber) Nack(ctx context.Context, ref LeaseRef, f Failure) error {
	// The bus keeps the cause while the message waits, so it must not be part of a longer text.
	cause := strings.Clone(strings.ToValidUTF8(f.Cause[:min(len(f.Cause), maxCause)], ""))
	outcome := errors.New(cmp.Or(cause, "not acknowledged"))
	switch {
	case f.Reject && f.Delay != nil:
		return invalid("a rejected message does not come again, so it takes no delay")
	case f.Reject:
		outcome = mq.Reject(outcome)
	case f.Delay != nil && *f.Delay < 0:
		return invalid("the delay is negative")
	case f.Delay != nil:
		outcome = mq.RetryAfter(*f.Delay, outcome)
	}
	return sub.withLease(ref, func(sess *session, l *lease) error {
		if err := l.nack(outcome); err != nil || !f.Reject && l.Attempt < sub.spec.Deliveries {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		return sess.await(ctx, func() (bool, error) { return sess.latest(ref.ID) != l, context.Cause(sess.live) })
	})
}

// Extend makes a message's lease end so long from now.
func (sub *Subscriber) Extend(ref LeaseRef, by time.Duration) error {
	if by <= 0 {
		return invalid("the duration must be positive")
	}
	return sub.withLease(ref, func(_ *session, l *lease) error { return l.Extend(by) })
}

func (sub *Subscriber) withLease(ref LeaseRef, f func(*session, *lease) error) error {
	sess, err := sub.session()
	if err != nil {
		return err
	}
	l, err := sess.leaseOf(ref)
	if err != nil {
		return err
	}
	if err = f(sess, l); errors.Is(err, mq.ErrLeaseLost) {
		return ErrNotLeased
	}
	return sub.explain(err)
}

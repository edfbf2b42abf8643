package backlog

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// ErrGone says that a queue has been retired, or that a consumer has left it.
var ErrGone = errors.New("gone")

// ErrLeaseLost is wrapped by the errors about a message that is no longer its receiver's.
var ErrLeaseLost = errors.New("mq: lease lost")

var (
	// ErrExpired says that a lease has run out.
	ErrExpired = fmt.Errorf("%w: it ended before the message was settled", ErrLeaseLost)

	errSettled   = fmt.Errorf("%w: the message has been settled already", ErrLeaseLost)
	errWithdrawn = fmt.Errorf("%w: the subscription has ended, or has lost its broker", ErrLeaseLost)
)

// A LeaseOwner answers for the messages of a lease.
type LeaseOwner interface {
	// Expired has to Settle a message whose lease has run out. No lock is held.
	Expired(*Lease, Ref)
}

// A Lease is a puller's claim, whose messages are settled one by one, each before its time runs out. A
// message is closed first and settled afterwards, so that its verdict can be
// worked out, by users' code, with no lock held and no race against the timer.
type Lease struct {
	Claim
	Owner LeaseOwner // set by Watch
	Start time.Time

	// Under the queue's lock. Durations count from Start.
	states     []leaseState // by position
	pins       int32        // its share of Queue.pinned
	term       time.Duration
	extensions map[int32]time.Duration // ends other than term, by position
	timer      *time.Timer
	firesAt    time.Duration

	fewSpans  [1]Span // these back the slices of a small lease
	fewStates [8]leaseState
}

// A leaseState is the state of one leased message. It is open while zero.
type leaseState uint8

const (
	closedByOwner leaseState = 1 << iota
	closedByTimer
	settled
)

// A Ref locates one message of a claim.
type Ref struct {
	Span     int32 // in Spans
	Index    int32 // in that span's data
	Position int32 // among all the claim's messages
}

// Plus returns the place n messages further on in the same span.
func (r Ref) Plus(n int) Ref { return Ref{r.Span, r.Index + int32(n), r.Position + int32(n)} }

// Watch starts the clock: messages that are not settled at term, counted from Start, expire. Most leases end
// long before, so they get timers of their own only once the queue's has fired for the oldest.
func (l *Lease) Watch(owner LeaseOwner, term time.Duration) {
	l.q.mu.Lock()
	defer l.q.mu.Unlock()
	l.Owner, l.term, l.firesAt = owner, term, term
	if q := l.q; l.open > 0 && !l.abandoned {
		if q.leaseTimer == nil {
			q.leaseTimer = &timer{fire: q.startLeaseTimers}
		}
		q.leaseTimer.set(earlier(q.leaseTimer.at, l.Start.Add(term)))
	}
}

func (q *Queue) startLeaseTimers() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.leaseTimer.at = time.Time{}
	for c := q.claims; c != nil; c = c.next {
		if l := c.lease; l != nil && l.Owner != nil && l.timer == nil {
			l.timer = time.AfterFunc(l.firesAt-time.Since(l.Start), l.expire)
		}
	}
}

// end takes the lease off its queue's list. A delivery or a stopped timer may outlive it, so it also
// lets go of its blocks, unless its owner is still reading one.
func (l *Lease) end() {
	if l.timer != nil {
		l.timer.Stop()
	}
	if l.Owner != nil && !slices.ContainsFunc(l.states, func(state leaseState) bool { return state != 0 && state&settled == 0 }) {
		l.spans, l.fewSpans = nil, [1]Span{}
	}
	l.q.pinned -= l.pins
	l.q.dismiss(&l.Claim)
	l.consumer.addClaims(-1)
}

// check returns why a message's lease is not open, or nil.
func (l *Lease) check(at Ref) error {
	switch state := l.states[at.Position]; {
	case state&closedByTimer != 0:
		return ErrExpired
	case state != 0:
		return errSettled
	case l.abandoned:
		return errWithdrawn
	}
	return nil
}

// Extend makes a message's lease end so long from now.
func (l *Lease) Extend(at Ref, by time.Duration) error {
	l.q.mu.Lock()
	defer l.q.mu.Unlock()
	if err := l.check(at); err != nil {
		return err
	}
	if l.extensions == nil {
		l.extensions = make(map[int32]time.Duration)
	}
	now := time.Since(l.Start)
	end := now + min(by, math.MaxInt64-now)
	l.extensions[at.Position] = end
	if end < l.firesAt {
		if l.firesAt = end; l.timer == nil {
			l.timer = time.AfterFunc(by, l.expire)
		}
		l.timer.Reset(by)
	}
	return nil
}

// Close ends a message's lease. Unless it fails, the caller has to Settle the message.
func (l *Lease) Close(at Ref) error {
	l.q.mu.Lock()
	defer l.q.mu.Unlock()
	err := l.check(at)
	if err == nil {
		l.states[at.Position] = closedByOwner
	}
	return err
}

// Ack is Close and Settle in one, for an acknowledgement.
func (l *Lease) Ack(at Ref) error {
	l.q.mu.Lock()
	if err := l.check(at); err != nil {
		l.q.mu.Unlock()
		return err
	}
	l.settleAndUnlock(at, &Verdict{})
	return nil
}

// Settle gives the verdict on one message, once. It fails if the queue has handed the message back
// or dropped it meanwhile.
func (l *Lease) Settle(at Ref, v Verdict) error {
	l.q.mu.Lock()
	if l.abandoned {
		l.q.mu.Unlock()
		return errWithdrawn
	}
	l.settleAndUnlock(at, &v)
	return nil
}

func (l *Lease) settleAndUnlock(at Ref, v *Verdict) {
	q, s := l.q, l.spans[at.Span].one(int(at.Index))
	l.states[at.Position] |= settled
	l.open--
	if l.open > 0 && v.Outcome == Ack && q.parked == nil && q.budget.line == nil { // nothing can follow from it
		q.acknowledge(&s)
		q.mu.Unlock()
		return
	}
	var now time.Time
	q.apply(s, v, &now)
	if l.open == 0 {
		l.releaseSpans()
		l.end()
	}
	q.unlock()
}

func (l *Lease) expire() {
	for _, at := range slices.Backward(l.closeLate()) { // deferred, so that Goexit in one call skips none
		defer l.reportExpired(at)
	}
}

func (l *Lease) reportExpired(at Ref) {
	l.q.mu.Lock()
	abandoned := l.abandoned
	l.q.mu.Unlock()
	if !abandoned {
		l.Owner.Expired(l, at)
	}
}

// closeLate closes the leases that have run out, and sets the timer for the next.
func (l *Lease) closeLate() (late []Ref) {
	l.q.mu.Lock()
	defer l.q.mu.Unlock()
	now, open := time.Since(l.Start), false
	l.firesAt = math.MaxInt64
	for at := range l.Refs {
		end, extended := l.extensions[at.Position]
		if !extended {
			end = l.term
		}
		switch {
		case l.check(at) != nil:
		case end <= now:
			l.states[at.Position], late = closedByTimer, append(late, at)
		default:
			l.firesAt, open = min(l.firesAt, end), true
		}
	}
	if open {
		l.timer.Reset(l.firesAt - now)
	}
	return late
}

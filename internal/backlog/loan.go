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

// ErrLeaseLost is wrapped by the errors about a message that is no longer its borrower's.
var ErrLeaseLost = errors.New("mq: lease lost")

var (
	// ErrExpired says that a lease has run out.
	ErrExpired = fmt.Errorf("%w: it ended before the message was settled", ErrLeaseLost)

	errSettled   = fmt.Errorf("%w: the message has been settled already", ErrLeaseLost)
	errWithdrawn = fmt.Errorf("%w: the subscription has ended, or has lost its broker", ErrLeaseLost)
)

// A Borrower answers for the messages of a loan.
type Borrower interface {
	// Expired has to Settle a message whose lease has run out. No lock is held.
	Expired(*Loan, Ref)
}

// A Loan is a claim whose messages are settled one by one, each before its lease ends.
type Loan struct {
	Claim
	Borrower Borrower // set by Watch
	Start    time.Time

	// Under the queue's lock. Durations count from Start.
	leases     []lease // by position
	pins       int32   // its share of Queue.pinned
	term       time.Duration
	extensions map[int32]time.Duration // ends other than term, by position
	timer      *time.Timer
	firesAt    time.Duration

	fewSpans  [1]Span // these back the slices of a small loan
	fewLeases [8]lease
}

// A lease is the state of one lent message. It is open while zero.
type lease uint8

const (
	closedByBorrower lease = 1 << iota
	closedByTimer
	settled
)

// A Ref locates one message of a claim.
type Ref struct {
	Span     int32 // in Spans
	Index    int32 // in that span's payload
	Position int32 // among all the claim's messages
}

// Plus returns the place n messages further on in the same span.
func (r Ref) Plus(n int) Ref { return Ref{r.Span, r.Index + int32(n), r.Position + int32(n)} }

// Watch has the open leases end at term, counted from Start.
func (l *Loan) Watch(b Borrower, term time.Duration) {
	l.q.mu.Lock()
	defer l.q.mu.Unlock()
	l.Borrower, l.term, l.firesAt = b, term, term
	if l.open > 0 && !l.abandoned {
		l.timer = time.AfterFunc(term-time.Since(l.Start), l.expire)
	}
}

// end takes the loan off its queue's books. A delivery or the stopped timer may outlive it, so it also
// lets go of its batches, unless its borrower is still reading one.
func (l *Loan) end() {
	if l.timer != nil {
		l.timer.Stop()
		if !slices.ContainsFunc(l.leases, func(state lease) bool { return state != 0 && state&settled == 0 }) {
			l.spans, l.fewSpans = nil, [1]Span{}
		}
	}
	l.q.pinned -= l.pins
	l.q.dismiss(&l.Claim)
	l.consumer.addClaims(-1)
}

// check returns why a message's lease is not open, or nil.
func (l *Loan) check(at Ref) error {
	switch state := l.leases[at.Position]; {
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
func (l *Loan) Extend(at Ref, by time.Duration) error {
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
		l.firesAt = end
		l.timer.Reset(by)
	}
	return nil
}

// EndLease ends a message's lease. Unless it fails, the caller has to Settle the message.
func (l *Loan) EndLease(at Ref) error {
	l.q.mu.Lock()
	defer l.q.mu.Unlock()
	err := l.check(at)
	if err == nil {
		l.leases[at.Position] = closedByBorrower
	}
	return err
}

// Ack is EndLease and Settle in one, for an acknowledgement.
func (l *Loan) Ack(at Ref) error {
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
func (l *Loan) Settle(at Ref, v Verdict) error {
	l.q.mu.Lock()
	if l.abandoned {
		l.q.mu.Unlock()
		return errWithdrawn
	}
	l.settleAndUnlock(at, &v)
	return nil
}

func (l *Loan) settleAndUnlock(at Ref, v *Verdict) {
	q, s := l.q, l.spans[at.Span].one(int(at.Index))
	l.leases[at.Position] |= settled
	l.open--
	if l.open > 0 && v.Outcome == Ack && q.aside == nil && q.budget.line == nil { // nothing can follow from it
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

func (l *Loan) expire() {
	for _, at := range slices.Backward(l.closeLate()) { // deferred, so that Goexit in one call skips none
		defer l.reportExpired(at)
	}
}

func (l *Loan) reportExpired(at Ref) {
	l.q.mu.Lock()
	abandoned := l.abandoned
	l.q.mu.Unlock()
	if !abandoned {
		l.Borrower.Expired(l, at)
	}
}

// closeLate closes the leases that have run out, and sets the timer for the next.
func (l *Loan) closeLate() (late []Ref) {
	l.q.mu.Lock()
	defer l.q.mu.Unlock()
	now, open := time.Since(l.Start), false
	l.firesAt = math.MaxInt64
	var at Ref
	for n, s := range l.spans {
		for at.Span, at.Index = int32(n), int32(s.From); int(at.Index) < s.To; at = at.Plus(1) {
			end, extended := l.extensions[at.Position]
			if !extended {
				end = l.term
			}
			switch {
			case l.check(at) != nil:
			case end <= now:
				l.leases[at.Position], late = closedByTimer, append(late, at)
			default:
				l.firesAt, open = min(l.firesAt, end), true
			}
		}
	}
	if open {
		l.timer.Reset(l.firesAt - now)
	}
	return late
}

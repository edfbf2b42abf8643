package mq

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/mq/mq/internal/backlog"
)

// A lease watches the messages of one Receive, with one timer.
type lease struct {
	sub   *Subscription
	claim *backlog.Claim
	start time.Time

	mu    sync.Mutex
	loans []loan
	open  int
	timer *time.Timer
	next  time.Duration // when the timer fires; like a loan's end, counted from start
}

type loan struct {
	ref   backlog.Ref
	state loanState
	ends  time.Duration // 0 for the subscription's lease
}

type loanState uint8

const (
	lent loanState = iota
	settled
	expired
)

var (
	errSettled   = fmt.Errorf("%w: the message has been settled already", ErrLeaseLost)
	errExpired   = fmt.Errorf("%w: it ended before the message was settled", ErrLeaseLost)
	errWithdrawn = fmt.Errorf("%w: the subscription has ended, or has lost its broker", ErrLeaseLost)
)

func (s loanState) err() error {
	return [...]error{lent: nil, settled: errSettled, expired: errExpired}[s]
}

func (l *lease) begin() {
	l.start, l.open, l.next = time.Now(), len(l.loans), l.sub.cfg.lease
	defer func() { // only now may the messages be settled, and their blocks reused
		l.mu.Lock()
		defer l.mu.Unlock()
		l.timer = time.AfterFunc(l.next-time.Since(l.start), l.expire)
		l.claim.StopWhenAbandoned(l.timer)
	}()
	if l.sub.cfg.observers != nil {
		for _, loan := range l.loans {
			l.sub.announce(l.position(loan.ref))
		}
	}
}

func (l *lease) position(ref backlog.Ref) position {
	span := &l.claim.Spans()[ref.Span]
	return position{payloadOf(span.Payload()), int(ref.Index), span.Attempts() + 1}
}

// close ends a loan that is open. The caller holds l.mu.
func (l *lease) close(loan *loan, state loanState) {
	loan.state = state
	if l.open--; l.open == 0 {
		l.timer.Stop()
	}
}

// settle acknowledges a message, or fails it with failure.
func (l *lease) settle(i int, failure error) error {
	l.mu.Lock()
	loan := &l.loans[i]
	state := loan.state
	if state == lent {
		l.close(loan, settled)
	}
	l.mu.Unlock()
	if state != lent {
		return state.err()
	}
	return l.judge(loan.ref, failure)
}

func (l *lease) judge(ref backlog.Ref, failure error) (err error) {
	var v backlog.Verdict
	defer func() { // even if users' code calls Goexit
		if !l.claim.Settle(ref, v) {
			err = errWithdrawn
		}
	}()
	if failure == nil && l.sub.unwatched() || l.claim.Abandoned() {
		return nil
	}
	at := l.position(ref)
	if failure != nil {
		v = l.sub.verdict(at.attempt, failure, defaultSettings.backoff)
		v = l.sub.verdict(at.attempt, failure, l.sub.cfg.backoff)
	}
	if l.sub.in.m.telemetry != nil {
		l.measure(at, failure)
	}
	l.sub.conclude(at, &v, l.start)
	return nil
}

func (l *lease) extend(i int, by time.Duration) error {
	if l.claim.Abandoned() {
		return errWithdrawn
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	loan := &l.loans[i]
	if loan.state != lent {
		return loan.state.err()
	}
	now := time.Since(l.start)
	if loan.ends = now + min(by, math.MaxInt64-now); loan.ends < l.next {
		l.next = loan.ends
		l.timer.Reset(by)
	}
	return nil
}

// expire has the messages whose time is up delivered again, at once.
func (l *lease) expire() {
	l.mu.Lock()
	now := time.Since(l.start)
	l.next = math.MaxInt64
	var late []backlog.Ref
	for i := range l.loans {
		loan := &l.loans[i]
		switch ends := cmp.Or(loan.ends, l.sub.cfg.lease); {
		case loan.state != lent:
		case ends <= now:
			l.close(loan, expired)
			late = append(late, loan.ref)
		default:
			l.next = min(l.next, ends)
		}
	}
	if l.open > 0 {
		l.timer.Reset(l.next - now)
	}
	l.mu.Unlock()
	for _, ref := range slices.Backward(late) { // deferred, so that Goexit in an observer skips none
		defer l.judge(ref, RetryAfter(0, errExpired)) //nolint:errcheck // a withdrawn message needs no verdict
	}
}

package mq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/jitter"
)

// Reject makes a handler's message a dead letter at once. Like [RetryAfter] and [Defer], it works
// through wrapping.
func Reject(err error) error {
	if err == nil {
		err = errors.New("rejected")
	}
	return &outcomeError{backlog.Bury, 0, err}
}

// RetryAfter has a handler's message retried after d instead of the backoff. It uses an attempt.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		err = fmt.Errorf("retry after %v", d)
	}
	return &outcomeError{backlog.Retry, d, err}
}

// Defer has a handler's message tried again after d. It uses no attempt.
func Defer(d time.Duration) error {
	return &outcomeError{backlog.Defer, d, fmt.Errorf("deferred for %v", d)}
}

// An outcomeError is a failure that says what should follow.
type outcomeError struct {
	outcome backlog.Outcome
	delay   time.Duration
	err     error
}

func (e *outcomeError) Error() string { return e.err.Error() }
func (e *outcomeError) Unwrap() error { return e.err }

// Outcome is what a handler's result asks for.
type Outcome string

// The outcomes.
const (
	OutcomeAcknowledged Outcome = "acknowledged"
	OutcomeFailed       Outcome = "failed" // any error but the next two, RetryAfter included
	OutcomeRejected     Outcome = "rejected"
	OutcomeDeferred     Outcome = "deferred"
)

// OutcomeOf tells middleware what the result of the next handler asks for.
func OutcomeOf(err error) Outcome {
	if err == nil {
		return OutcomeAcknowledged
	}
	switch chosen := chosenOutcome(err); {
	case chosen == nil || chosen.outcome == backlog.Retry:
		return OutcomeFailed
	case chosen.outcome == backlog.Bury:
		return OutcomeRejected
	default:
		return OutcomeDeferred
	}
}

// Backoff returns how long to wait after the given attempt, counted from 1, has failed.
type Backoff func(attempt int) time.Duration

// Exponential waits first, then twice as long each time, with ±20% jitter and never longer than
// limit. Unless 0 < first <= limit it returns nil, which [WithBackoff] refuses.
func Exponential(first, limit time.Duration) Backoff {
	if first <= 0 || limit < first {
		return nil
	}
	return func(attempt int) time.Duration {
		d := limit
		if doublings := max(attempt-1, 0); first <= limit>>doublings {
			d = first << doublings
		}
		offset := time.Duration(float64(d) * (0.4*jitter.Float64() - 0.2))
		return d + min(offset, limit-d)
	}
}

// Steps waits for each duration in turn, and then repeats the last. With none, or a negative one,
// it returns nil, which [WithBackoff] refuses.
func Steps(steps ...time.Duration) Backoff {
	if len(steps) == 0 || slices.Min(steps) < 0 {
		return nil
	}
	steps = slices.Clone(steps)
	return func(attempt int) time.Duration { return steps[min(max(attempt, 1), len(steps))-1] }
}

// verdict decides what follows a failed attempt.
func (s *Subscription) verdict(attempt int, err error, backoff Backoff) backlog.Verdict {
	v := backlog.Verdict{Outcome: backlog.Retry, Err: err}
	chosen := chosenOutcome(err)
	if chosen != nil {
		v.Outcome, v.Delay = chosen.outcome, chosen.delay
		if err == error(chosen) { //nolint:errorlint // only a bare outcome adds nothing to its cause
			v.Err = chosen.err
		}
	}
	switch {
	case s.interrupted(err, v.Outcome):
		return backlog.Verdict{Outcome: backlog.Return, Err: v.Err}
	case v.Outcome == backlog.Bury:
		v.Reason = string(ReasonRejected)
	case v.Outcome == backlog.Retry && attempt >= s.cfg.maxAttempts:
		v.Outcome, v.Reason = backlog.Bury, string(ReasonExhausted)
	case chosen == nil:
		if err := guard(func() error { v.Delay = s.in.m.delayAfter(attempt, backoff); return nil }); err != nil {
			s.in.m.logPanic("backoff", s.Name(), err)
			v.Delay = s.in.m.delayAfter(attempt, defaultSettings.backoff)
		}
	}
	v.Delay = max(v.Delay, 0)
	return v
}

// interrupted reports whether a call has failed because the context of WithContext ended, and then
// ends the subscription. Many libraries do not wrap the context's error, so only a panic or a Reject of
// something else counts as the call's own failure.
func (s *Subscription) interrupted(err error, outcome backlog.Outcome) (is bool) {
	if !s.cancelled() {
		return false
	}
	if _, panicked := err.(*PanicError); !panicked && outcome != backlog.Bury { //nolint:errorlint // a wrapped one is the handler's choice
		return true
	}
	_ = guard(func() error {
		is = errors.Is(err, s.cfg.ctx.Err()) || errors.Is(err, context.Cause(s.cfg.ctx))
		return nil
	})
	return is
}

// delayAfter asks a backoff. On a shuffled bus its jitter comes from the seed.
func (m *MQ) delayAfter(attempt int, backoff Backoff) (d time.Duration) {
	random, shuffled := m.hub.Jitter()
	if !shuffled {
		return backoff(attempt)
	}
	jitter.Fix(random, func() { d = backoff(attempt) })
	return d
}

// chosenOutcome returns the outermost outcome that err wraps, or nil. A panic chooses none.
func chosenOutcome(err error) (chosen *outcomeError) {
	if _, panicked := err.(*PanicError); !panicked { //nolint:errorlint // a wrapped one is the handler's choice
		_ = guard(func() error { chosen, _ = errors.AsType[*outcomeError](err); return nil })
	}
	return chosen
}

package bus

import (
	"context"
	"errors"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/backoff"
	"github.com/mq/mq/internal/body"
	"github.com/mq/mq/internal/guard"
	"github.com/mq/mq/internal/jitter"
)

// This file has the retry policy, for handlers of single messages, batch handlers and pullers alike.

// An OutcomeError is a failure that says what should follow.
type OutcomeError struct {
	Outcome backlog.Outcome
	Delay   time.Duration
	Cause   error
}

func (e *OutcomeError) Error() string { return e.Cause.Error() }
func (e *OutcomeError) Unwrap() error { return e.Cause }

// ChosenOutcome returns the outermost outcome that err wraps, or nil. A panic chooses none.
func ChosenOutcome(err error) (chosen *OutcomeError) {
	if !guard.IsPanic(err) {
		_ = guard.Run(func() error { chosen, _ = errors.AsType[*OutcomeError](err); return nil })
	}
	return chosen
}

// A Backoff is an mq.Backoff.
type Backoff func(attempt int) time.Duration

func defaultBackoff(attempt int) time.Duration {
	return backoff.Exponential(100*time.Millisecond, 30*time.Second, attempt)
}

// backoffs yields what a failure has to be judged with, in turn. The verdict by the default comes first,
// so that it stands if the subscription's own backoff calls Goexit.
func (s *Subscription) backoffs(yield func(Backoff) bool) {
	if yield(defaultBackoff) && s.Settings.Backoff != nil {
		yield(s.Settings.Backoff)
	}
}

// verdict decides what follows a failed attempt.
func (s *Subscription) verdict(attempt int, err error, backoff Backoff) backlog.Verdict {
	v := backlog.Verdict{Outcome: backlog.Retry, Err: err}
	chosen := ChosenOutcome(err)
	if chosen != nil {
		v.Outcome, v.Delay = chosen.Outcome, chosen.Delay
		if err == error(chosen) { //nolint:errorlint // Only a bare outcome adds nothing to its cause.
			v.Err = chosen.Cause
		}
	}
	switch b := s.Bus(); {
	case s.interrupted(err, v.Outcome):
		return backlog.Verdict{Outcome: backlog.Return, Err: v.Err}
	case v.Outcome == backlog.Dead:
		v.Reason = ReasonRejected
	case v.Outcome == backlog.Retry && attempt >= s.Settings.MaxAttempts:
		v.Outcome, v.Reason = backlog.Dead, ReasonExhausted
	case chosen == nil:
		if err := guard.Run(func() error { v.Delay = b.delayAfter(attempt, backoff); return nil }); err != nil {
			b.logPanic("backoff", s.Binding.Name(), err)
			v.Delay = b.delayAfter(attempt, defaultBackoff)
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
	if !guard.IsPanic(err) && outcome != backlog.Dead {
		return true
	}
	_ = guard.Run(func() error {
		is = errors.Is(err, s.Settings.Context.Err()) || errors.Is(err, context.Cause(s.Settings.Context))
		return nil
	})
	return is
}

// delayAfter asks a backoff. On a shuffled bus its jitter comes from the seed.
func (b *Bus) delayAfter(attempt int, backoff Backoff) (d time.Duration) {
	random, shuffled := b.Scheduler.Jitter()
	if !shuffled {
		return backoff(attempt)
	}
	jitter.Fix(random, func() { d = backoff(attempt) })
	return d
}

// panicked logs what recover returned in a handler, which is nil after Goexit.
func (s *Subscription) panicked(value any) error {
	err := guard.NewPanic(value)
	s.Bus().logPanic("handler", s.Binding.Name(), err)
	return err
}

// finishAttempt passes a verdict on to the broker and the observers. Those hear of a dead letter only
// once it is stored.
func (s *Subscription) finishAttempt(at attempt, v *backlog.Verdict, started time.Time) {
	if v.Outcome == backlog.Ack && s.brokered {
		at.stored().(body.Body).Receipt.Acknowledge()
	}
	if s.Settings.Observers != nil && v.Outcome != backlog.Dead {
		s.emitEnd(at, v, started)
	}
}

// acksSilently reports whether an acknowledgement concerns nobody but the queue, and needs no finishAttempt.
func (s *Subscription) acksSilently() bool { return s.Settings.Observers == nil && !s.brokered }

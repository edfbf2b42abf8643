package mq

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/backoff"
	"github.com/mq/mq/internal/bus"
)

// Reject makes a handler's message a dead letter at once. Like [RetryAfter] and [Defer], it works
// through wrapping.
func Reject(err error) error {
	if err == nil {
		err = errors.New("rejected")
	}
	return &bus.OutcomeError{Outcome: backlog.Dead, Cause: err}
}

// RetryAfter has a handler's message retried after d instead of the backoff. It uses an attempt.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		err = fmt.Errorf("retry after %v", d)
	}
	return &bus.OutcomeError{Outcome: backlog.Retry, Delay: d, Cause: err}
}

// Defer has a handler's message tried again after d. It uses no attempt.
func Defer(d time.Duration) error {
	return &bus.OutcomeError{Outcome: backlog.Defer, Delay: d, Cause: fmt.Errorf("deferred for %v", d)}
}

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
	switch chosen := bus.ChosenOutcome(err); {
	case chosen == nil || chosen.Outcome == backlog.Retry:
		return OutcomeFailed
	case chosen.Outcome == backlog.Dead:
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
	return func(attempt int) time.Duration { return backoff.Exponential(first, limit, attempt) }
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

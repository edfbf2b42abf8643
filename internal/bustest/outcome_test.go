package bustest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

func goexit() error {
	runtime.Goexit()
	return nil
}

func TestEachKindOfFailure(t *testing.T) {
	wrapped := func(err error) error { return fmt.Errorf("while shipping: %w", err) }
	const backoff, timeout, after = time.Second, time.Minute, time.Hour
	for name, c := range map[string]struct {
		fail   func(context.Context) error
		calls  int
		apart  time.Duration
		reason mq.Reason
		text   string
	}{
		"error":               {func(context.Context) error { return errBoom }, 3, backoff, mq.ReasonExhausted, "boom"},
		"panic":               {func(context.Context) error { panic("boom") }, 3, backoff, mq.ReasonExhausted, "boom"},
		"panic with a Reject": {func(context.Context) error { panic(mq.Reject(errBoom)) }, 3, backoff, mq.ReasonExhausted, "boom"},
		"Goexit":              {func(context.Context) error { return goexit() }, 3, backoff, mq.ReasonExhausted, "Goexit"},
		"timeout":             {func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, 3, timeout + backoff, mq.ReasonExhausted, "deadline"},
		"RetryAfter":          {func(context.Context) error { return mq.RetryAfter(after, errBoom) }, 3, after, mq.ReasonExhausted, "boom"},
		"RetryAfter, wrapped": {func(context.Context) error { return wrapped(mq.RetryAfter(after, errBoom)) }, 3, after, mq.ReasonExhausted, "while shipping: boom"},
		"RetryAfter the past": {func(context.Context) error { return mq.RetryAfter(-after, nil) }, 3, 0, mq.ReasonExhausted, "retry"},
		"Reject":              {func(context.Context) error { return mq.Reject(errBoom) }, 1, 0, mq.ReasonRejected, "boom"},
		"Reject, wrapped":     {func(context.Context) error { return wrapped(mq.Reject(errBoom)) }, 1, 0, mq.ReasonRejected, "while shipping: boom"},
		"Reject, joined":      {func(context.Context) error { return errors.Join(errBoom, mq.Reject(nil)) }, 1, 0, mq.ReasonRejected, "boom"},
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t, mq.WithMaxAttempts(3), retryEvery(backoff), mq.WithTimeout(timeout))
			start, calls := time.Now(), 0
			m.subscribe("n", func(ctx context.Context, msg mq.Message[int]) error {
				assert.Equal(t, time.Duration(calls)*c.apart, time.Since(start))
				calls++
				assert.Equal(t, calls, msg.Attempt)
				return c.fail(ctx)
			})
			m.publish("n", 1)
			letter := m.onlyLetter()
			assert.Equal(t, c.calls, calls)
			assert.Equal(t, c.calls, letter.Attempt)
			assert.Equal(t, c.reason, letter.Reason)
			assert.ErrorContains(t, letter.Err, c.text)
		})
	}
}

func TestAFailureInALongRunRepeatsOnlyItself(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error": func() error { return errBoom }, "panic": func() error { panic("boom") }, "Goexit": goexit,
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t)
			var done recorder.List[int]
			m.subscribe("n", func(msg mq.Message[int]) error {
				if msg.Value%100 == 50 && msg.Attempt == 1 {
					return fail()
				}
				done.Add(msg.Value)
				return nil
			})
			require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(500), mq.WithKey("k")))
			m.settle()
			assert.Equal(t, upTo(500), done.All())
			assert.EqualValues(t, 5, m.Stats().Retried)
		})
	}
}

func TestDeferUsesNoAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithMaxAttempts(1))
		var calls []int
		m.subscribe("n", func(msg mq.Message[int]) error {
			assert.Equal(t, 1, msg.Attempt)
			if calls = append(calls, msg.Value); len(calls) <= 3 {
				return fmt.Errorf("not yet: %w", mq.Defer(time.Minute))
			}
			return nil
		})
		m.count("n", 2, mq.WithKey("k"))
		assert.Equal(t, 3*time.Minute, elapsed(m.settle))
		assert.Equal(t, []int{0, 0, 0, 0, 1}, calls)
		assert.Empty(t, m.letters())
	})
}

func TestOutcomesWrapTheirCause(t *testing.T) {
	assert.ErrorIs(t, mq.Reject(errBoom), errBoom)
	assert.ErrorIs(t, mq.RetryAfter(time.Second, errBoom), errBoom)
}

func TestARetryConcernsOnlyItsOwnSubscription(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		var calls recorder.List[int]
		m.subscribe("n", failOnce(&calls))
		l := listen[int](m, "n")
		m.publish("n", 0)
		assert.Equal(t, []int{0}, l.got())
		assert.Equal(t, []int{0, 0}, calls.All())
	})
}

func TestByDefaultFiveAttemptsBackOffFrom100ms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		var calls []time.Time
		m.subscribe("n", func(int) error { calls = append(calls, time.Now()); return errBoom })
		m.publish("n", 1)
		m.settle()
		require.Len(t, calls, 5)
		for i := range 4 {
			assert.InEpsilon(t, 100*ms<<i, calls[i+1].Sub(calls[i]), 0.2)
		}
	})
}

func TestExponentialDoublesWithJitterUpToItsLimit(t *testing.T) {
	backoff := mq.Exponential(time.Second, time.Minute)
	for attempt, want := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 6: 32 * time.Second, 7: time.Minute, 64: time.Minute, math.MaxInt: time.Minute} {
		least, most := time.Duration(math.MaxInt64), time.Duration(0)
		for range 1000 {
			d := backoff(attempt)
			least, most = min(least, d), max(most, d)
		}
		assert.InEpsilon(t, want, least, 0.2, "attempt %d", attempt)
		assert.InEpsilon(t, want, most, 0.2, "attempt %d", attempt)
		assert.Greater(t, most-least, want/10, "attempt %d", attempt)
		assert.LessOrEqual(t, most, time.Minute)
	}
	assert.Positive(t, mq.Exponential(time.Second, math.MaxInt64)(100))
}

func TestStepsRepeatsItsLast(t *testing.T) {
	backoff := mq.Steps(ms, 0, time.Hour)
	assert.Equal(t, []time.Duration{ms, 0, time.Hour, time.Hour, time.Hour}, pluck([]int{1, 2, 3, 4, 99}, backoff))
}

func TestABackoffIsToldWhichAttemptFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithBackoff(func(attempt int) time.Duration { return time.Duration(attempt) * time.Second }))
		m.subscribe("n", func(int) error { return errBoom })
		m.publish("n", 1)
		assert.Equal(t, (1+2+3+4)*time.Second, elapsed(m.settle))
	})
}

func TestEachAttemptHasAWholeDeadlineAndWaitsForTheLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithTimeout(time.Second), mq.WithConcurrency(4), retryEvery(0))
		start := time.Now()
		var starts recorder.List[time.Duration]
		m.subscribe("n", func(ctx context.Context, msg mq.Message[int]) error {
			starts.Add(time.Since(start))
			deadline, _ := ctx.Deadline()
			assert.NoError(t, ctx.Err())
			assert.Equal(t, time.Second, time.Until(deadline))
			if msg.Attempt == 1 {
				time.Sleep(time.Minute)
			}
			return ctx.Err()
		})
		m.publish("n", 1)
		assert.Empty(t, m.letters())
		assert.Equal(t, []time.Duration{0, time.Minute}, starts.All())
	})
}

func TestAnAttemptsContextKeepsWhyItEnded(t *testing.T) {
	inBubble(t, "returned in time", func(t *testing.T) {
		m := newBus(t)
		kept := make(chan context.Context, 1)
		m.subscribe("n", func(ctx context.Context, _ int) { kept <- ctx }, mq.WithTimeout(time.Second))
		m.publish("n", 1)
		time.Sleep(time.Minute)
		assert.Equal(t, context.Canceled, (<-kept).Err())
	})
	inBubble(t, "timed out, then shut down", func(t *testing.T) {
		m := newBus(t)
		got := make(chan error, 1)
		m.subscribe("n", func(ctx context.Context, _ int) { time.Sleep(time.Minute); got <- ctx.Err() }, mq.WithTimeout(time.Second))
		m.publish("n", 1)
		_ = m.Close()
		assert.Equal(t, context.DeadlineExceeded, <-got)
	})
}

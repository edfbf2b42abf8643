package middleware_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/middleware"
)

type brokenLimiter struct{}

func (brokenLimiter) Wait(context.Context) error { return errBroken }

func TestThrottleSharesItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBus(t, mq.WithMiddleware(middleware.Throttle(ticks(time.Tick(time.Second)))), mq.WithConcurrency(4))
		start := time.Now()
		b.subscribe("t", func(int) {})
		b.subscribe("t", func(int) {})
		for i := range 5 {
			b.publish(i)
		}
		b.settle()
		require.Equal(t, 10*time.Second, time.Since(start))
		require.EqualValues(t, 10, b.Stats().Acknowledged)
	})
}

func TestThrottleUsesNoAttemptAndHalfOfATimeoutAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBus(t, mq.WithMiddleware(middleware.Throttle(ticks(time.Tick(time.Minute)))))
		var order []int
		b.subscribe("t", func(ctx context.Context, n int) {
			deadline, _ := ctx.Deadline()
			assert.GreaterOrEqual(t, time.Until(deadline), 7*time.Second)
			assert.NoError(t, ctx.Err())
			order = append(order, n)
		}, mq.WithTimeout(14*time.Second), mq.WithMaxAttempts(1))
		for i := range 3 {
			b.publish(i, mq.WithKey("key"))
		}
		b.settle()
		require.Equal(t, []int{0, 1, 2}, order)
		require.NotZero(t, b.Stats().Deferred)
	})
}

func TestThrottleLeavesAGroupItsMessageWhenAMemberEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBus(t, mq.WithMaxAttempts(1))
		ctx, leave := context.WithCancel(t.Context())
		b.subscribe("t", func(int) {}, mq.WithGroup("g"), mq.WithContext(ctx), mq.WithMiddleware(middleware.Throttle(ticks(nil))))
		b.publish(1)
		synctest.Wait()
		leave()
		b.subscribe("t", func(int) {}, mq.WithGroup("g"))
		b.settle()
		require.EqualValues(t, 1, b.Stats().Acknowledged)
	})
}

func TestThrottleFailsTheAttemptWhenItsLimiterIsBroken(t *testing.T) {
	b := newBus(t, mq.WithMiddleware(middleware.Throttle(brokenLimiter{})), mq.WithMaxAttempts(1))
	b.subscribe("t", func(int) { t.Error("the handler was called") })
	b.publish(1)
	require.ErrorIs(t, (<-b.DeadLetters()).Err, errBroken)
}

package bustest

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

var inAnHour = mq.WithDelay(time.Hour)

func TestDelayedMessagesHaveABudgetOfTheirOwn(t *testing.T) {
	inBubble(t, "with no limit by count", func(t *testing.T) {
		m := newBus(t, mq.WithPublishTimeout(0))
		l := listen[int](m, "n")
		m.count("n", 70_000, inAnHour)
		m.publish("n", -1)
		assert.Equal(t, append([]int{-1}, upTo(70_000)...), l.got())
	})
	inBubble(t, "which they keep until they are settled", func(t *testing.T) {
		m := newBus(t, mq.WithCapacity(3, 64<<10), mq.WithPublishTimeout(0))
		s := newTurnstile(m, "n")
		later := func() error { return m.Publish("n", 1, inAnHour) }
		delayed := fill(t, later)
		assert.InDelta(t, 110, delayed, 15, "each is charged its bookkeeping")
		time.Sleep(2 * time.Hour)
		assert.ErrorIs(t, later(), mq.ErrFull)
		assert.Equal(t, 3, fill(t, func() error { return m.Publish("n", 0) }))

		s.step()
		assert.NoError(t, later())
		s.open()
		assert.Len(t, s.got(), delayed+4)
	})
	inBubble(t, "and a line of their own", func(t *testing.T) {
		m := newBus(t, mq.WithCapacity(1, 100), mq.WithPublishTimeout(24*time.Hour))
		l := listen[int](m, "n")
		m.publish("n", 1, inAnHour)
		waiting := aside(func() error { return m.Publish("n", 2, inAnHour) })
		assert.Zero(t, elapsed(func() { m.publish("n", 0) }))
		assert.Equal(t, time.Hour, elapsed(func() { assert.NoError(t, <-waiting) }))
		assert.Equal(t, upTo(3), l.got())
	})
	inBubble(t, "so DropOldest drops only the kind that it needs room for", func(t *testing.T) {
		m := newBus(t, mq.WithCapacity(2, 1300), mq.WithOverflow(mq.DropOldest))
		l := listen[int](m, "n")
		l.Pause()
		m.publish("n", 10, mq.WithDelay(ms), oneKey)
		time.Sleep(time.Second)
		m.count("n", 4, oneKey)
		for n := 11; n <= 12; n++ {
			m.publish("n", n, mq.WithDelay(ms), oneKey)
		}
		l.Resume()
		assert.Equal(t, []int{2, 3, 11, 12}, l.got())
	})
}

func TestAHandlerThatSetsItsNextRunDoesNotHoldUpClose(t *testing.T) {
	poll := func(t *testing.T, m *testBus) {
		m.subscribe("tick", func(ctx context.Context, n int64) error {
			return m.PublishContext(ctx, "tick", n+1, mq.WithDelay(time.Second))
		}, privately)
		m.publish("tick", int64(0))
		synctest.Wait()
		var left []*mq.DeadLetter
		assert.Equal(t, time.Second, elapsed(func() { left = m.leftovers() }), "it waits for the delay from before")
		require.Len(t, left, 1)
		assert.EqualValues(t, 2, left[0].Value)
		assert.Equal(t, time.Second, time.Until(left[0].Due))
	}
	inBubble(t, "in memory", func(t *testing.T) { poll(t, newBus(t)) })
	onBroker(t, "on a private queue", func(t *testing.T, b testBroker) { poll(t, b.bus()) })
}

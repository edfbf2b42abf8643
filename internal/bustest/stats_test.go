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

func TestStatsCountEachOutcome(t *testing.T) {
	for name, consume := range waysToConsume {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t)
			consume(m, answering(mq.Defer(ms), errBoom, errBoom, nil, mq.Reject(errBoom), nil))
			for n := range 3 {
				m.publish("n", n)
				m.settle()
			}
			m.publish("n", "another type")

			s := m.Stats()
			assert.Positive(t, s.Bytes, "of the letter")
			assert.Equal(t, mq.Figures{Accepted: 3, Acknowledged: 2, Retried: 2, Deferred: 1, DeadLettered: 1, Skipped: 1, DeadLetters: 1, Bytes: s.Bytes}, s.Figures)
			assert.Equal(t, s.Figures, s.Subscriptions[0].Figures)
			assert.EqualValues(t, 3, s.Published)
			assert.EqualValues(t, 1, s.Unrouted)
		})
	}
}

func TestStatsAreExactInTheMiddleOfABacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		sub := m.subscribe("n", func(ctx context.Context, n int) {
			if n == 40 {
				<-ctx.Done()
			}
		}, mq.WithName("mailer"), mq.WithPatterns("more"))
		m.count("n", 100)
		m.count("n", 2, mq.WithDelay(time.Hour))
		synctest.Wait()
		got := sub.Stats()
		assert.Equal(t, mq.SubscriptionStats{
			Name: "mailer", Patterns: []string{"n", "more"}, Members: 1,
			Figures: mq.Figures{Accepted: 102, Acknowledged: 40, Backlog: 62, InFlight: 1, Delayed: 2, Workers: 1, Bytes: got.Bytes},
		}, got)
		assert.Len(t, m.leftovers(), 62)
		assert.EqualValues(t, 62, m.Stats().HandedBack)
	})
}

func TestTotalsOutliveSubscriptions(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		leaver := listen[int](m, "n")
		listen[int](m, "n", inGroup)
		listen[int](m, "n", inGroup)
		m.count("n", 1000)
		m.publish("n", "another type")
		require.NoError(t, leaver.Unsubscribe())
		m.settle()

		s := m.Stats()
		assert.Equal(t, []uint64{1001, 2001, 2000, 1}, []uint64{s.Published, s.Accepted, s.Acknowledged, s.Skipped})
		require.Len(t, s.Subscriptions, 1)
		assert.True(t, s.Subscriptions[0].Group)
		assert.Equal(t, 2, s.Subscriptions[0].Members)
	})
}

// On real threads.
func TestTheBooksBalanceAtEveryMoment(t *testing.T) {
	m := newBus(t, roomFor(50), mq.WithDiscardDeadLetters())
	m.subscribe("n", rejectAll, mq.WithOverflow(mq.DropOldest))
	m.subscribe("n", func(int) {}, mq.WithConcurrency(3))
	done := make(chan struct{})
	go func() { defer close(done); m.count("n", 5000) }()
	for running := true; running; {
		select {
		case <-done:
			running = false
		default:
		}
		s := m.Stats()
		require.Equal(t, s.Accepted, s.Acknowledged+s.DeadLettered+s.Dropped+uint64(s.Backlog))
		require.LessOrEqual(t, s.Backlog, 2*50)
	}
	assert.EqualValues(t, 5000, m.Stats().Published)
}

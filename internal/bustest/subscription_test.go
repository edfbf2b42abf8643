package bustest

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

func TestUnsubscribeReturnsAtOnceAndStillDelivers(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		s := newTurnstile(m, "n")
		m.count("n", 2)
		m.publish("n", 2, mq.WithDelay(time.Hour))
		require.NoError(t, s.Unsubscribe())
		m.publish("n", 9)

		s.step()
		s.step()
		assert.False(t, hasEnded(s.Subscription))
		s.step()
		assert.True(t, hasEnded(s.Subscription))
		assert.Equal(t, upTo(3), s.got())
		assert.NoError(t, s.Err())
	})
}

func TestRetriesGoOnAfterUnsubscribe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		var calls recorder.List[int]
		sub := m.subscribe("n", failOnce(&calls))
		m.count("n", 2, mq.WithKey("k"))
		require.NoError(t, sub.Unsubscribe())
		<-sub.Done()
		assert.Equal(t, []int{0, 0, 1}, calls.All())
	})
}

func TestUnsubscribeFreesAWaitingPublisher(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		stuck, other := newTurnstile(m, "n", roomFor(1)), listen[int](m, "n")
		m.publish("n", 0)
		waiting := m.publishAside("n", 1)
		assert.Zero(t, elapsed(func() {
			assert.NoError(t, stuck.Unsubscribe())
			assert.NoError(t, <-waiting)
		}))
		stuck.open()
		assert.Equal(t, []int{0}, stuck.got())
		assert.Equal(t, upTo(2), other.got())
	})
}

func TestAMandatoryPublishFailsIfItsOnlySubscriptionLeavesMeanwhile(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		stuck := newTurnstile(m, "n", roomFor(1))
		m.publish("n", 0)
		waiting := aside(func() error { return m.Publish("n", 1, mq.WithMandatory()) })
		require.NoError(t, stuck.Unsubscribe())
		assert.ErrorIs(t, <-waiting, mq.ErrNoRoute)
	})
}

func TestAHandlerUnsubscribesItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		var sub *mq.Subscription
		var results []error
		sub = m.subscribe("n", func(int) { results = append(results, sub.Unsubscribe()) })
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(2)))
		assert.True(t, hasEnded(sub))
		assert.Equal(t, []error{nil, mq.ErrBadUnsubscription}, results)
	})
}

func TestAContextEndsItsSubscription(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		ctx, cancel := context.WithCancelCause(t.Context())
		var calls recorder.List[int]
		sub := m.subscribe("n", func(ctx context.Context, n int) {
			calls.Add(n)
			<-ctx.Done()
			time.Sleep(time.Second)
		}, mq.WithContext(ctx), roomFor(3))
		m.count("n", 3)
		m.publish("n", 3, mq.WithDelay(time.Hour))
		waiting := m.publishAside("n", 4)

		cancel(errBoom)
		assert.Zero(t, elapsed(func() { assert.NoError(t, <-waiting) }))
		assert.Equal(t, time.Second, elapsed(func() { <-sub.Done() }), "Done waits for the last call")
		assert.Zero(t, elapsed(m.settle))
		assert.ErrorIs(t, sub.Err(), errBoom)
		assert.Equal(t, []int{0}, calls.All())
		assert.EqualValues(t, 3, m.Stats().Dropped)
		assert.ErrorIs(t, m.Publish("n", 5, mq.WithMandatory()), mq.ErrNoRoute)
	})
}

func TestNoCallStartsAfterAHandlerCancelsItsOwnSubscription(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		ctx, cancel := context.WithCancel(t.Context())
		calls := 0
		sub := m.subscribe("n", func(int) { calls++; cancel() }, mq.WithContext(ctx))
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(100)))
		<-sub.Done()
		assert.Equal(t, 1, calls)
		assert.EqualValues(t, 99, sub.Stats().Dropped)
	})
}

func TestAContextThatHasEndedGivesNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, over := newBus(t), mq.WithContext(within(t, 0))
		single, batched, pulled := listen[int](m, "n", over), listenToBatches(m, nil, over), pull(m, over)
		m.publish("n", 0)
		assert.ErrorIs(t, errorOf(pulled.Receive(t.Context(), 1)), context.DeadlineExceeded)
		assert.Empty(t, single.got())
		assert.Empty(t, batched.got())
		for _, sub := range []*mq.Subscription{single.Subscription, batched.Subscription, pulled.Subscription} {
			assert.True(t, hasEnded(sub))
			assert.ErrorIs(t, sub.Err(), context.DeadlineExceeded)
		}
	})
}

func TestPauseHoldsTheBacklogUntilResume(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		s := newTurnstile(m, "n")
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(3)))
		synctest.Wait()
		s.Pause()
		s.Pause()
		s.open()
		m.publish("n", 3)
		assert.Equal(t, []int{0}, s.got(), "Wait ignores a paused backlog")
		assert.True(t, s.Stats().Paused)

		s.Resume()
		assert.Equal(t, upTo(4), s.got())
		s.Resume()
		assert.False(t, s.Stats().Paused)
	})
}

func TestAHandlerPausesItselfAndItsRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		var calls recorder.List[int]
		var sub *mq.Subscription
		handle := failOnce(&calls)
		sub = m.subscribe("n", func(msg mq.Message[int]) error { sub.Pause(); return handle(msg) })
		m.count("n", 3)
		for _, want := range [][]int{{0}, {0, 0}, {0, 0, 1}} {
			time.Sleep(time.Hour)
			assert.Equal(t, want, calls.All())
			sub.Resume()
		}
	})
}

func TestAnEndedSubscriptionTakesEveryCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		l := listen[int](m, "n")
		m.publish("n", 1)
		require.NoError(t, m.Close())
		assert.True(t, hasEnded(l.Subscription))
		l.Pause()
		l.Resume()
		assert.Equal(t, mq.ErrMQClosed, l.Err())
		assert.Equal(t, mq.ErrMQClosed, l.ResumeKey(t.Context(), "k"))
		assert.EqualValues(t, 1, l.Stats().Acknowledged)
		assert.Empty(t, drain(l.DeadLetters()))
		assert.NoError(t, l.Unsubscribe())
	})
}

package bustest

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

func TestDroppingPolicies(t *testing.T) {
	for name, c := range map[string]struct {
		policy        mq.Overflow
		kept, dropped []int
	}{
		"DropOldest": {mq.DropOldest, []int{0, 4, 5}, []int{1, 2, 3}},
		"DropNewest": {mq.DropNewest, []int{0, 1, 2}, []int{3, 4, 5}},
	} {
		for how, publish := range map[string]func(*testBus, []int){
			"singly": func(m *testBus, all []int) {
				for _, n := range all {
					m.publish("n", n, mq.WithKey("k"))
				}
			},
			"in a batch": func(m *testBus, all []int) { require.NoError(m.t, numbers.PublishBatch(m.t.Context(), m.MQ, all)) },
		} {
			inBubble(t, name+" "+how, func(t *testing.T) {
				m := newBus(t)
				var dropped recorder.List[int]
				s := newTurnstile(m, "n", roomFor(3), mq.WithOverflow(c.policy), mq.WithObserver(func(e mq.Event) {
					if e.Kind == mq.EventDropped {
						dropped.Add(e.Value().(int))
					}
				}))
				other := listen[int](m, "n")
				publish(m, []int{0})
				synctest.Wait()
				assert.Zero(t, elapsed(func() { publish(m, upTo(6)[1:]) }))
				s.open()
				assert.Equal(t, c.kept, s.got())
				assert.Equal(t, c.dropped, dropped.All())
				assert.EqualValues(t, 3, s.Stats().Dropped)
				assert.Equal(t, upTo(6), other.got())
			})
		}
	}
}

func TestDropOldestTakesAWaitingRetryAndFreesItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, retryEvery(time.Hour))
		var calls recorder.List[int]
		m.subscribe("n", failOnce(&calls), roomFor(2), mq.WithOverflow(mq.DropOldest))
		m.count("n", 2, mq.WithKey("k"))
		synctest.Wait()
		m.publish("n", 2, mq.WithKey("k"))
		assert.Zero(t, elapsed(m.settle))
		assert.Equal(t, upTo(3), calls.All())
	})
}

func TestDropOldestNeverEvictsALetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		sub := m.subscribe("n", rejectAll, roomFor(2), mq.WithOverflow(mq.DropOldest))
		m.count("n", 2)
		m.settle()
		m.publish("n", 2)
		assert.Equal(t, upTo(2), numbersIn(m.letters()))
		assert.EqualValues(t, 1, sub.Stats().Dropped)
	})
}

func TestEvictEndsTheSlowSubscriptionAlone(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		slow, other := newTurnstile(m, "n", roomFor(3), mq.WithOverflow(mq.Evict), mq.WithName("slow")), listen[int](m, "n")
		m.count("n", 3)
		assert.False(t, hasEnded(slow.Subscription))
		assert.Zero(t, elapsed(func() { m.count("n", 3) }))

		assert.True(t, hasEnded(slow.Subscription))
		assert.ErrorIs(t, slow.Err(), mq.ErrFull)
		assert.ErrorContains(t, slow.Err(), "slow")
		assert.Equal(t, []int{0}, slow.got())
		assert.Len(t, other.got(), 6)
		assert.EqualValues(t, 4, m.Stats().Dropped)
	})
}

func TestEvictionIsKnownByTheTimeDoneCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, roomFor(1))
		evicted := newTurnstile(m, "n", mq.WithOverflow(mq.Evict))
		// This observer holds the publisher up while the evicted subscription's last call returns.
		listen[int](m, "n", mq.WithOverflow(mq.DropNewest), mq.WithObserver(func(mq.Event) {
			evicted.open()
			<-evicted.Done()
			assert.ErrorIs(t, evicted.Err(), mq.ErrFull)
		})).Pause()
		m.publish("n", 0)
		synctest.Wait()
		m.publish("n", 1)
		assert.ErrorIs(t, evicted.Err(), mq.ErrFull)
	})
}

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

func TestALimitedSubscriptionSettlesItsMessagesAndEnds(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		var calls recorder.List[int]
		sub := m.subscribe("n", func(ctx context.Context, msg mq.Message[int]) error {
			if calls.Add(msg.Value); msg.Attempt == 1 {
				return errBoom
			}
			return ctx.Err()
		}, mq.WithLimit(3), mq.WithName("thrice"), roomFor(3))
		m.publish("n", 0, oneKey)
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(10)[1:], oneKey), "it needs room only for what it takes")
		assert.ErrorIs(t, m.Publish("n", 10, mq.WithMandatory()), mq.ErrNoRoute)
		listen[int](m, "n", mq.WithName("thrice"))

		require.NoError(t, m.Close())
		assert.Equal(t, []int{0, 0, 1, 1, 2, 2}, calls.All())
		assert.True(t, hasEnded(sub))
		assert.NoError(t, sub.Err())
		assert.Zero(t, sub.Stats().Dropped)
	})
}

func TestALimitHoldsForEveryWayOfConsuming(t *testing.T) {
	inBubble(t, "a flood", func(t *testing.T) {
		m := newBus(t)
		limited, all := listen[int](m, "n", mq.WithLimit(100)), listen[int](m, "n")
		for i := range 1000 {
			require.NoError(t, numbers.Publish(t.Context(), m.MQ, i))
		}
		assert.Equal(t, upTo(100), limited.got())
		assert.Equal(t, upTo(1000), all.got())
	})
	inBubble(t, "a puller, however late it comes", func(t *testing.T) {
		m := newBus(t)
		p := pull(m, mq.WithLimit(2))
		m.count("n", 5)
		time.Sleep(time.Hour)
		var got []int
		for d := range p.All(t.Context()) {
			got = append(got, d.Value)
			require.NoError(t, d.Ack())
		}
		assert.Equal(t, upTo(2), got)
	})
	member := func(t *testing.T, m *testBus) {
		require.NoError(t, m.DeclareGroup(t.Context(), "workers", "n"))
		m.count("n", 5, oneKey)
		first := listen[int](m, "n", inWorkers, mq.WithLimit(2))
		<-first.Done()
		assert.NoError(t, first.Err())
		rest := listen[int](m, "n", inWorkers)
		synctest.Wait()
		assert.Equal(t, [][]int{{0, 1}, {2, 3, 4}}, [][]int{first.got(), rest.got()})
	}
	inBubble(t, "a member", func(t *testing.T) { member(t, newBus(t)) })
	onBroker(t, "a member on a driver", func(t *testing.T, b testBroker) { member(t, b.bus()) })
	onBroker(t, "a private queue", func(t *testing.T, b testBroker) {
		m := b.bus()
		l := listen[int](m, "n", privately, mq.WithLimit(2))
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(5)))
		assert.True(t, hasEnded(l.Subscription))
		assert.Equal(t, upTo(2), l.All())
		assert.Empty(t, b.Queues())
	})
}

package bustest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

func TestDeferredMessagesStarveNoOtherKey(t *testing.T) {
	for _, shape := range []string{"handler", "batch", "pull"} {
		inBubble(t, shape, func(t *testing.T) {
			const children, parent, grandparent = 50, -1, -2
			m := newBus(t)
			calls, born := 0, false
			handle := func(msg mq.Message[int]) error {
				calls++
				time.Sleep(5 * ms)
				switch {
				case msg.Value == grandparent && msg.Attempt == 1:
					return errBoom
				case msg.Value >= 0 && !born:
					return mq.Defer(100 * ms)
				}
				born = born || msg.Value == parent
				return nil
			}
			switch shape {
			case "handler":
				m.subscribe("n", handle)
			case "batch":
				listenToBatches(m, func(batch []mq.Message[int]) error { return handle(batch[0]) }, mq.WithBatch(1, plenty, 0))
			default:
				p := pull(m)
				go func() {
					for d := range p.All(context.Background()) {
						if err := handle(d.Message); err != nil {
							assert.NoError(t, d.Nack(err))
						} else {
							assert.NoError(t, d.Ack())
						}
					}
				}()
			}
			for i := range children {
				m.publish("n", i, mq.WithKey(fmt.Sprint(i)))
			}
			m.publish("n", grandparent, oneKey) // a newer retry, and a message behind it, get their turns too
			m.publish("n", parent, oneKey)
			require.NoError(t, m.Wait(within(t, time.Minute)))
			assert.Less(t, calls, 5*children)
		})
	}
}

func TestNewMessagesStarveNoRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, retryEvery(10*ms+ms/2))
		var calls recorder.List[int]
		m.subscribe("n", func(msg mq.Message[int]) error {
			calls.Add(msg.Value)
			if msg.Value == 0 && msg.Attempt == 1 {
				return errBoom
			}
			time.Sleep(ms)
			return nil
		})
		m.count("n", 1000)
		m.settle()
		assert.Equal(t, 0, calls.All()[12])
	})
}

// flood keeps publishing on the topics until the returned function is called.
func flood(m *testBus, topics ...string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var publishers sync.WaitGroup
	for _, topic := range topics {
		publishers.Go(func() {
			for ctx.Err() == nil {
				_ = m.PublishContext(ctx, topic, 0) // the last one is cut short
			}
		})
	}
	time.Sleep(time.Second)
	return func() { cancel(); publishers.Wait() }
}

func TestAPublishThatNeedsManyBusyBacklogsGetsIn(t *testing.T) {
	for _, backlogs := range []int{2, 3, 30} {
		inBubble(t, fmt.Sprint(backlogs), func(t *testing.T) {
			m := newBus(t, roomFor(10))
			var topics []string
			for i := range backlogs {
				topics = append(topics, fmt.Sprint("own.", i))
				m.subscribe(topics[i], func(int) { time.Sleep(10*ms + time.Duration(i)*137*time.Microsecond) }, mq.WithPatterns("all"))
			}
			defer flood(m, topics...)()
			for range 5 {
				assert.Less(t, elapsed(func() { m.publish("all", 1) }), 100*ms)
			}
		})
	}
}

func TestAPublisherThatWaitsForAStuckBacklogHoldsNoRoomInABusyOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, roomFor(1))
		busy := newTurnstile(m, "busy", mq.WithPatterns("all"))
		listen[int](m, "all").Pause()
		m.publish("all", 0)
		stuck := m.publishAside("all", 1)
		busy.open()
		assert.Zero(t, elapsed(func() { m.count("busy", 10) }))
		assert.ErrorIs(t, <-stuck, mq.ErrFull)
	})
}

func TestAPublisherThatGoesBackToAStuckBacklogHoldsNoRoomForLong(t *testing.T) {
	for name, stuckServedBefore := range map[string]bool{"never served": false, "served once": true} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t, roomFor(1))
			stuck, busy := newTurnstile(m, "stuck", mq.WithPatterns("all")), newTurnstile(m, "busy", mq.WithPatterns("all"))
			m.publish("busy", 0)
			if stuckServedBefore {
				m.publish("stuck", 0)
			}
			waiting := m.publishAside("all", 1)
			if stuckServedBefore {
				stuck.step()
			}
			m.publish("stuck", 2)
			busy.open()
			synctest.Wait()
			assert.Less(t, elapsed(func() { m.count("busy", 10) }), 20*ms)
			stuck.open()
			assert.NoError(t, <-waiting)
		})
	}
}

func TestHandlersThatKeepABacklogFullStarveNoOutsidePublisher(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, roomFor(10))
		m.subscribe("first", func(ctx context.Context, n int) error { return m.PublishContext(ctx, "second", n) })
		m.subscribe("second", func(n int) {
			if time.Sleep(ms); n < 0 {
				m.count("second", 15)
			}
		})
		m.publish("second", -1) // a cycle that is over counts no longer
		m.settle()
		defer flood(m, "first")()
		assert.Less(t, elapsed(func() { m.publish("second", 1) }), 20*ms)
	})
}

func TestALongCycleKeepsMovingUnderOutsideLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, roomFor(4), mq.WithMaxAttempts(1))
		for from, to := range map[string]string{"a": "b", "b": "a"} {
			m.subscribe(from, func(ctx context.Context, hops int) error {
				if time.Sleep(ms); hops == 100 {
					return nil
				}
				return m.PublishContext(ctx, to, hops+1)
			})
		}
		flood(m, "a", "b")()
		assert.Empty(t, m.letters())
	})
}

func TestHandlersThatWaitForEachOtherFailAtOnce(t *testing.T) {
	for _, ring := range []int{2, 3} {
		inBubble(t, fmt.Sprint(ring), func(t *testing.T) {
			m := newBus(t, roomFor(4), mq.WithMaxAttempts(1), mq.WithDiscardDeadLetters())
			var failures atomic.Int64
			for i := range ring {
				m.subscribe(fmt.Sprint(i), func(depth int) {
					for n := 0; n < 2 && depth > 0; n++ {
						if err := m.Publish(fmt.Sprint((i+1)%ring), depth-1); err != nil {
							assert.ErrorIs(t, err, mq.ErrFull)
							assert.ErrorContains(t, err, "waiting for room in this handler's backlog")
							failures.Add(1)
						}
					}
				})
			}
			m.publish("0", 12)
			assert.Zero(t, elapsed(m.settle))
			assert.Positive(t, failures.Load())
		})
	}
}

func TestASavedContextIsNotThatOfALaterCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		saved := make(chan context.Context, 2)
		m.subscribe("n", func(ctx context.Context, n int) { saved <- ctx; time.Sleep(time.Duration(n) * time.Second) })
		m.count("n", 2)
		synctest.Wait()
		assert.Equal(t, time.Second, elapsed(func() { assert.NoError(t, m.Wait(<-saved)) }))
	})
}

func TestASavedContextIsNoLongerAHandlers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, roomFor(1), mq.WithPublishTimeout(time.Second))
		saved, gate := make(chan context.Context, 3), make(chan struct{})
		m.subscribe("n", func(ctx context.Context, n int) {
			if saved <- ctx; n == 2 {
				<-gate
			}
		})
		require.NoError(t, numbers.Publish(t.Context(), m.MQ, 0))
		m.settle()
		first := <-saved
		require.NoError(t, m.Wait(first))

		m.publish("n", 1)
		m.publish("n", 2)
		second, running := <-saved, <-saved
		for _, ctx := range []context.Context{first, second} {
			assert.Equal(t, time.Second, elapsed(func() { assert.ErrorIs(t, m.PublishContext(ctx, "n", 3), mq.ErrFull) }))
		}
		assert.ErrorContains(t, m.Wait(running), "from a handler")

		time.AfterFunc(time.Second, func() { close(gate) })
		assert.Equal(t, time.Second, elapsed(func() { assert.NoError(t, m.Shutdown(context.WithoutCancel(second))) }))
	})
}

package bustest

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

// fill publishes until a backlog is full, and returns how many it took.
func fill(t *testing.T, publish func() error) (n int) {
	for ; n < 1<<20; n++ {
		if err := publish(); err != nil {
			assert.ErrorIs(t, err, mq.ErrFull)
			break
		}
	}
	return n
}

func TestWhatABacklogHolds(t *testing.T) {
	for name, c := range map[string]struct {
		opts  []mq.SubscribeOption
		value any
		want  int
	}{
		"65,536 messages by default": {nil, 1, 65_536},
		"256 MiB by default":         {nil, string(make([]byte, 1<<20-100)), 256},
		"messages":                   {[]mq.SubscribeOption{roomFor(300)}, 1, 300},
		"bytes":                      {[]mq.SubscribeOption{mq.WithCapacity(plenty, 10_500)}, make([]byte, 1000), 10},
		"nested bytes":               {[]mq.SubscribeOption{mq.WithCapacity(plenty, 10_900)}, &[][]byte{make([]byte, 1000)}, 10},
		"any one message":            {[]mq.SubscribeOption{mq.WithCapacity(plenty, 10)}, make([]byte, 1000), 1},
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t, mq.WithPublishTimeout(0))
			sub := m.subscribe("a", func(any) {}, c.opts...)
			sub.Pause()
			assert.Equal(t, c.want, fill(t, func() error { return m.Publish("a", c.value) }))
			sub.Resume()
			m.settle()
			assert.Zero(t, sub.Stats().Bytes)
			m.publish("a", c.value)
		})
	}
}

func TestRunningAndRetryingMessagesTakeRoomButDelayedOnesDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithPublishTimeout(0))
		m.subscribe("n", func(ctx context.Context, n int) error {
			if n == 1 {
				<-ctx.Done()
			}
			return mq.Defer(time.Hour)
		}, roomFor(4))
		m.count("n", 2)
		m.publish("n", 2, mq.WithDelay(time.Hour))
		synctest.Wait()
		assert.Equal(t, 2, fill(t, func() error { return m.Publish("n", 3) }))
	})
}

func TestHowLongAPublisherWaits(t *testing.T) {
	for name, c := range map[string]struct {
		opts        []mq.Option
		limit, want time.Duration
		cause       string
	}{
		"by default":         {nil, time.Hour, 30 * time.Second, "timeout"},
		"WithPublishTimeout": {[]mq.Option{mq.WithPublishTimeout(time.Minute)}, time.Hour, time.Minute, "timeout"},
		"not at all":         {[]mq.Option{mq.WithPublishTimeout(0)}, time.Hour, 0, "timeout"},
		"for its context":    {nil, time.Second, time.Second, context.DeadlineExceeded.Error()},
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t, c.opts...)
			s := newTurnstile(m, "n", roomFor(1), mq.WithName("mailer"))
			m.publish("n", 0)
			var err error
			assert.Equal(t, c.want, elapsed(func() { err = numbers.Publish(within(t, c.limit), m.MQ, 1) }))
			assert.ErrorIs(t, err, mq.ErrFull)
			assert.ErrorContains(t, err, "mailer")
			assert.ErrorContains(t, err, c.cause)
			s.open()
			assert.Equal(t, []int{0}, s.got())
		})
	}
}

func TestAMessageIsAcceptedByAllOrNone(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		before, full, after := listen[int](m, "n"), newTurnstile(m, "n", roomFor(1)), listen[int](m, "n")
		dropping := newTurnstile(m, "n", roomFor(1), mq.WithOverflow(mq.Evict))
		m.publish("n", 0)
		assert.ErrorIs(t, m.Publish("n", 1), mq.ErrFull)
		assert.NoError(t, dropping.Err(), "a refused message evicts nobody")

		dropping.open()
		waiting := m.publishAside("n", 2)
		assert.Equal(t, []int{0}, before.All())
		full.open()
		require.NoError(t, <-waiting)
		for _, got := range [][]int{before.got(), full.got(), after.got()} {
			assert.Equal(t, []int{0, 2}, got)
		}
	})
}

func TestAWaitingPublisherHoldsNoRoomElsewhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, roomFor(1))
		before := newTurnstile(m, "both", mq.WithPatterns("free"))
		full := newTurnstile(m, "both", mq.WithPatterns("full"))
		after := newTurnstile(m, "both", mq.WithPatterns("free"))
		m.publish("full", 0)
		waiting := m.publishAside("both", 2)
		assert.Zero(t, elapsed(func() { m.publish("free", 1) }))

		full.open()
		before.step()
		assert.Empty(t, waiting)
		after.open()
		require.NoError(t, <-waiting)
		before.open()
		assert.Equal(t, []int{1, 2}, after.got())
	})
}

func TestWaitingPublishersAreServedInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		s := newTurnstile(m, "n", roomFor(1))
		m.publish("n", 0)
		ctx, giveUp := context.WithCancel(t.Context())
		impatient := aside(func() error { return m.PublishContext(ctx, "n", -1) })
		var waiting []<-chan error
		for i := 1; i < 20; i++ {
			waiting = append(waiting, m.publishAside("n", i))
		}
		giveUp()
		assert.ErrorIs(t, <-impatient, context.Canceled)
		for _, result := range waiting {
			assert.Empty(t, result)
			s.step()
			assert.NoError(t, <-result)
		}
		assert.Equal(t, upTo(20), s.started())
	})
}

func TestSmallMessagesDoNotStarveALargeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		m.subscribe("a", func([]byte) { time.Sleep(time.Second) }, mq.WithCapacity(plenty, 5000))
		var small sync.WaitGroup
		small.Go(func() {
			for range 50 {
				assert.NoError(t, m.Publish("a", make([]byte, 1000)))
			}
		})
		synctest.Wait()
		assert.LessOrEqual(t, elapsed(func() { m.publish("a", make([]byte, 4000)) }), 5*time.Second)
		small.Wait()
	})
}

func TestRoomThatComesFreeIsUsedAtOnce(t *testing.T) {
	for range 20 { // how the worker and the publishers interleave is up to the scheduler
		synctest.Test(t, func(t *testing.T) {
			const capacity, quick = 100, 50
			m := newBus(t)
			sub := m.subscribe("n", func(ctx context.Context, n int) {
				if n == quick {
					<-ctx.Done()
				}
			}, roomFor(capacity))
			sub.Pause()
			require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(capacity)))
			var waiting []<-chan error
			for range quick {
				waiting = append(waiting, m.publishAside("n", -1))
			}
			sub.Resume()
			require.Zero(t, elapsed(func() {
				for _, result := range waiting {
					assert.NoError(t, <-result)
				}
			}))
		})
	}
}

// waysToPublish are those by which the bus must know a handler's publish.
var waysToPublish = map[string]func(ctx context.Context, m *testBus, topic string, n int) error{
	"with its context": func(ctx context.Context, m *testBus, topic string, n int) error {
		return m.PublishContext(ctx, topic, n)
	},
	"without a context": func(_ context.Context, m *testBus, topic string, n int) error { return m.Publish(topic, n) },
	"with another context": func(_ context.Context, m *testBus, topic string, n int) error {
		return mq.Topic[int](topic).PublishBatch(context.Background(), m.MQ, []int{n})
	},
	"from a goroutine": func(ctx context.Context, m *testBus, topic string, n int) error {
		return onAGoroutine(context.WithoutCancel(ctx), func(ctx context.Context) error { return mq.Topic[int](topic).Publish(ctx, m.MQ, n) })
	},
}

func TestAHandlerMayFillABacklogTwice(t *testing.T) {
	for name, publish := range waysToPublish {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t, roomFor(5))
			newTurnstile(m, "other")
			var own, other int
			var ownWait, otherWait time.Duration
			m.subscribe("own", func(ctx context.Context, n int) {
				if n == 0 {
					ownWait = elapsed(func() { own = fill(t, func() error { return publish(ctx, m, "own", 1) }) })
					otherWait = elapsed(func() { other = fill(t, func() error { return publish(ctx, m, "other", 1) }) })
				}
			})
			m.publish("own", 0)
			time.Sleep(time.Minute)
			synctest.Wait()
			assert.Equal(t, 9, own, "beside the message being handled")
			assert.Zero(t, ownWait)
			assert.Equal(t, 10, other)
			assert.Equal(t, 30*time.Second, otherWait)
		})
	}
}

func TestAHandlerOfAnotherBusIsAnOutsidePublisher(t *testing.T) {
	for name, publish := range waysToPublish {
		inBubble(t, name, func(t *testing.T) {
			m, other := newBus(t, roomFor(5)), newBus(t)
			s := newTurnstile(m, "n")
			other.subscribe("go", func(ctx context.Context, _ int) { fill(t, func() error { return publish(ctx, m, "n", 1) }) })
			other.publish("go", 0)
			other.settle()
			assert.Equal(t, 5, s.Stats().Backlog)
		})
	}
}

func TestCyclesKeepMovingUnderOutsideLoad(t *testing.T) {
	for shape, next := range map[string]map[string]string{
		"to itself":     {"a": "a"},
		"to each other": {"a": "b", "b": "a"},
	} {
		for name, publish := range waysToPublish {
			inBubble(t, shape+" "+name, func(t *testing.T) {
				const publishers, each, hops = 4, 25, 3
				m := newBus(t, roomFor(4), mq.WithMaxAttempts(1))
				var arrived atomic.Int32
				var outside sync.WaitGroup
				for from, to := range next {
					m.subscribe(from, func(ctx context.Context, left int) error {
						time.Sleep(ms)
						if left > 0 {
							return publish(ctx, m, to, left-1)
						}
						arrived.Add(1)
						return nil
					})
				}
				for topic := range next {
					for range publishers {
						outside.Go(func() {
							for range each {
								assert.NoError(t, m.Publish(topic, hops))
							}
						})
					}
				}
				assert.Less(t, elapsed(outside.Wait), 30*time.Second)
				assert.Empty(t, m.letters())
				assert.EqualValues(t, len(next)*publishers*each, arrived.Load())
			})
		}
	}
}

package bustest

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

func pull(m *testBus, opts ...mq.SubscribeOption) *mq.Puller[int] {
	m.t.Helper()
	p, err := numbers.Pull(m.MQ, opts...)
	require.NoError(m.t, err)
	return p
}

func receive[T any](t *testing.T, p *mq.Puller[T], limit int) []*mq.Delivery[T] {
	t.Helper()
	deliveries, err := p.Receive(within(t, 24*time.Hour), limit)
	require.NoError(t, err)
	return deliveries
}

func numbersOf(deliveries []*mq.Delivery[int]) []int {
	return pluck(deliveries, func(d *mq.Delivery[int]) int { return d.Value })
}

func TestReceiveLongPolls(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		p := pull(m)
		assert.ErrorIs(t, errorOf(p.Receive(within(t, time.Second), 1)), context.DeadlineExceeded)
		assert.ErrorContains(t, errorOf(p.Receive(t.Context(), 0)), "limit")

		time.AfterFunc(time.Second, func() { assert.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(5))) })
		assert.Equal(t, time.Second, elapsed(func() { assert.Equal(t, upTo(3), numbersOf(receive(t, p, 3))) }))
		assert.Zero(t, elapsed(func() { assert.Equal(t, []int{3, 4}, numbersOf(receive(t, p, 3))) }))
	})
}

func TestReceiveGivesOneMessagePerKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		p := pull(m)
		preload(m, p.Subscription, "a", "a", "b", "", "", "b", "a")
		first := receive(t, p, 10)
		require.Equal(t, []int{0, 2, 3, 4}, numbersOf(first))
		assert.Error(t, errorOf(p.Receive(within(t, time.Second), 10)))

		require.NoError(t, first[1].Ack())
		require.NoError(t, first[0].Ack())
		assert.Equal(t, []int{1, 5}, numbersOf(receive(t, p, 10)))
	})
}

func TestNackHasAHandlersOutcomes(t *testing.T) {
	for name, c := range map[string]struct {
		err            error
		after          time.Duration
		value, attempt int
	}{
		"error":      {errBoom, time.Second, 0, 2},
		"nil":        {nil, time.Second, 0, 2},
		"RetryAfter": {mq.RetryAfter(time.Hour, errBoom), time.Hour, 0, 2},
		"Defer":      {mq.Defer(time.Hour), time.Hour, 0, 1},
		"Reject":     {mq.Reject(errBoom), 0, 1, 1},
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t, retryEvery(time.Second))
			p := pull(m)
			m.count("n", 2, mq.WithKey("k"))
			require.NoError(t, receive(t, p, 1)[0].Nack(c.err))
			var next *mq.Delivery[int]
			assert.Equal(t, c.after, elapsed(func() { next = receive(t, p, 1)[0] }))
			assert.Equal(t, c.value, next.Value)
			assert.Equal(t, c.attempt, next.Attempt)
			assert.Equal(t, c.value, p.Stats().DeadLetters)
		})
	}
}

func TestALostLeaseUsesAnAttempt(t *testing.T) {
	for lease, opts := range map[time.Duration][]mq.SubscribeOption{30 * time.Second: nil, time.Hour: {mq.WithLease(time.Hour)}} {
		synctest.Test(t, func(t *testing.T) {
			m := newBus(t, mq.WithMaxAttempts(2))
			p := pull(m, opts...)
			m.count("n", 2)
			first := receive(t, p, 2)
			require.NoError(t, first[0].Ack())

			var again []*mq.Delivery[int]
			assert.Equal(t, lease, elapsed(func() { again = receive(t, p, 2) }))
			require.Equal(t, []int{1}, numbersOf(again))
			assert.Equal(t, 2, again[0].Attempt)
			for _, d := range first {
				for _, err := range []error{d.Ack(), d.Nack(errBoom), d.Extend(time.Hour)} {
					assert.ErrorIs(t, err, mq.ErrLeaseLost)
				}
			}

			assert.Equal(t, lease, elapsed(m.settle))
			assert.ErrorIs(t, m.onlyLetter().Err, mq.ErrLeaseLost)
		})
	}
}

func TestExtendMovesTheEndOfOneLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithLease(time.Minute))
		p := pull(m)
		m.count("n", 3)
		start, held := time.Now(), receive(t, p, 3)
		time.Sleep(10 * time.Second)
		require.NoError(t, held[0].Extend(time.Hour))
		require.NoError(t, held[2].Extend(time.Second))
		assert.ErrorContains(t, held[1].Extend(0), "Extend")

		for _, want := range []struct {
			value int
			at    time.Duration
		}{{2, 11 * time.Second}, {1, time.Minute}, {0, time.Hour + 10*time.Second}} {
			again := receive(t, p, 3)
			assert.Equal(t, []int{want.value}, numbersOf(again))
			assert.Equal(t, want.at, time.Since(start))
			require.NoError(t, again[0].Ack())
		}
	})
}

func TestARedeliveryStartsFromTheValueAsPublished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		p, err := baskets.Pull(m.MQ)
		require.NoError(t, err)
		require.NoError(t, baskets.Publish(t.Context(), m.MQ, fullBasket()))
		m.publish("basket", map[string]int{"Items": 1})
		receive(t, p, 2)[0].Value.spoil()
		d := receive(t, p, 2)[0]
		assert.Equal(t, fullBasket(), d.Value)
		require.NoError(t, d.Ack())
		assert.Equal(t, mq.ReasonUnconvertible, m.onlyLetter().Reason)
	})
}

func TestAllHoldsNothingBackWhenTheLoopIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		p := pull(m)
		m.count("n", 5)
		for d := range p.All(t.Context()) {
			require.NoError(t, d.Ack())
			if d.Value == 1 {
				break
			}
		}
		assert.Equal(t, []int{2, 3, 4}, numbersOf(receive(t, p, 9)))
	})
}

func TestWhatEndsAWaitingReceiver(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*testBus, *mq.Puller[int]) error
		opts []mq.SubscribeOption
	}{
		"Close":       {func(m *testBus, _ *mq.Puller[int]) error { return m.Close() }, nil},
		"Unsubscribe": {func(_ *testBus, p *mq.Puller[int]) error { return p.Unsubscribe() }, nil},
		"leaving":     {func(_ *testBus, p *mq.Puller[int]) error { return p.Unsubscribe() }, []mq.SubscribeOption{inGroup}},
		"DeleteGroup": {func(m *testBus, _ *mq.Puller[int]) error { return m.DeleteGroup(m.t.Context(), "g") }, []mq.SubscribeOption{inGroup}},
		"Evict": {
			func(m *testBus, _ *mq.Puller[int]) error { return numbers.PublishBatch(m.t.Context(), m.MQ, upTo(2)) },
			[]mq.SubscribeOption{roomFor(1), mq.WithOverflow(mq.Evict)},
		},
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t)
			p := pull(m, c.opts...)
			var receivers sync.WaitGroup
			for range 3 {
				receivers.Go(func() { assert.Error(t, errorOf(p.Receive(within(t, time.Hour), 1))) })
			}
			receivers.Go(func() {
				for d := range p.All(within(t, time.Hour)) {
					t.Errorf("got %d", d.Value)
				}
			})
			synctest.Wait()
			require.NoError(t, c.end(m, p))
			assert.Zero(t, elapsed(receivers.Wait))
			assert.True(t, hasEnded(p.Subscription))
		})
	}
}

func TestReceiversShareAPullerUntilItIsDrained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		p := pull(m)
		var got recorder.List[int]
		var receivers sync.WaitGroup
		for range 4 {
			receivers.Go(func() {
				for d := range p.All(t.Context()) {
					time.Sleep(time.Second)
					got.Add(d.Value)
					assert.NoError(t, d.Ack())
				}
			})
		}
		synctest.Wait()
		m.count("n", 40)
		require.NoError(t, p.Unsubscribe())
		assert.Equal(t, 10*time.Second, elapsed(receivers.Wait))
		assert.ElementsMatch(t, upTo(40), got.All())
	})
}

func TestAPausedPullerGivesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		p := pull(m)
		p.Pause()
		m.publish("n", 0)
		time.AfterFunc(time.Minute, p.Resume)
		assert.Equal(t, time.Minute, elapsed(func() { receive(t, p, 1) }))
	})
}

func TestAMessageThatWasHandedBackCannotBeSettled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		p := pull(m)
		m.count("n", 3)
		held := receive(t, p, 3)
		require.NoError(t, held[1].Ack())
		assert.Equal(t, []int{0, 2}, numbersIn(m.leftovers()))
		assert.ErrorIs(t, held[0].Ack(), mq.ErrLeaseLost)
		assert.ErrorIs(t, held[2].Extend(time.Hour), mq.ErrLeaseLost)
		assert.Same(t, mq.ErrMQClosed, errorOf(p.Receive(t.Context(), 1)))
	})
}

func TestAMessageDroppedAsItsLeaseEndsIsNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		var kinds recorder.List[mq.EventKind]
		p, err := numbers.Pull(m.MQ, mq.WithGroup("g"), mq.WithLease(time.Second), mq.WithObserver(func(e mq.Event) {
			if e.Value() == 1 {
				kinds.Add(e.Kind)
			} else if e.Kind == mq.EventRetried {
				time.Sleep(time.Second)
			}
		}))
		require.NoError(t, err)
		m.count("n", 2)
		_, err = p.Receive(t.Context(), 2)
		require.NoError(t, err)
		time.Sleep(1500 * ms)
		require.NoError(t, m.DeleteGroup(t.Context(), "g"))
		time.Sleep(time.Minute)
		assert.Equal(t, []mq.EventKind{mq.EventStarted, mq.EventDropped}, kinds.All())
	})
}

func TestGoexitInReceiveLeavesTheLeasesRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		p, err := numbers.Pull(m.MQ, mq.WithGroup("g"), mq.WithLease(time.Second), mq.WithObserver(func(e mq.Event) {
			if e.Kind == mq.EventDeadLettered {
				runtime.Goexit()
			}
		}))
		require.NoError(t, err)
		m.publish("n", userCreated{})
		m.publish("n", 1)
		go func() { _, _ = p.Receive(t.Context(), 2) }()
		time.Sleep(time.Hour)
		_, err = p.Receive(within(t, time.Hour), 1)
		assert.NoError(t, err, "%+v", p.Stats())
	})
}

func TestAnUnsubscribedPuller(t *testing.T) {
	abandoned := func(t *testing.T, opts ...mq.SubscribeOption) (*testBus, *mq.Puller[int]) {
		m := newBus(t, mq.WithLease(time.Minute))
		p := pull(m, opts...)
		m.count("n", 3)
		require.NoError(t, p.Unsubscribe())
		return m, p
	}
	inBubble(t, "holds up neither Wait nor Close", func(t *testing.T) {
		m, _ := abandoned(t)
		assert.Zero(t, elapsed(func() {
			m.settle()
			assert.Equal(t, upTo(3), numbersIn(m.leftovers()))
		}))
	})
	inBubble(t, "ends a lease after it was last used", func(t *testing.T) {
		m, p := abandoned(t)
		time.Sleep(50 * time.Second)
		deliveries, err := p.Receive(t.Context(), 1)
		require.NoError(t, err)
		time.Sleep(50 * time.Second)
		require.NoError(t, deliveries[0].Ack())
		assert.Equal(t, time.Minute, elapsed(func() { <-p.Done() }))
		synctest.Wait()
		assert.EqualValues(t, 2, m.Stats().Dropped)
		assert.Empty(t, m.Stats().Subscriptions)
		assert.Len(t, m.logged("messages=2"), 1)
		assert.NoError(t, m.Close())
	})
	inBubble(t, "leaves a group's backlog", func(t *testing.T) {
		m, _ := abandoned(t, inWorkers)
		time.Sleep(time.Hour)
		assert.Equal(t, upTo(3), listen[int](m, "n", inWorkers).got())
	})
	onBroker(t, "ends on a driver, with more than it reads ahead", func(t *testing.T, b testBroker) {
		m := b.bus()
		p := pull(m, privately)
		m.count("n", 3000)
		require.NoError(t, p.Unsubscribe())
		recuperate()
		assert.True(t, hasEnded(p.Subscription))
		assert.Empty(t, b.Queues())
	})
}

func TestEveryIdlePullerOfAGroupCanBeWoken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		var got recorder.List[int]
		for i := range 20 {
			p, patience := pull(m, inWorkers), time.Hour
			if i%2 == 0 {
				patience = ms // it gives up, and must not be chosen
			}
			for range 2 {
				go func() {
					if deliveries, err := p.Receive(within(t, patience), 1); err == nil {
						got.Add(deliveries[0].Value)
					}
				}()
			}
		}
		time.Sleep(time.Second)
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(20)))
		synctest.Wait()
		assert.ElementsMatch(t, upTo(20), got.All())
	})
}

func TestALargeReceiveIsSettledLikeASmallOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const bodies mq.Topic[[]byte] = "bodies"
		m := newBus(t)
		p, err := bodies.Pull(m.MQ)
		require.NoError(t, err)
		for i := range 40 {
			require.NoError(t, bodies.Publish(t.Context(), m.MQ, append(make([]byte, 100<<10), byte(i))))
		}
		receive := func() (marks []int, all []*mq.Delivery[[]byte]) {
			all, err := p.Receive(t.Context(), 100)
			require.NoError(t, err)
			return pluck(all, func(d *mq.Delivery[[]byte]) int { return int(d.Value[len(d.Value)-1]) }), all
		}
		marks, deliveries := receive()
		require.Equal(t, upTo(40), marks)
		for _, d := range deliveries[1:] {
			require.NoError(t, d.Ack())
		}
		assert.Equal(t, 1, p.Stats().InFlight)
		marks, _ = receive()
		assert.Equal(t, []int{0}, marks, "after its lease")
		assert.Len(t, m.leftovers(), 1)
	})
}

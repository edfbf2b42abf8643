package bustest

import (
	"context"
	"maps"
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

func TestCloseDeliversTheWholeBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		s := newTurnstile(m, "n")
		m.count("n", 10_000)
		closing := aside(m.Close)
		s.open()
		require.NoError(t, <-closing)
		assert.Equal(t, upTo(10_000), s.All())
		time.Sleep(time.Hour)
		assert.Len(t, s.All(), 10_000)
	})
}

func TestCloseWaitsForRetriesDelaysAndLeavers(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		var calls recorder.List[int]
		sub := m.subscribe("n", failOnce(&calls), retryEvery(10*time.Second))
		m.publish("n", 0, mq.WithDelay(10*time.Second))
		require.NoError(t, sub.Unsubscribe())
		assert.Equal(t, 20*time.Second, elapsed(func() { assert.NoError(t, m.Close()) }))
		assert.Equal(t, []int{0, 0}, calls.All())
	})
}

func TestAFollowUpDuringCloseIsHandled(t *testing.T) {
	for name, publish := range waysToPublish {
		t.Run(name, func(t *testing.T) {
			onEachBus(t, func(t *testing.T, m *testBus) {
				var calls recorder.List[int]
				m.subscribe("n", func(ctx context.Context, n int) {
					time.Sleep(time.Second)
					calls.Add(n)
					if n < 3 {
						assert.NoError(t, publish(ctx, m, "n", n+1))
					}
				})
				m.publish("n", 0)
				require.NoError(t, m.Close())
				assert.Equal(t, upTo(4), calls.All())
			})
		})
	}
}

func TestAClosingBusRefusesOutsiders(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		s := newTurnstile(m, "n", roomFor(1))
		m.publish("n", 0)
		waiting := m.publishAside("n", 1)
		closing := aside(m.Close)
		assert.Zero(t, elapsed(func() { assert.Same(t, mq.ErrMQClosed, <-waiting) }))

		refused := func() {
			for i, err := range []error{
				m.Publish("n", 1),
				m.Publish("unrouted", 1),
				numbers.Publish(t.Context(), m.MQ, 1),
				numbers.PublishBatch(t.Context(), m.MQ, upTo(1)),
				errorOf(m.Subscribe("n", func(int) {})),
				errorOf(numbers.Pull(m.MQ)),
				m.DeclareGroup(t.Context(), "g", "n"),
				m.DeleteGroup(t.Context(), "g"),
				m.Redrive(t.Context(), &mq.DeadLetter{}),
			} {
				assert.Same(t, mq.ErrMQClosed, err, "call %d", i)
			}
		}
		refused()
		s.open()
		require.NoError(t, <-closing)
		refused()
		assert.Equal(t, []int{0}, s.got())
	})
}

func TestShutdownHandsBackWhatItHadNoTimeFor(t *testing.T) {
	for name, c := range map[string]struct {
		stop func(*testBus) error
		took time.Duration
	}{
		"Close":          {(*testBus).Close, 30 * time.Second},
		"a deadline":     {func(m *testBus) error { return m.Shutdown(within(m.t, time.Second)) }, time.Second},
		"no time at all": {func(m *testBus) error { return m.Shutdown(within(m.t, 0)) }, 0},
		"a cancellation": {func(m *testBus) error {
			ctx, cancel := context.WithCancel(context.Background())
			time.AfterFunc(time.Hour, cancel)
			return m.Shutdown(ctx)
		}, time.Hour},
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t)
			s := newTurnstile(m, "n", mq.WithName("mailer"), mq.WithConcurrency(2), mq.WithMaxAttempts(1))
			m.count("n", 5, mq.WithKey("k"))
			s.step()

			var err error
			assert.Equal(t, c.took, elapsed(func() { err = c.stop(m) }))
			left := undelivered(t, err)
			assert.Equal(t, []int{1, 2, 3, 4}, numbersIn(left), "with the running call")
			assert.Equal(t, "mailer", left[0].Subscription)
			assert.Equal(t, mq.ReasonShutdown, left[0].Reason)
			assert.ErrorContains(t, err, "4")
			assert.Len(t, m.logged("undelivered"), 1)

			assert.True(t, hasEnded(s.Subscription), "its context was cancelled")
			assert.Equal(t, upTo(2), s.got())
			assert.Empty(t, m.letters())
			assert.Same(t, err, m.Close())
		})
	}
}

func TestShutdownDoesNotWaitForAHandlerThatIgnoresItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		calls := 0
		sub := m.subscribe("n", func(ctx context.Context, _ int) {
			calls++
			time.Sleep(time.Hour)
			assert.Same(t, mq.ErrMQClosed, m.PublishContext(ctx, "n", 9))
		})
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(3)))
		assert.Equal(t, 30*time.Second, elapsed(func() { assert.Equal(t, upTo(3), numbersIn(m.leftovers())) }))
		assert.False(t, hasEnded(sub))
		<-sub.Done()
		assert.Equal(t, 1, calls)
	})
}

func TestWhatComesBackAtOnce(t *testing.T) {
	key := mq.WithKey("k")
	for name, prepare := range map[string]func(*testBus){
		"paused": func(m *testBus) { listen[int](m, "n").Pause(); m.count("n", 3) },
		"pull":   func(m *testBus) { p := pull(m); m.count("n", 3); receive(m.t, p, 1) },
		"memberless": func(m *testBus) {
			require.NoError(m.t, m.DeclareGroup(m.t.Context(), "g", "n"))
			m.count("n", 3)
		},
		"a long delay": func(m *testBus) { listen[int](m, "n"); m.count("n", 3, mq.WithDelay(31*time.Second)) },
		"a long retry, with its key": func(m *testBus) {
			m.subscribe("n", failOnce(new(recorder.List[int])), retryEvery(time.Minute))
			m.count("n", 3, key)
			m.publish("n", 9, mq.WithKey("other"))
		},
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t)
			prepare(m)
			assert.Zero(t, elapsed(func() { assert.Equal(t, upTo(3), numbersIn(m.leftovers())) }))
		})
	}
}

func TestLeftoversCarryOverToTheNextBus(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		m.subscribe("n", func(int) error { return errBoom }, mq.WithName("mailer"), retryEvery(time.Hour))
		m.count("n", 50, mq.WithKey("k"))
		saved := throughJSON(t, m.leftovers())
		assert.EqualError(t, saved[0].Err, "boom")

		next := newBus(t)
		l := listen[int](next, "n", mq.WithName("mailer"), roomFor(4), mq.WithConcurrency(4))
		require.NoError(t, next.Redrive(t.Context(), saved...))
		assert.Equal(t, upTo(50), l.got())
	})
}

func TestTheShortestOfSeveralShutdownsEndsAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		newTurnstile(m, "n")
		m.publish("n", 0)
		patient, waiting := aside(func() error { return m.Shutdown(t.Context()) }), aside(func() error { return m.Wait(t.Context()) })
		err := m.Shutdown(within(t, time.Second))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Zero(t, elapsed(func() {
			assert.Same(t, err, <-patient)
			assert.NoError(t, <-waiting)
		}))
	})
}

// waysToStop are calls that wait for the bus's handlers, given the calling handler's context.
var waysToStop = map[string]func(context.Context, *testBus) error{
	"Close":                     func(_ context.Context, m *testBus) error { return m.Close() },
	"Shutdown with its context": func(ctx context.Context, m *testBus) error { return m.Shutdown(ctx) },
	"Shutdown with another":     func(_ context.Context, m *testBus) error { return m.Shutdown(context.Background()) },
	"Shutdown from a goroutine": func(ctx context.Context, m *testBus) error { return onAGoroutine(ctx, m.Shutdown) },
}

func TestAHandlerBeginsAShutdownWithoutWaiting(t *testing.T) {
	for name, stop := range waysToStop {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t)
			var calls recorder.List[int]
			sub := m.subscribe("n", func(ctx context.Context, n int) {
				assert.Zero(t, elapsed(func() { assert.NoError(t, stop(ctx, m)) }))
				time.Sleep(time.Second)
				calls.Add(n)
			})
			require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(3)))
			synctest.Wait()
			assert.Same(t, mq.ErrMQClosed, m.Publish("n", 9))
			assert.Equal(t, 3*time.Second, elapsed(func() { <-sub.Done() }), "it ends with no further Close")
			assert.Equal(t, upTo(3), calls.All())
			assert.NoError(t, m.Close())
		})
	}
}

func TestAShutdownBegunByAHandlerKeepsItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		sub := m.subscribe("n", func(ctx context.Context, _ int) {
			assert.NoError(t, m.Close())
			<-ctx.Done()
		})
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(3)))
		assert.Equal(t, 30*time.Second, elapsed(func() { <-sub.Done() }))
		assert.Equal(t, upTo(3), numbersIn(m.leftovers()))
	})
}

func TestDuringCloseAHandlerDoesNotWaitForRoomThatNobodyWillMake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, roomFor(1))
		listen[int](m, "paused").Pause()
		m.subscribe("n", func(int) { fill(t, func() error { return m.Publish("paused", 7) }) })
		m.publish("n", 0)
		synctest.Wait()
		assert.Zero(t, elapsed(func() { assert.Equal(t, []int{7, 7}, numbersIn(m.leftovers())) }))
	})
}

func TestAHandlerOfAnotherBusWaitsLikeAnyOutsider(t *testing.T) {
	calls := map[string]func(context.Context, *testBus) error{
		"Wait with its context": func(ctx context.Context, m *testBus) error { return m.Wait(ctx) },
		"Wait with another":     func(_ context.Context, m *testBus) error { return m.Wait(context.Background()) },
	}
	maps.Copy(calls, waysToStop)
	for name, call := range calls {
		inBubble(t, name, func(t *testing.T) {
			m, other := newBus(t), newBus(t)
			m.subscribe("n", func(int) { time.Sleep(time.Second) })
			other.subscribe("go", func(ctx context.Context, _ int) { assert.NoError(t, call(ctx, m)) })
			m.count("n", 3)
			other.publish("go", 0)
			assert.Equal(t, 3*time.Second, elapsed(other.settle))
		})
	}
}

func TestWaitFailsInAHandler(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		var results recorder.List[error]
		wait := func(ctx context.Context) {
			results.Add(m.Wait(ctx))
			results.Add(m.Wait(context.Background()))
			results.Add(onAGoroutine(ctx, m.Wait))
		}
		m.subscribe("n", func(ctx context.Context, _ int) { wait(ctx) }, mq.WithTimeout(time.Hour))
		_, err := numbers.SubscribeBatch(m.MQ, func(ctx context.Context, _ []mq.Message[int]) error { wait(ctx); return nil })
		require.NoError(t, err)
		m.publish("n", 0)
		assert.Zero(t, elapsed(m.settle))
		require.Len(t, results.All(), 6)
		for _, err := range results.All() {
			assert.ErrorContains(t, err, "handler")
		}
	})
}

func TestAnObserverMayCloseTheBus(t *testing.T) {
	for _, kind := range []mq.EventKind{mq.EventPublished, mq.EventStarted, mq.EventDeadLettered} {
		inBubble(t, string(kind), func(t *testing.T) {
			var m *testBus
			m = newBus(t, mq.WithObserver(func(e mq.Event) {
				if e.Kind == kind {
					assert.NoError(t, m.Close())
				}
			}))
			sub := m.subscribe("n", rejectAll)
			assert.Zero(t, elapsed(func() { m.publish("n", 0); <-sub.Done() }))
			assert.Len(t, m.letters(), 1)
		})
	}
}

// On real threads: a publish that races with Close is either refused or delivered.
func TestCloseLosesNoRacingPublish(t *testing.T) {
	for round := range 100 {
		m := newBus(t, roomFor(300))
		var accepted, handled atomic.Int64
		underWay := make(chan struct{})
		m.subscribe("n", func(int) {
			if handled.Add(1) == int64(round+1) {
				close(underWay)
			}
		})
		var publishers sync.WaitGroup
		for range 3 {
			publishers.Go(func() {
				for numbers.Publish(t.Context(), m.MQ, 1) == nil {
					accepted.Add(1)
				}
			})
		}
		<-underWay
		require.NoError(t, m.Close())
		atClose := handled.Load()
		publishers.Wait()
		require.Equal(t, accepted.Load(), atClose)
	}
}

func TestAHandlerMaySubscribeDuringAShutdown(t *testing.T) {
	ask := func(t *testing.T, m *testBus) {
		m.subscribe("questions", func(n int) error { return m.Publish("n", n+1) }, privately)
		var answers recorder.List[int]
		m.subscribe("orders", func(ctx context.Context, n int) error {
			time.Sleep(time.Second)
			heard, err := m.Subscribe("n", answers.Add, privately)
			if err != nil {
				return err
			}
			defer heard.Unsubscribe() //nolint:errcheck // it is the first call
			replies, err := numbers.Pull(m.MQ, privately, mq.WithLimit(1))
			if err == nil {
				err = m.PublishContext(ctx, "questions", n)
			}
			if err != nil {
				return err
			}
			for d := range replies.All(ctx) {
				answers.Add(d.Value)
				err = d.Ack()
			}
			return err
		}, privately)
		m.publish("orders", 7)
		closed := aside(m.Close)
		assert.Same(t, mq.ErrMQClosed, errorOf(m.Subscribe("n", func(int) {}, privately)), "nobody else may")
		require.NoError(t, <-closed)
		assert.Equal(t, []int{8, 8}, answers.All())
		assert.Zero(t, m.Stats().Retried)
	}
	inBubble(t, "in memory", func(t *testing.T) { ask(t, newBus(t)) })
	onBroker(t, "on a driver", func(t *testing.T, b testBroker) { ask(t, b.bus()) })
}

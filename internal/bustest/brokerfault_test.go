package bustest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/memdriver"
	"github.com/mq/mq/internal/outbox"
	"github.com/mq/mq/internal/recorder"
	"github.com/mq/mq/mqtest"
)

func TestRemoteLostSession(t *testing.T) {
	for _, op := range []memdriver.Op{memdriver.Receive, memdriver.Ack, memdriver.Renew} {
		onBroker(t, "a failing "+string(op)+" loses nothing", func(t *testing.T, b testBroker) {
			m := b.bus()
			b.fail(op, 3, errBoom)
			l := listen[int](m, "n", inWorkers)
			m.count("n", 5, oneKey)
			recuperate()
			b.holds(0, 0)
			assert.Subset(t, l.All(), upTo(5))
			assert.Len(t, m.logged("boom"), 3)
		})
	}
	onBroker(t, "a call in progress keeps its key, and the rest is withdrawn", func(t *testing.T, b testBroker) {
		m := b.bus()
		s := newTurnstile(m, "n", inWorkers, mq.WithConcurrency(4))
		m.count("n", 3, oneKey)
		synctest.Wait()
		b.Cut()
		recuperate()
		assert.Equal(t, []int{0}, s.started())
		s.open()
		b.holds(0, 0)
		assert.Equal(t, []int{0, 0, 1, 2}, s.All())
	})
	onBroker(t, "no call starts while an acknowledgement hangs on a lost hold", func(t *testing.T, b testBroker) {
		m := b.bus()
		s := newTurnstile(m, "n", inWorkers)
		m.count("n", 5, oneKey)
		defer b.stall(memdriver.Ack)()
		s.step()
		b.Cut()
		synctest.Wait()
		s.open()
		assert.Equal(t, []int{0, 1}, s.started())
	})
	onBroker(t, "a puller loses its leases, and gets the messages again", func(t *testing.T, b testBroker) {
		m := b.bus()
		p, err := numbers.Pull(m.MQ, inWorkers, mq.WithLease(24*time.Hour))
		require.NoError(t, err)
		m.publish("n", 1, oneKey)
		before, err := p.Receive(t.Context(), 1)
		require.NoError(t, err)
		b.Cut()
		recuperate()
		require.ErrorIs(t, before[0].Ack(), mq.ErrLeaseLost)
		after, err := p.Receive(t.Context(), 1)
		require.NoError(t, err)
		assert.Equal(t, before[0].ID(), after[0].ID())
		require.NoError(t, after[0].Ack())
		b.holds(0, 0)
	})
	onBroker(t, "opening again backs off", func(t *testing.T, b testBroker) {
		m := b.bus()
		l := listen[int](m, "n", inWorkers)
		b.fail(memdriver.Open, plenty, errBoom)
		b.Cut()
		recuperate()
		assert.InDelta(t, 19, len(m.logged("boom")), 4)
		b.Intercept(memdriver.Open, nil)
		m.publish("n", 1)
		time.Sleep(5 * time.Second)
		b.holds(0, 0)
		assert.Equal(t, 1, l.only())
	})
	onBroker(t, "an idle queue is opened promptly after every cut", func(t *testing.T, b testBroker) {
		listen[int](b.bus(), "n", inWorkers)
		for range 10 {
			recuperate()
			b.Cut()
			time.Sleep(100 * ms)
			assert.Equal(t, 1, b.Load().Consumers)
		}
	})
	onBroker(t, "a private backlog outlives its queue", func(t *testing.T, b testBroker) {
		m := b.bus()
		s := newTurnstile(m, "n", privately)
		m.count("n", 3)
		synctest.Wait()
		b.Cut()
		recuperate()
		m.publish("n", 3)
		s.open()
		assert.Equal(t, upTo(4), s.started())
	})
	onBroker(t, "Goexit in a filter does not stall the queue", func(t *testing.T, b testBroker) {
		m := b.bus()
		var exited atomic.Bool
		l := listen[int](m, "n", inWorkers, mq.WithFilter(func(mq.Meta) bool {
			if !exited.Swap(true) {
				runtime.Goexit()
			}
			return true
		}))
		m.publish("n", 1)
		recuperate()
		assert.Equal(t, 1, l.only())
	})
}

func TestRemoteLetters(t *testing.T) {
	onBroker(t, "the original is acknowledged only after the letter is stored", func(t *testing.T, b testBroker) {
		m := b.bus()
		shown := m.DeadLetters()
		m.subscribe("n", func(int) error { return mq.Reject(errors.New(strings.Repeat("x", 5000))) }, inWorkers)
		letGo := b.stall(memdriver.Bury)
		m.publish("n", 1)
		b.holds(0, 1)
		assert.Empty(t, shown)
		letGo()
		b.holds(0, 0)
		assert.Len(t, m.onlyLetter().Err.Error(), 4096)
		require.NoError(t, m.Discard(t.Context(), <-shown))
		assert.Empty(t, m.letters())
	})
	for name, c := range map[string]struct {
		where           mq.SubscribeOption
		failures, calls int
	}{
		"a passing fault is retried":           {inWorkers, 4, 1},
		"a lasting one has it delivered again": {inWorkers, 5, 2},
		"a private queue never gives up":       {privately, 12, 1},
	} {
		onBroker(t, name, func(t *testing.T, b testBroker) {
			m := b.bus()
			var calls recorder.List[int]
			sub := m.subscribe("n", func(n int) error { calls.Add(n); return mq.Reject(errBoom) }, c.where)
			b.fail(memdriver.Bury, int64(c.failures), driver.ErrNoQueue)
			m.publish("n", 1)
			recuperate()
			b.holds(0, 0)
			assert.EqualValues(t, 1, m.onlyLetter().Value)
			assert.Len(t, calls.All(), c.calls)
			assert.NoError(t, sub.Err())
		})
	}
	onBroker(t, "WithDiscardDeadLetters stores none", func(t *testing.T, b testBroker) {
		m := b.bus()
		m.subscribe("n", rejectAll, inWorkers, mq.WithDiscardDeadLetters())
		m.publish("n", 1)
		b.holds(0, 0)
		assert.Empty(t, m.letters())
	})
	onBroker(t, "a filter's panic is a letter", func(t *testing.T, b testBroker) {
		m := b.bus()
		listen[int](m, "n", inWorkers, mq.WithFilter(func(mq.Meta) bool { panic("boom") }))
		m.publish("n", 1)
		b.holds(0, 0)
		assert.Equal(t, mq.ReasonFilterPanic, m.onlyLetter().Reason)
	})
	onBroker(t, "a redrive forgets only what it has sent", func(t *testing.T, b testBroker) {
		m := b.bus()
		for _, group := range []string{"stays", "goes"} {
			sub := m.subscribe(group, rejectAll, mq.WithGroup(group))
			m.publish(group, 1)
			synctest.Wait()
			require.NoError(t, sub.Unsubscribe())
		}
		require.NoError(t, m.DeleteGroup(t.Context(), "goes"))
		b.fail(memdriver.Redrive, 1, errBoom)
		assert.ErrorIs(t, m.Redrive(t.Context(), m.letters()...), errBoom)
		assert.Len(t, m.letters(), 2)

		err := m.Redrive(t.Context(), m.letters()...)
		assert.ErrorIs(t, err, mq.ErrNoRoute)
		assert.ErrorContains(t, err, "after 1 dead letters")
		assert.Equal(t, "goes", m.onlyLetter().Subscription)
		b.holds(1, 0)
	})
	onBroker(t, "a letter is not sent to a private queue that is ending", func(t *testing.T, b testBroker) {
		m := b.bus()
		sub := m.subscribe("n", func(n int) error {
			time.Sleep(time.Duration(n) * time.Second)
			return mq.Reject(errBoom)
		}, privately)
		m.count("n", 2)
		synctest.Wait()
		require.NoError(t, sub.Unsubscribe())
		letters, err := m.ListDeadLetters(t.Context(), "", 0)
		require.NoError(t, err)
		assert.ErrorIs(t, m.Redrive(t.Context(), letters...), mq.ErrNoRoute)
		assert.Len(t, m.letters(), 2)
	})
}

// barrierLookalike has the type name of the bus's own marker.
type barrierLookalike struct{ N int }

func (barrierLookalike) MessageType() string { return "mq.barrier" }

func TestRemoteUnsubscribe(t *testing.T) {
	onBroker(t, "what was published before is delivered, and nothing later", func(t *testing.T, b testBroker) {
		m := b.bus()
		s := newTurnstile(m, "n", privately)
		m.count("n", 2000)
		require.NoError(t, s.Unsubscribe())
		m.publish("n", -1)
		s.open()
		assert.True(t, hasEnded(s.Subscription))
		assert.Equal(t, upTo(2000), s.All())
		assert.Empty(t, b.Queues())
	})
	onBroker(t, "a puller that never asked ends", func(t *testing.T, b testBroker) {
		puller, err := numbers.Pull(b.bus().MQ, privately)
		require.NoError(t, err)
		require.NoError(t, puller.Unsubscribe())
		assert.True(t, hasEnded(puller.Subscription))
		assert.Empty(t, b.Queues())
	})
	for name, fault := range map[string]func(testBroker){
		"the marker is refused": func(b testBroker) { b.fail(memdriver.Publish, 1, errBoom) },
		"the broker is down":    func(b testBroker) { b.Stop() },
		"the marker is lost": func(b testBroker) {
			b.stall(memdriver.Receive)
			time.AfterFunc(time.Second, b.Cut)
		},
	} {
		onBroker(t, "it ends although "+name, func(t *testing.T, b testBroker) {
			m := b.bus()
			l := listen[int](m, "n", privately)
			synctest.Wait()
			m.publish("n", 1)
			fault(b)
			require.NoError(t, l.Unsubscribe())
			recuperate()
			assert.True(t, hasEnded(l.Subscription))
		})
	}
	onBroker(t, "a user's type is never taken for the marker", func(t *testing.T, b testBroker) {
		m := b.bus()
		l := listen[barrierLookalike](m, "n", privately)
		m.publish("n", barrierLookalike{1})
		b.holds(0, 0)
		assert.Equal(t, barrierLookalike{1}, l.only())
	})
}

func TestRemoteShutdown(t *testing.T) {
	onBroker(t, "private queues are emptied, with what handlers publish", func(t *testing.T, b testBroker) {
		m := b.bus()
		b.Intercept(memdriver.Receive, func(context.Context) error { time.Sleep(ms); return nil })
		var got recorder.List[int]
		m.subscribe("n", func(ctx context.Context, n int) error {
			got.Add(n)
			if n == 9 {
				return nil
			}
			return m.PublishContext(ctx, "n", n+1)
		}, privately)
		m.publish("n", 0)
		require.NoError(t, m.Close())
		assert.Equal(t, upTo(10), got.All())
		assert.Empty(t, b.Queues())
	})
	onBroker(t, "a group finishes what it has read, and leaves the rest", func(t *testing.T, b testBroker) {
		m := b.bus()
		s := newTurnstile(m, "n", inWorkers, roomFor(4))
		m.count("n", 10)
		synctest.Wait()
		closed := aside(m.Close)
		s.open()
		require.NoError(t, <-closed)
		assert.Equal(t, upTo(4), s.All())
		b.holds(6, 0)
	})
	onBroker(t, "out of time, only a private queue's messages come back", func(t *testing.T, b testBroker) {
		m := b.bus()
		newTurnstile(m, "n", inWorkers)
		newTurnstile(m, "n", privately)
		m.count("n", 3)
		assert.Equal(t, upTo(3), numbersIn(m.leftovers()))
		b.holds(3, 0)
	})
	onBroker(t, "it waits for acknowledgements, but not for long", func(t *testing.T, b testBroker) {
		m := b.bus()
		listen[int](m, "n", inWorkers)
		b.stall(memdriver.Ack)
		m.publish("n", 1)
		synctest.Wait()
		assert.Equal(t, 5*time.Second, elapsed(func() { assert.NoError(t, m.Close()) }))
		assert.Len(t, m.logged("some messages may come again"), 1)
		b.holds(1, 0)
	})
	onBroker(t, "a private queue's letter that could not be stored is logged", func(t *testing.T, b testBroker) {
		m := b.bus()
		m.subscribe("n", rejectAll, privately)
		b.stall(memdriver.Bury)
		m.publish("n", 1)
		require.NoError(t, m.Shutdown(within(t, time.Second)))
		synctest.Wait()
		assert.Len(t, m.logged("before a dead letter could be stored"), 1)
	})
	onBroker(t, "a handler may begin it", func(t *testing.T, b testBroker) {
		m := b.bus()
		sub := m.subscribe("n", func(int) error { return m.Close() }, inWorkers)
		m.publish("n", 1)
		assert.True(t, hasEnded(sub))
		b.holds(0, 0)
	})
}

func TestALastingRefusalEndsTheSubscription(t *testing.T) {
	refusal := fmt.Errorf("%w: no permission", driver.ErrRefused)
	for _, op := range []memdriver.Op{memdriver.Receive, memdriver.Ack, memdriver.Renew, memdriver.Bury} {
		for name, where := range map[string]mq.SubscribeOption{"group": inWorkers, "private": privately} {
			onBroker(t, name+" in "+string(op), func(t *testing.T, b testBroker) {
				m := b.bus()
				b.fail(op, plenty, refusal)
				sub := m.subscribe("n", rejectAll, where)
				m.publish("n", 1)
				assert.True(t, hasEnded(sub))
				assert.ErrorIs(t, sub.Err(), refusal)
				assert.Len(t, m.logged("has ended a subscription"), 1)
			})
		}
	}
	onBroker(t, "a private backlog is still delivered", func(t *testing.T, b testBroker) {
		m := b.bus()
		s := newTurnstile(m, "n", privately)
		m.count("n", 3)
		synctest.Wait()
		b.fail(memdriver.Open, plenty, refusal)
		b.Cut()
		recuperate()
		assert.Len(t, m.logged("has missed"), 1)
		assert.ErrorIs(t, s.Err(), refusal)
		s.open()
		assert.Equal(t, upTo(3), s.started())
		assert.True(t, hasEnded(s.Subscription))
	})
}

func TestASlowBuryHoldsUpOnlyItsOwnWorkerAndKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBroker(t, memdriver.Config{})
		m := b.bus()
		var calls recorder.List[int]
		m.subscribe("n", func(n int) error {
			if calls.Add(n); n < 10 {
				return mq.Reject(errBoom)
			}
			return nil
		}, inWorkers, mq.WithConcurrency(2))
		letGo := b.stall(memdriver.Bury)
		m.count("n", 2, oneKey)
		synctest.Wait()
		for _, n := range []int{10, 2, 11} {
			m.publish("n", n)
		}
		synctest.Wait()
		assert.Equal(t, []int{0, 10, 2}, calls.All(), "both workers are now storing letters")
		letGo()
		b.holds(0, 0)
	})
}

func TestAFilterMayShutTheBusDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBroker(t, memdriver.Config{}).bus()
		l := listen[int](m, "n", inWorkers, mq.WithFilter(func(mq.Meta) bool { return m.Close() == nil }))
		m.publish("n", 1)
		assert.True(t, hasEnded(l.Subscription))
		assert.NoError(t, m.Close())
	})
}

func TestWhatAnOperatorPutsIntoAQueueIsHandled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBroker(t, memdriver.Config{})
		l := listen[string](b.bus(), "n", inWorkers)
		b.Inject("workers", driver.Message{Topic: "elsewhere", ContentType: "text/plain", Body: []byte("moved")})
		b.holds(0, 0)
		assert.Equal(t, "moved", l.only())
	})
}

func TestADriverThatIsNoRedriverStillRedrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBroker(t, memdriver.Config{})
		m := newBus(t, mq.WithDriver(struct{ driver.Driver }{b.Connect()}))
		sub := m.subscribe("n", rejectAll, inWorkers)
		m.publish("n", 1)
		synctest.Wait()
		require.NoError(t, sub.Unsubscribe())
		require.NoError(t, m.Redrive(t.Context(), m.onlyLetter()))
		assert.Empty(t, m.letters())
		b.holds(1, 0)
	})
}

type transactor struct{ driver.Driver }

func (transactor) JoinsTransactions() {}

func TestOnlyATransactorPublishesInATransaction(t *testing.T) {
	inTx := outbox.With(context.Background(), "tx")
	refuses := func(t *testing.T, m *testBus) {
		l := listen[int](m, "n", privately, mq.WithName("s"))
		require.NoError(t, numbers.Publish(t.Context(), m.MQ, 1)) // so that the route is known
		for i, err := range []error{
			m.PublishContext(inTx, "n", 2), numbers.Publish(inTx, m.MQ, 2), numbers.PublishBatch(inTx, m.MQ, []int{2, 2}),
			m.Redrive(inTx, &mq.DeadLetter{Subscription: "s", Message: mq.Message[any]{Value: 2}}),
		} {
			assert.ErrorIs(t, err, errors.ErrUnsupported, "call %d", i)
		}
		synctest.Wait()
		assert.Equal(t, 1, l.only())
	}
	inBubble(t, "in memory", func(t *testing.T) { refuses(t, newBus(t)) })
	onBroker(t, "on another driver", func(t *testing.T, b testBroker) { refuses(t, b.bus()) })
	onBroker(t, "on a Transactor", func(t *testing.T, b testBroker) {
		assert.NoError(t, numbers.Publish(inTx, newBus(t, mq.WithDriver(transactor{b.Connect()})).MQ, 1))
	})
	t.Run("under mqtest", func(t *testing.T) {
		bus := mqtest.New(t)
		require.NoError(t, numbers.Publish(inTx, bus.MQ, 1))
		assert.Len(t, mqtest.Published(bus, numbers), 1)
	})
}

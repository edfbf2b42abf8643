package bustest

import (
	"fmt"
	"math/rand/v2"
	"strconv"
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

// failOnce notes each call, and fails the first attempt at the number 0.
func failOnce(calls *recorder.List[int]) func(mq.Message[int]) error {
	return func(msg mq.Message[int]) error {
		calls.Add(msg.Value)
		if msg.Value == 0 && msg.Attempt == 1 {
			return errBoom
		}
		return nil
	}
}

func TestOneCallAtATimeInPublishOrderByDefault(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		var calls recorder.List[int]
		var g gauge
		m.subscribe("#", func(n int) { calls.Add(n); g.hold(ms) })
		for i := range 600 {
			m.publish(strconv.Itoa(i%3), i, mq.WithKey([]string{"", "a", "b", "a"}[i%4]))
		}
		m.settle()
		assert.Equal(t, upTo(600), calls.All())
		assert.Equal(t, 1, g.peak)
	})
}

func TestConcurrencyIsReachedAndNotPassed(t *testing.T) {
	for name, key := range map[string]func(int) string{"no keys": func(int) string { return "" }, "own keys": strconv.Itoa} {
		for _, n := range []int{2, 20, 160} {
			inBubble(t, fmt.Sprint(name, " ", n), func(t *testing.T) {
				m := newBus(t)
				var g gauge
				m.subscribe("n", func(int) { g.hold(time.Second) }, mq.WithConcurrency(n))
				for i := range 3 * n {
					m.publish("n", i, mq.WithKey(key(i)))
				}
				assert.Equal(t, 3*time.Second, elapsed(m.settle))
				assert.Equal(t, n, g.peak)
			})
		}
	}
}

func TestMessagesWithoutAKeyStartInPublishOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		s := newTurnstile(m, "n", mq.WithConcurrency(3))
		m.count("n", 10)
		assert.ElementsMatch(t, upTo(3), s.started())
		for range 7 {
			s.step()
		}
		assert.Equal(t, upTo(10)[3:], s.started()[3:])
	})
}

func TestOneKeyKeepsItsOrderAtAnyConcurrency(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		var calls recorder.List[int]
		var g gauge
		m.subscribe("n", func(n int) { g.hold(time.Duration(n%3) * ms); calls.Add(n) }, mq.WithConcurrency(16))
		m.count("n", 1000, mq.WithKey("k"))
		m.settle()
		assert.Equal(t, upTo(1000), calls.All())
		assert.Equal(t, 1, g.peak)
	})
}

func TestWhatAWaitingRetryHoldsBack(t *testing.T) {
	for name, c := range map[string]struct {
		keys []string
		opts []mq.SubscribeOption
		want []int
	}{
		"its key":                {[]string{"a", "a", "a", "a", "a"}, nil, []int{0, 0, 1, 2, 3, 4}},
		"its key, with workers":  {[]string{"a", "a", "a"}, []mq.SubscribeOption{mq.WithConcurrency(8)}, []int{0, 0, 1, 2}},
		"no other key":           {[]string{"a", "b", "a", "", "b"}, nil, []int{0, 1, 3, 4, 0, 2}},
		"nothing, without a key": {[]string{"", "", ""}, nil, []int{0, 1, 2, 0}},
		"all, in strict order":   {[]string{"a", "b", ""}, []mq.SubscribeOption{mq.WithStrictOrder()}, []int{0, 0, 1, 2}},
		"all, with workers too":  {[]string{"", "b", ""}, []mq.SubscribeOption{mq.WithStrictOrder(), mq.WithConcurrency(8)}, []int{0, 0, 1, 2}},
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t)
			var calls recorder.List[int]
			m.subscribe("n", failOnce(&calls), c.opts...)
			for i, key := range c.keys {
				m.publish("n", i, mq.WithKey(key))
			}
			m.settle()
			assert.Equal(t, c.want, calls.All())
		})
	}
}

func TestADueRetryGoesAheadOfNewerMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, retryEvery(1500*ms))
		var calls recorder.List[int]
		handle := failOnce(&calls)
		m.subscribe("n", func(msg mq.Message[int]) error { time.Sleep(time.Second); return handle(msg) })
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(6)))
		m.settle()
		assert.Equal(t, []int{0, 1, 2, 0, 3, 4, 5}, calls.All())
	})
}

func TestAStuckKeyHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		var others atomic.Int32
		m.subscribe("n", func(msg mq.Message[int]) {
			if msg.Key == "stuck" {
				time.Sleep(ms)
			} else {
				others.Add(1)
			}
		}, mq.WithConcurrency(2))
		for i := range 1000 {
			m.publish("n", i, mq.WithKey("stuck"))
			m.publish("n", i, mq.WithKey(strconv.Itoa(i)))
		}
		synctest.Wait()
		assert.EqualValues(t, 1000, others.Load())
	})
}

// On real threads, with a small backlog, random failures and a reader of the figures.
func TestKeysKeepTheirOrderUnderContention(t *testing.T) {
	const keys, each = 8, 1000
	m := newBus(t, mq.WithCapacity(64, plenty), mq.WithConcurrency(4), mq.WithMaxAttempts(100), retryEvery(0))
	var next [2][keys]int // unguarded, so that the race detector sees two calls for one key
	for s := range next {
		m.subscribe("n", func(msg mq.Message[int]) error {
			key := msg.Key[0] - '0'
			if next[s][key] != msg.Value {
				t.Errorf("key %d got %d in place of %d", key, msg.Value, next[s][key])
			}
			if rand.N(50) == 0 {
				_ = m.Stats()
				return errBoom
			}
			next[s][key] = msg.Value + 1
			return nil
		})
	}
	var publishers sync.WaitGroup
	for key := range keys {
		publishers.Go(func() { m.count("n", each, mq.WithKey(strconv.Itoa(key))) })
	}
	publishers.Wait()
	require.NoError(t, m.Close())
	assert.EqualValues(t, len(next)*keys*each, m.Stats().Acknowledged)
}

// failingKeys is a subscription that rejects the number 1 until it is fixed.
type failingKeys struct {
	listener[int]
	fixed atomic.Bool
}

func newFailingKeys(m *testBus, opts ...mq.SubscribeOption) *failingKeys {
	f := &failingKeys{listener: listener[int]{m: m}}
	f.Subscription = m.subscribe("n", func(n int) error {
		if n == 1 && !f.fixed.Load() {
			return mq.Reject(errBoom)
		}
		f.Add(n)
		return nil
	}, opts...)
	return f
}

func TestAKeyGoesOnAfterADeadLetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		f := newFailingKeys(m)
		m.count("n", 4, mq.WithKey("k"))
		assert.Equal(t, []int{0, 2, 3}, f.got())
		assert.Equal(t, []int{1}, numbersIn(m.letters()))
	})
}

func TestAFailedKeyWaitsToBeResumed(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		f := newFailingKeys(m, mq.WithFailKey(), mq.WithConcurrency(4))
		shown := m.DeadLetters()
		m.count("n", 4, mq.WithKey("k"))
		m.settle()
		m.publish("n", 4, mq.WithKey("k"))
		m.publish("n", 100, mq.WithKey("other"))
		assert.Equal(t, []int{0, 100}, f.got())

		letters := m.letters()
		require.Equal(t, []int{1, 2, 3, 4}, numbersIn(letters), "stored, although the channel shows them")
		assert.Len(t, shown, 4)
		assert.Equal(t, mq.ReasonRejected, letters[0].Reason)
		assert.Equal(t, mq.ReasonKeyFailed, letters[3].Reason)
		assert.ErrorIs(t, letters[3].Err, errBoom)
		assert.ErrorContains(t, m.Redrive(t.Context(), letters[2]), "ResumeKey", "that would break the order")

		require.NoError(t, f.ResumeKey(t.Context(), "k"))
		assert.Equal(t, []int{1, 2, 3, 4}, numbersIn(m.letters()), "it has failed again")

		f.fixed.Store(true)
		f.Pause()
		m.publish("n", 5, mq.WithKey("k"))
		require.NoError(t, f.ResumeKey(t.Context(), "k"))
		m.publish("n", 6, mq.WithKey("k"))
		f.Resume()
		assert.Equal(t, []int{0, 100, 1, 2, 3, 4, 5, 6}, f.got())
		assert.Empty(t, m.letters())
	})
}

func TestAFailedKeyResumesWithoutItsDiscardedLetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		f := newFailingKeys(m, mq.WithFailKey(), mq.WithCapacity(3, plenty))
		m.count("n", 4, mq.WithKey("k"))
		require.NoError(t, f.ResumeKey(t.Context(), "never failed"))
		require.NoError(t, m.Discard(t.Context(), m.letters()[0]))
		require.NoError(t, f.ResumeKey(t.Context(), "k"))
		assert.Equal(t, []int{0, 2, 3}, f.got())
	})
}

func TestWhatFailKeyStopsWithoutKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithFailKey())
		loose, strict := newFailingKeys(m), newFailingKeys(m, mq.WithStrictOrder())
		m.count("n", 4)
		assert.Equal(t, []int{0, 2, 3}, loose.got())
		assert.Equal(t, []int{0}, strict.got())

		strict.fixed.Store(true)
		require.NoError(t, strict.ResumeKey(t.Context(), ""))
		assert.Equal(t, upTo(4), strict.got())
	})
}

func TestAFailedKeyTakesAlongWhatWaitedForItsRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithFailKey(), mq.WithMaxAttempts(2))
		var calls recorder.List[int]
		sub := m.subscribe("n", func(n int) error { calls.Add(n); return errBoom }, mq.WithName("mailer"))
		m.count("n", 3, mq.WithKey("k"))
		require.Equal(t, upTo(3), numbersIn(m.letters()))
		assert.Equal(t, []int{0, 0}, calls.All())

		require.NoError(t, sub.Unsubscribe())
		assert.ErrorIs(t, sub.ResumeKey(t.Context(), "k"), mq.ErrNoRoute)
		successor := listen[int](m, "n", mq.WithName("mailer"))
		require.NoError(t, m.Redrive(t.Context(), m.letters()...))
		assert.Equal(t, upTo(3), successor.got())
	})
}

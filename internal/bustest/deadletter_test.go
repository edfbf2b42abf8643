package bustest

import (
	"context"
	"fmt"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

// drain reads a channel of letters until it is closed.
func drain(ch <-chan *mq.DeadLetter) (letters []*mq.DeadLetter) {
	for l := range ch {
		letters = append(letters, l)
	}
	return letters
}

func TestALetterHasTheFirstMessageAndTheLastError(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		outcomes := []error{mq.Defer(time.Second), mq.RetryAfter(time.Second, context.Canceled), errBoom}
		m.subscribe("user.*", func(userCreated) (err error) {
			err, outcomes = outcomes[0], outcomes[1:]
			return err
		}, mq.WithName("mailer"), mq.WithMaxAttempts(2))
		start := time.Now()
		m.publish("user.new", userCreated{"ann"}, mq.WithKey("k"), mq.WithID("id"), mq.WithHeader("a", "1"))

		l := m.onlyLetter()
		assert.Equal(t, userCreated{"ann"}, l.Value)
		assert.Equal(t, []string{"user.new", "k", "id", "mailer"}, []string{l.Topic, l.Key, l.ID(), l.Subscription})
		assert.Equal(t, map[string]string{"a": "1"}, maps.Collect(l.Headers()))
		assert.Equal(t, 2, l.Attempt)
		assert.Equal(t, mq.ReasonExhausted, l.Reason)
		assert.Equal(t, errBoom, l.Err)
		assert.Equal(t, 2*time.Second, l.At.Sub(start))
	})
}

func TestListingByNameAndLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		m.subscribe("a", rejectAll, mq.WithName("a"))
		b := m.subscribe("b", rejectAll)
		for i := range 6 {
			m.publish([]string{"a", "b"}[i%2], i)
			m.settle()
		}
		require.NoError(t, b.Unsubscribe())
		for _, c := range []struct {
			name  string
			limit int
			want  []int
		}{
			{"", 0, upTo(6)}, {"", 2, upTo(2)}, {"a", 0, []int{0, 2, 4}}, {b.Name(), 2, []int{1, 3}}, {"a", 9, []int{0, 2, 4}}, {"nobody", 0, nil},
		} {
			letters, err := m.ListDeadLetters(t.Context(), c.name, c.limit)
			require.NoError(t, err)
			assert.Equal(t, c.want, numbersIn(letters), "%+v", c)
		}
		assert.ErrorContains(t, errorOf(m.ListDeadLetters(t.Context(), "", -1)), "limit")
	})
}

func TestLettersMoveFromTheStoreIntoAChannel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithCapacity(2, plenty))
		m.subscribe("n", rejectAll)
		m.count("n", 2)
		m.settle()
		ch := m.DeadLetters()
		assert.Equal(t, ch, m.DeadLetters())
		assert.Equal(t, 1024, cap(ch))
		assert.Empty(t, m.letters())

		m.count("n", 5)
		require.NoError(t, m.Close())
		assert.Equal(t, []int{0, 1, 0, 1, 2, 3, 4}, numbersIn(drain(ch)))
	})
}

func TestASubscriptionsChannelDivertsItsLetters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		all := m.DeadLetters()
		sub := m.subscribe("own", rejectAll)
		own := sub.DeadLetters()
		m.subscribe("other", rejectAll)
		m.count("own", 3)
		m.publish("other", 9)

		require.NoError(t, sub.Unsubscribe())
		assert.Equal(t, upTo(3), numbersIn(drain(own)))
		require.NoError(t, m.Close())
		assert.Equal(t, []int{9}, numbersIn(drain(all)))
	})
}

func TestASlowReaderGetsEveryLetterInOrder(t *testing.T) {
	for name, channel := range map[string]func(*testBus, *mq.Subscription) <-chan *mq.DeadLetter{
		"bus":          func(m *testBus, _ *mq.Subscription) <-chan *mq.DeadLetter { return m.DeadLetters() },
		"subscription": func(_ *testBus, s *mq.Subscription) <-chan *mq.DeadLetter { return s.DeadLetters() },
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t)
			ch := channel(m, m.subscribe("n", rejectAll))
			m.count("n", 1500)
			stored := m.letters()
			require.Equal(t, upTo(1500)[1024:], numbersIn(stored))
			require.NoError(t, m.Discard(t.Context(), stored[0]))
			synctest.Wait()

			for want := range 1500 {
				if want != 1024 {
					time.Sleep(time.Second)
					require.Equal(t, want, (<-ch).Value)
				}
			}
			assert.Empty(t, m.letters())
			assert.Empty(t, ch)
		})
	}
}

func TestCloseDoesNotWaitForAReaderOfLetters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		m.subscribe("n", rejectAll)
		ch := m.DeadLetters()
		m.count("n", 5000)
		assert.Zero(t, elapsed(func() { assert.NoError(t, m.Close()) }))
		assert.Equal(t, upTo(5000), numbersIn(append(drain(ch), m.letters()...)))
	})
}

func TestAChannelAskedForAfterCloseStillEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		m.subscribe("n", rejectAll)
		m.count("n", 1100)
		require.NoError(t, m.Close())
		assert.Equal(t, upTo(1100), numbersIn(append(drain(m.DeadLetters()), m.letters()...)))
	})
}

func TestStoredLettersTakeRoomUntilDiscarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		m.subscribe("n", rejectAll, mq.WithCapacity(3, plenty))
		m.count("n", 3)
		letters := m.letters()
		assert.Zero(t, elapsed(func() {
			err := m.Publish("n", 9)
			assert.ErrorIs(t, err, mq.ErrFull)
			assert.ErrorContains(t, err, "dead letters")
		}))

		require.NoError(t, m.Discard(t.Context(), letters[1], letters[1]))
		m.publish("n", 3)
		assert.Equal(t, []int{0, 2, 3}, numbersIn(m.letters()))
		assert.ErrorIs(t, m.Publish("n", 9), mq.ErrFull)
	})
}

func TestPublishersStopWaitingOnceOnlyLettersAreLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		m.subscribe("n", func(int) error { time.Sleep(time.Second); return mq.Reject(errBoom) }, mq.WithCapacity(2, plenty))
		m.count("n", 2)
		first, second := m.publishAside("n", 2), m.publishAside("n", 3)
		assert.Equal(t, 2*time.Second, elapsed(func() {
			assert.ErrorIs(t, <-first, mq.ErrFull)
			assert.ErrorIs(t, <-second, mq.ErrFull)
		}))
	})
}

func TestWithDiscardDeadLettersKeepsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithDiscardDeadLetters())
		m.subscribe("n", rejectAll, mq.WithCapacity(1, plenty))
		m.count("n", 5)
		assert.Empty(t, m.letters())
		assert.EqualValues(t, 5, m.Stats().DeadLettered)
		assert.Len(t, m.logged("dead letter"), 5)
	})
}

func TestLogsOfFailuresAreRateLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithMaxAttempts(1))
		m.subscribe("n", explode, mq.WithName("mailer"))
		m.count("n", 1000, mq.WithID("id-7"))
		m.settle()
		letters, panics := m.logged("mq: dead letter"), m.logged("mq: panic")
		require.NotEmpty(t, letters)
		require.NotEmpty(t, panics)
		assert.Less(t, len(m.log.All()), 100)
		for _, part := range []string{"mailer", "topic=n", "id-7", "boom"} {
			assert.Contains(t, letters[0], part)
		}

		time.Sleep(time.Minute)
		m.publish("n", 1)
		m.settle()
		assert.Contains(t, m.logged("mq: dead letter")[len(letters)], fmt.Sprint("suppressed=", 1000-len(letters)))
	})
}

func TestUnreadLettersAreLoggedBeforeTheyStopTheBus(t *testing.T) {
	for name, capacity := range map[string]mq.SubscribeOption{"by count": roomFor(100), "by bytes": mq.WithCapacity(plenty, 800)} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t)
			m.subscribe("n", rejectAll, capacity)
			warningsAfter := func(more int) int {
				m.count("n", more)
				m.settle()
				return len(m.logged("unread dead letters"))
			}
			assert.Equal(t, []int{0, 1, 1, 2, 2}, []int{warningsAfter(49), warningsAfter(1), warningsAfter(39), warningsAfter(1), warningsAfter(10)})
			assert.Len(t, m.logged("level=ERROR msg=\"mq: unread"), 2)

			require.NoError(t, m.Discard(t.Context(), m.letters()...))
			assert.Equal(t, 3, warningsAfter(50), "and again, once they have been dealt with")
			require.NoError(t, m.Close())
			assert.Len(t, m.logged("letters=50"), 1)
		})
	}
	inBubble(t, "not while a channel takes them", func(t *testing.T) {
		m := newBus(t)
		letters := m.subscribe("n", rejectAll, roomFor(1)).DeadLetters()
		m.count("n", 5)
		require.NoError(t, m.Close())
		assert.Len(t, letters, 5)
		assert.Empty(t, append(m.logged("unread"), m.logged("end with the process")...))
	})
}

func TestADeadLetterLimitKeepsTheNewest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithDeadLetterLimit(3))
		sub := m.subscribe("n", rejectAll, roomFor(2))
		m.count("n", 10)
		require.Equal(t, []int{7, 8, 9}, numbersIn(m.letters()))
		stats := sub.Stats()
		assert.Equal(t, []int{10, 3, 24}, []int{int(stats.DeadLettered), stats.DeadLetters, int(stats.Bytes)})
		assert.Empty(t, m.logged("unread"))

		require.NoError(t, m.Redrive(t.Context(), m.letters()[0]))
		assert.Equal(t, 7, numbersIn(m.letters())[len(m.letters())-1])
		assert.ErrorContains(t, errorOf(m.Subscribe("n", rejectAll, mq.WithFailKey())), "WithDeadLetterLimit")
	})
}

func TestADeadLetterLimitTakesNothingFromAChannel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithDeadLetterLimit(10))
		letters := m.DeadLetters()
		listenToBatches(m, func([]mq.Message[int]) error { return mq.Reject(errBoom) }, mq.WithBatch(2000, plenty, 0))
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(2000)))
		assert.Equal(t, upTo(2000)[1990:], numbersIn(m.letters()))
		assert.Len(t, letters, cap(letters))
	})
}

func TestAMemberThatStatesNoLetterLimitTakesItsGroups(t *testing.T) {
	m := newBus(t, mq.WithDeadLetterLimit(100))
	listen[int](m, "n", inWorkers, mq.WithDeadLetterLimit(5))
	listen[int](m, "n", inWorkers)
	assert.ErrorContains(t, errorOf(m.Subscribe("n", func(int) {}, inWorkers, mq.WithDeadLetterLimit(6))), "another WithDeadLetterLimit")
}

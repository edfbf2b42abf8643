package bustest

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

func TestRedriveGoesToItsOwnSubscriptionWithAttemptsReset(t *testing.T) {
	for name, fetch := range map[string]func(*testBus) *mq.DeadLetter{
		"listed":         (*testBus).onlyLetter,
		"from a channel": func(m *testBus) *mq.DeadLetter { return <-m.DeadLetters() },
		"through JSON":   func(m *testBus) *mq.DeadLetter { return throughJSON(m.t, m.onlyLetter()) },
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t, mq.WithMaxAttempts(2), mq.WithCapacity(1, plenty))
			var calls recorder.List[string]
			var fixed atomic.Bool
			m.subscribe("n", func(msg mq.Message[int]) error {
				calls.Add(fmt.Sprint(msg.ID(), msg.Key, msg.Header("h"), msg.Attempt))
				if fixed.Load() {
					return nil
				}
				return errBoom
			})
			other := listen[int](m, "n")
			m.publish("n", 7, mq.WithID("i"), mq.WithKey("k"), mq.WithHeader("h", "v"), mq.WithDelay(time.Hour))
			letter := fetch(m)

			fixed.Store(true)
			require.NoError(t, m.Redrive(t.Context(), letter))
			assert.Zero(t, elapsed(m.settle), "its delay is over")
			assert.Equal(t, []string{"ikv1", "ikv2", "ikv1"}, calls.All())
			assert.Equal(t, []int{7}, other.got())
			assert.Empty(t, m.letters())
		})
	}
}

func TestALetterIsRedrivenOnceAndMayBeChanged(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		l := listen[int8](m, "n")
		m.publish("n", 300)
		letter, again := m.onlyLetter(), m.onlyLetter()
		letter.Value = 30
		require.NoError(t, m.Redrive(t.Context(), letter, letter))
		require.NoError(t, m.Redrive(t.Context(), again))
		assert.Equal(t, []int8{30}, l.got())
		assert.Empty(t, m.letters())
	})
}

func TestRedriveFindsASuccessorByName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		old := m.subscribe("n", rejectAll, mq.WithName("mailer"))
		m.count("n", 2)
		require.NoError(t, old.Unsubscribe())
		err := m.Redrive(t.Context(), m.letters()...)
		assert.ErrorIs(t, err, mq.ErrNoRoute)
		assert.ErrorContains(t, err, "mailer")

		successor := listen[int](m, "elsewhere", mq.WithName("mailer"))
		require.NoError(t, m.Redrive(t.Context(), m.letters()...))
		assert.Equal(t, upTo(2), successor.got())
		assert.Empty(t, m.letters())
	})
}

func TestBadLettersAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		m.subscribe("n", rejectAll, mq.WithName("mailer"))
		m.publish("n", 1)
		assert.ErrorIs(t, m.Redrive(t.Context(), m.onlyLetter(), nil), mq.ErrBadValue)
		assert.ErrorIs(t, m.Discard(t.Context(), m.onlyLetter(), nil), mq.ErrBadValue)
		assert.ErrorIs(t, m.Redrive(t.Context(), &mq.DeadLetter{}), mq.ErrNoRoute)
		assert.ErrorIs(t, m.Redrive(t.Context(), &mq.DeadLetter{Subscription: "mailer"}), mq.ErrBadValue)
		assert.EqualValues(t, 1, m.Stats().DeadLettered)
		assert.Len(t, m.letters(), 1)
	})
}

func TestALetterMayBePublishedAndItsCopyRedriven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		f, inspector := newFailingKeys(m), listen[*mq.DeadLetter](m, "failed")
		m.publish("n", 1, mq.WithHeader("h", "v"))
		m.publish("failed", m.onlyLetter())
		assert.Equal(t, "v", inspector.only().Header("h"))

		f.fixed.Store(true)
		require.NoError(t, m.Redrive(t.Context(), inspector.only()))
		assert.Equal(t, []int{1}, f.got())
		assert.Empty(t, m.letters())
		assert.Zero(t, m.Stats().Bytes)
	})
}

func TestALetterThatFindsNoRoomStaysStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		old := m.subscribe("n", rejectAll, mq.WithName("mailer"))
		m.count("n", 3)
		letters := m.letters()
		require.NoError(t, old.Unsubscribe())

		successor := listen[int](m, "n", mq.WithName("mailer"), roomFor(2))
		successor.Pause()
		assert.ErrorIs(t, m.Redrive(t.Context(), letters...), mq.ErrFull)
		assert.Equal(t, []int{2}, numbersIn(m.letters()))
		successor.Resume()
		require.NoError(t, m.Redrive(t.Context(), letters...))
		assert.Equal(t, upTo(3), successor.got())
	})
}

func TestAnEndedContextChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		sub := m.subscribe("n", rejectAll, inGroup)
		m.publish("n", 1)
		ctx := within(t, 0)
		for i, err := range []error{
			m.Redrive(ctx, m.onlyLetter()),
			m.Discard(ctx, m.onlyLetter()),
			errorOf(m.ListDeadLetters(ctx, "", 0)),
			sub.ResumeKey(ctx, "k"),
			m.DeclareGroup(ctx, "other", "n"),
			m.DeleteGroup(ctx, "g"),
		} {
			assert.ErrorIs(t, err, context.DeadlineExceeded, "call %d", i)
		}
		assert.Len(t, m.letters(), 1)
		assert.Len(t, m.Stats().Subscriptions, 1)
		assert.EqualValues(t, 1, m.Stats().Accepted)
	})
}

func TestAReaderMayRedriveWhileLettersKeepComing(t *testing.T) {
	const n = 3000 // on real threads
	m := newBus(t, roomFor(2*n))
	var seen [n]bool
	done := make(chan int, n)
	m.subscribe("n", func(i int) error {
		if !seen[i] {
			seen[i] = true
			return mq.Reject(errBoom)
		}
		done <- i
		return nil
	})
	letters := m.DeadLetters()
	m.count("n", n)
	for range n {
		require.NoError(t, m.Redrive(t.Context(), <-letters))
	}
	require.NoError(t, m.Close())
	require.Len(t, done, n)
	for want := range n {
		require.Equal(t, want, <-done)
	}
	assert.Empty(t, m.letters())
	assert.Zero(t, m.Stats().Bytes)
}

func TestADelayedMessageThatIsSavedAndReplayedKeepsItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		due := time.Now().Add(time.Hour)
		first := newBus(t)
		first.subscribe("t", func(int) {}, mq.WithName("reminders"))
		first.publish("t", 1, mq.WithDelay(time.Hour))
		saved, err := json.Marshal(first.leftovers())
		require.NoError(t, err)

		time.Sleep(time.Minute)
		var letters []*mq.DeadLetter
		require.NoError(t, json.Unmarshal(saved, &letters))
		var handled time.Time
		second := newBus(t)
		second.subscribe("t", func(int) { handled = time.Now() }, mq.WithName("reminders"))
		require.NoError(t, second.Redrive(t.Context(), letters...))
		second.settle()
		assert.WithinDuration(t, due, handled, 0)
	})
}

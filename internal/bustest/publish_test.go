package bustest

import (
	"maps"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

// busKinds holds, for each way that a publish can take, the options that lead to it.
var busKinds = map[string][]mq.Option{
	"plain":      nil,
	"observed":   {mq.WithObserver(func(mq.Event) {})},
	"middleware": {mq.WithPublishMiddleware(passOn), mq.WithMiddleware(passOn)},
	"shared":     {mq.WithSharedValues()},
	"codec":      {mq.WithCodec(mq.Msgpack)},
}

func passOn(next mq.Handler) mq.Handler { return next }

// onEachBus runs a test of what must not depend on the bus's other features.
func onEachBus(t *testing.T, test func(*testing.T, *testBus)) {
	t.Helper()
	for name, opts := range busKinds {
		inBubble(t, name, func(t *testing.T) { test(t, newBus(t, opts...)) })
	}
}

func TestMetaDescribesTheMessage(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		l := listen[mq.Message[userCreated]](m, "user.*")
		long := strings.Repeat("x", 1000)
		m.publish("user.new", userCreated{"ann"},
			mq.WithKey("old"), mq.WithID("old"), mq.WithHeader("a", "old"), mq.WithHeader("long", long),
			mq.WithKey("k"), mq.WithID("id"), mq.WithHeader("a", "1"), mq.WithHeader("empty", ""))

		msg := l.only()
		assert.Equal(t, "user.new", msg.Topic)
		assert.Equal(t, "k", msg.Key)
		assert.Equal(t, 1, msg.Attempt)
		assert.Equal(t, "id", msg.ID())
		assert.Equal(t, "bustest.userCreated", msg.Type())
		assert.Equal(t, "1", msg.Header("a"))
		assert.Empty(t, msg.Header("absent"))
		assert.Equal(t, map[string]string{"a": "1", "long": long, "empty": ""}, maps.Collect(msg.Headers()))
	})
}

func TestWithHeaderLeavesTheOriginalAlone(t *testing.T) {
	var zero mq.Meta
	first := zero.WithHeader("a", "1")
	second, third := first.WithHeader("a", "2"), first.WithHeader("b", "3")
	assert.Empty(t, maps.Collect(zero.Headers()))
	assert.Equal(t, map[string]string{"a": "1"}, maps.Collect(first.Headers()))
	assert.Equal(t, map[string]string{"a": "2"}, maps.Collect(second.Headers()))
	assert.Equal(t, map[string]string{"a": "1", "b": "3"}, maps.Collect(third.Headers()))
}

func TestAnIDIsTheSameForAllSubscriptionsAndAttempts(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		var ids recorder.List[string]
		fail := func(msg mq.Message[int]) error { ids.Add(msg.ID()); return errBoom }
		m.subscribe("a", fail, mq.WithMaxAttempts(2))
		m.subscribe("a", fail, mq.WithMaxAttempts(2), mq.WithSharedValues())
		m.publish("a", 1)
		id := m.letters()[0].ID()
		assert.NotEmpty(t, id)
		assert.Equal(t, []string{id, id, id, id}, ids.All())
	})
}

func TestIDsAreUniqueAcrossPublishersAndBuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ids recorder.List[string]
		var publishers sync.WaitGroup
		for _, opts := range busKinds {
			m := newBus(t, opts...)
			m.subscribe("n", func(msg mq.Message[int]) { ids.Add(msg.ID()) })
			publishers.Go(func() { m.count("n", 1000) })
			publishers.Go(func() { assert.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(5000))) })
		}
		publishers.Wait()
		synctest.Wait()
		distinct := make(map[string]bool)
		for _, id := range ids.All() {
			distinct[id] = true
		}
		assert.Equal(t, 6000*len(busKinds), len(distinct))
	})
}

func TestWithIDDoesNotDeduplicate(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		l := listen[int](m, "n")
		m.count("n", 2, mq.WithID("same"))
		assert.Equal(t, upTo(2), l.got())
	})
}

type (
	keyedByValue   struct{ Customer string }
	keyedByPointer struct{ Customer string }
)

func (v keyedByValue) MessageKey() string    { return v.Customer }
func (v *keyedByPointer) MessageKey() string { return v.Customer }

func TestAKeyIsTheOptionsOrElseTheValues(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		l := listen[mq.Message[any]](m, "a")
		m.publish("a", keyedByValue{"a"})
		m.publish("a", &keyedByValue{"b"})
		m.publish("a", keyedByPointer{"c"})
		m.publish("a", &keyedByPointer{"d"})
		m.publish("a", keyedByValue{"overruled"}, mq.WithKey("e"))
		require.NoError(t, mq.Topic[keyedByValue]("a").Publish(t.Context(), m.MQ, keyedByValue{"f"}))
		require.NoError(t, mq.Topic[keyedByPointer]("a").PublishBatch(t.Context(), m.MQ, []keyedByPointer{{"g"}, {"h"}}))
		m.publish("a", 1)
		keys := pluck(l.got(), func(msg mq.Message[any]) string { return msg.Key })
		assert.Equal(t, []string{"a", "b", "c", "d", "e", "f", "g", "h", ""}, keys)
	})
}

func TestAMessageThatNobodyTakes(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		l := listen[userDeleted](m, "user")
		m.publish("other", userDeleted{})
		m.publish("user", userCreated{})
		assert.EqualValues(t, 2, m.Stats().Unrouted)

		err := m.Publish("other", userDeleted{}, mq.WithMandatory())
		assert.ErrorIs(t, err, mq.ErrNoRoute)
		assert.ErrorContains(t, err, "other")
		assert.ErrorIs(t, m.Publish("user", userCreated{}, mq.WithMandatory()), mq.ErrNoRoute)
		assert.ErrorIs(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(2), mq.WithMandatory()), mq.ErrNoRoute)

		m.publish("user", userDeleted{"ann"}, mq.WithMandatory())
		assert.Equal(t, userDeleted{"ann"}, l.only())
	})
}

func TestNilIsRefusedAndEmptyIsNot(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		for _, topic := range []string{"routed", "unrouted"} {
			l := listen[any](m, "routed")
			for _, err := range []error{
				m.Publish(topic, nil),
				m.Publish(topic, (*userCreated)(nil)),
				m.Publish(topic, (*keyedByValue)(nil)),
				mq.Topic[*userCreated](topic).Publish(t.Context(), m.MQ, nil),
				mq.Topic[error](topic).Publish(t.Context(), m.MQ, nil),
				mq.Topic[*int](topic).PublishBatch(t.Context(), m.MQ, []*int{new(1), nil}),
				mq.Topic[any](topic).PublishBatch(t.Context(), m.MQ, []any{1, nil}),
			} {
				assert.ErrorIs(t, err, mq.ErrBadValue)
				assert.ErrorContains(t, err, "nil")
			}
			assert.Empty(t, l.got())
		}

		nilMap, nilSlice, empty := listen[map[string]int](m, "map"), listen[[]int](m, "slice"), listen[struct{}](m, "struct")
		m.publish("map", map[string]int(nil))
		m.publish("slice", []int(nil))
		m.publish("struct", struct{}{})
		assert.Nil(t, nilMap.only())
		assert.Nil(t, nilSlice.only())
		assert.Len(t, empty.got(), 1)
	})
}

func TestAnOptionInPlaceOfTheValueIsRefused(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		err := m.Publish("a", mq.WithKey("k"))
		assert.ErrorIs(t, err, mq.ErrBadValue)
		assert.ErrorContains(t, err, "the value comes before the options")
	})
}

func TestAZeroBusNamesTheMistake(t *testing.T) {
	var m mq.MQ
	const mistake = "mq: an MQ has to be made by NewMQ"
	assert.PanicsWithValue(t, mistake, func() { _ = m.Publish("a", 1) })
	assert.PanicsWithValue(t, mistake, func() { _, _ = m.Subscribe("a", func(int) {}) })
}

func TestADelayedMessageJoinsItsKeyWhenDue(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		start := time.Now()
		var calls recorder.List[string]
		m.subscribe("a", func(s string) { calls.Add(s + " at " + time.Since(start).String()) })
		key := mq.WithKey("k")
		m.publish("a", "late", key, mq.WithDelay(time.Hour))
		m.publish("a", "soon", key, mq.WithDelay(time.Hour), mq.WithDelay(time.Minute))
		m.publish("a", "soon too", key, mq.WithDelay(time.Minute))
		m.publish("a", "now", key, mq.WithDelay(0))
		m.settle()
		assert.Equal(t, []string{"now at 0s", "soon at 1m0s", "soon too at 1m0s", "late at 1h0m0s"}, calls.All())
	})
}

func TestADueMessageWaitsBehindItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		s := newTurnstile(m, "n", mq.WithConcurrency(4))
		m.publish("n", 2, mq.WithKey("k"), mq.WithDelay(time.Second))
		m.count("n", 2, mq.WithKey("k"))
		time.Sleep(time.Minute)
		m.publish("n", 3, mq.WithKey("k"))
		assert.Equal(t, []int{0}, s.started())
		s.open()
		assert.Equal(t, upTo(4), s.got())
	})
}

func TestTheLongestDelayDoesNotWrapAround(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		l := listen[int](m, "n")
		m.publish("n", 0, mq.WithDelay(math.MaxInt64))
		time.Sleep(1000 * time.Hour)
		assert.Empty(t, l.All())
		assert.Equal(t, []int{0}, numbersIn(m.leftovers()))
	})
}

func TestWaitCoversRetriesDelaysAndFollowOnPublishes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, retryEvery(time.Minute))
		m.subscribe("first", func(msg mq.Message[int]) error {
			if msg.Attempt == 1 {
				return errBoom
			}
			return m.Publish("second", 1, mq.WithDelay(time.Minute))
		})
		m.subscribe("second", func(int) { time.Sleep(time.Minute) })
		assert.Zero(t, elapsed(m.settle))

		m.publish("first", 1, mq.WithDelay(time.Minute))
		ctx := within(t, time.Minute/2)
		assert.Equal(t, m.Wait(ctx), ctx.Err())
		assert.Equal(t, 3*time.Minute+time.Minute/2, elapsed(m.settle))
	})
}

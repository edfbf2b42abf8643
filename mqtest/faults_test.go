package mqtest_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/mqtest"
)

// collect subscribes to pattern. The result may be read after Settle.
func collect(bus *mqtest.Bus, pattern string, opts ...mq.SubscribeOption) *[]mq.Message[int] {
	var got []mq.Message[int]
	must(bus.Subscribe(pattern, func(m mq.Message[int]) { got = append(got, m) }, opts...))
	return &got
}

func TestFailPublishFailsOnlyMatchesAndOnlySoOften(t *testing.T) {
	bus := mqtest.New(t)
	got := collect(bus, "#")
	bus.FailPublish("a.*", 2, errDown)
	bus.FailPublish("a.#", 1, errDeclined)

	var errs []error
	for n, topic := range []string{"a.x", "b", "a.y", "a.x", "a.x"} {
		errs = append(errs, bus.Publish(topic, n))
	}
	bus.Settle()
	assert.Equal(t, []error{errDown, nil, errDown, errDeclined, nil}, errs)
	assert.Equal(t, []int{1, 4}, values(*got))
	assert.Equal(t, []int{1, 4}, values(mqtest.Published[int](bus, "#")))
}

func TestFailPublishFailsABatchAsAWhole(t *testing.T) {
	bus := mqtest.New(t)
	got := collect(bus, "numbers")
	bus.FailPublish("numbers", 1, errDown)
	require.ErrorIs(t, numbers.PublishBatch(t.Context(), bus.MQ, []int{1, 2}), errDown)
	require.NoError(t, numbers.PublishBatch(t.Context(), bus.MQ, []int{3, 4}))
	bus.Settle()
	assert.Equal(t, []int{3, 4}, values(*got))
	assert.Equal(t, []int{3, 4}, values(mqtest.Published(bus, numbers)))
}

func TestZeroTimesEndsAnOutage(t *testing.T) {
	bus := mqtest.New(t)
	bus.FailPublish("a", math.MaxInt, errDown)
	bus.FailPublish("b", math.MaxInt, errDown)
	bus.FailPublish("a", 0, nil)
	assert.NoError(t, bus.Publish("a", 1))
	assert.ErrorIs(t, bus.Publish("b", 1), errDown)
}

func TestFailPublishRefusesNonsense(t *testing.T) {
	runBus(t, func(bus *mqtest.Bus) { bus.FailPublish("#", -1, errDown) }).failedWith(t, "times is -1")
	runBus(t, func(bus *mqtest.Bus) { bus.FailPublish("#", 1, nil) }).failedWith(t, "the error is nil")
}

func TestDuplicateDeliversTwiceWithOneID(t *testing.T) {
	for name, opts := range map[string][]mq.Option{"embedded": nil, "codec": {mq.WithCodec(mq.Msgpack)}} {
		t.Run(name, func(t *testing.T) {
			bus := mqtest.New(t, opts...)
			got := collect(bus, "#")
			bus.Duplicate("numbers")
			bus.Duplicate("numbers.#")
			check(bus.Publish("numbers", 1))
			check(numbers.PublishBatch(t.Context(), bus.MQ, []int{2, 3}, mq.WithKey("k")))
			check(bus.Publish("other", 4))
			bus.Settle()

			require.Equal(t, []int{1, 1, 2, 2, 3, 3, 4}, values(*got))
			published := mqtest.Published[int](bus, "#")
			require.Equal(t, []int{1, 2, 3, 4}, values(published))
			for _, msg := range *got {
				assert.Equal(t, published[msg.Value-1].ID(), msg.ID())
			}
			assert.NotEqual(t, published[1].ID(), published[2].ID())
		})
	}
}

func TestDuplicateWithoutRoomDoesNotFailThePublish(t *testing.T) {
	s := runBus(t, func(bus *mqtest.Bus) {
		sub := must(bus.Subscribe("numbers", func(int) {}))
		sub.Pause()
		defer sub.Resume()
		bus.Duplicate("#")
		assert.NoError(t, numbers.Publish(context.Background(), bus.MQ, 1))
		assert.Len(t, mqtest.Published(bus, numbers), 1)
	}, mq.WithCapacity(1, math.MaxInt))
	s.passed(t)
	assert.Contains(t, s.log(), "delivered only once")
}

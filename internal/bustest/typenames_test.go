package bustest

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

// twins returns values of two distinct types, both named bustest.deleted, and a handler of the second.
func twins(calls *recorder.List[int]) (first, second, handler any) {
	{
		type deleted struct{ ID int }
		first = deleted{1}
	}
	type deleted struct{ ID int }
	return first, deleted{2}, func(d deleted) { calls.Add(d.ID) }
}

func TestTypesOfOneNameAreDifferentEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls recorder.List[int]
		first, second, handler := twins(&calls)
		m := newBus(t)
		m.subscribe("a", handler)
		m.publish("a", first)
		m.publish("a", second)
		m.settle()
		assert.Equal(t, []int{2}, calls.All())
		assert.Len(t, m.logged("give both the same MessageType"), 1)
	})
}

func TestABusWithACodecRefusesASecondTypeOfOneName(t *testing.T) {
	first, second, handler := twins(new(recorder.List[int]))
	refuses := func(t *testing.T, newBus func() *testBus) {
		m := newBus()
		m.subscribe("a", handler, privately)
		m.publish("a", second)
		err := m.Publish("b", first)
		assert.ErrorIs(t, err, mq.ErrBadValue)
		assert.ErrorContains(t, err, "add a MessageType")

		m = newBus()
		m.publish("b", first)
		for _, err := range []error{
			errorOf(m.Subscribe("a", handler, privately)),
			errorOf(m.Subscribe("a", func(any) {}, privately, mq.WithTypes(second))),
		} {
			assert.ErrorIs(t, err, mq.ErrBadSubscription)
			assert.ErrorContains(t, err, "add a MessageType")
		}
	}
	inBubble(t, "codec", func(t *testing.T) { refuses(t, func() *testBus { return newBus(t, mq.WithCodec(mq.JSON)) }) })
	onBroker(t, "driver", func(t *testing.T, b testBroker) { refuses(t, func() *testBus { return b.bus() }) })
}

type (
	kindOfOrder  struct{ Kind string }
	kindOfRefund struct{ Kind string }
)

func (k kindOfOrder) MessageType() string  { return k.Kind }
func (k kindOfRefund) MessageType() string { return k.Kind }

func TestAnEmptyMessageTypeCountsAsNone(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		orders, refunds := listen[mq.Message[kindOfOrder]](m, "a"), listen[kindOfRefund](m, "a")
		m.publish("a", kindOfOrder{"placed"})
		require.Equal(t, "bustest.kindOfOrder", orders.only().Type())
		assert.Empty(t, refunds.got())
	})
}

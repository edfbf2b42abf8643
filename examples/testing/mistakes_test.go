package shop

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/mqtest"
)

// Each test here makes a mistake that the shop avoids, shows that a plain bus hides it, and then
// shows what brings it out.

func TestDuplicateCatchesAHandlerThatIsNotIdempotent(t *testing.T) {
	t.Parallel()
	charged := func(bus *mqtest.Bus) int {
		g := new(gateway)
		_, err := bus.Subscribe(TopicPlaced, func(ctx context.Context, o OrderPlaced) error {
			return g.charge(ctx, "card-1", o.Cents) // the mistake: it may have done so before
		})
		require.NoError(t, err)
		checkOut(t, bus)
		return g.charged
	}
	assert.Equal(t, 500, charged(mqtest.New(t)))

	bus := mqtest.New(t)
	bus.Duplicate("orders.#")
	assert.Equal(t, 1000, charged(bus))
}

func TestShuffleCatchesAnAssumptionAboutOrderAcrossKeys(t *testing.T) {
	t.Parallel()
	lost := func(bus *mqtest.Bus) []*mq.DeadLetter {
		require.NoError(t, StartBilling(bus.MQ, new(gateway).charge))
		require.NoError(t, Shop{Events: bus}.OpenAccount(t.Context(), order.Customer, "card-1"))
		require.NoError(t, bus.Publish(TopicPlaced, order, mq.WithKey(order.Order))) // the mistake: not the account's key
		bus.Settle()
		return bus.TakeDeadLetters()
	}
	assert.Empty(t, lost(mqtest.New(t)))

	var letters []*mq.DeadLetter
	for seed := range uint64(10) {
		bus := mqtest.New(t)
		bus.Shuffle(seed)
		letters = append(letters, lost(bus)...)
	}
	require.NotEmpty(t, letters)
	assert.ErrorIs(t, letters[0].Err, ErrNoAccount)
}

func TestCodecCatchesAFieldThatABrokerWouldLose(t *testing.T) {
	t.Parallel()
	type DiscountedOrder struct {
		Order  string
		coupon string // the mistake: no codec sees an unexported field
	}
	event := DiscountedOrder{Order: "o-1", coupon: "SPRING"}

	embedded := mqtest.New(t)
	require.NoError(t, embedded.Publish(TopicPlaced, event))
	assert.Equal(t, event, mqtest.Published[DiscountedOrder](embedded, TopicPlaced)[0].Value)

	err := mqtest.New(t, mq.WithCodec(mq.JSON)).Publish(TopicPlaced, event)
	require.ErrorIs(t, err, mq.ErrBadValue)
	assert.ErrorContains(t, err, "coupon")
}

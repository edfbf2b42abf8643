package shop

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/mqtest"
)

var order = OrderPlaced{Order: "o-1", Customer: "c-1", Cents: 500}

// gateway fails a number of times, and then records charges.
type gateway struct {
	failures int
	charged  int
}

var errGateway = errors.New("gateway timeout")

func (g *gateway) charge(_ context.Context, _ string, cents int) error {
	if g.failures > 0 {
		g.failures--
		return errGateway
	}
	g.charged += cents
	return nil
}

// checkOut opens an account, places an order, and waits for all that follows.
func checkOut(t *testing.T, bus *mqtest.Bus) {
	t.Helper()
	shop := Shop{Events: bus}
	require.NoError(t, shop.OpenAccount(t.Context(), order.Customer, "card-1"))
	require.NoError(t, shop.PlaceOrder(t.Context(), order))
	bus.Settle()
}

func TestPlacingAnOrderPublishesIt(t *testing.T) {
	t.Parallel()
	bus := mqtest.New(t)

	require.NoError(t, Shop{Events: bus}.PlaceOrder(t.Context(), order))

	placed := mqtest.Published[OrderPlaced](bus, "orders.*")
	require.Len(t, placed, 1)
	assert.Equal(t, order, placed[0].Value)
	assert.Equal(t, order.Customer, placed[0].Key)
}

func TestChargeIsRetriedFiveTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus, g, start := mqtest.New(t), &gateway{failures: 5}, time.Now()
		require.NoError(t, StartBilling(bus.MQ, g.charge))

		checkOut(t, bus)

		assert.Equal(t, 500, g.charged)
		assert.Equal(t, time.Second+time.Minute+3*time.Hour, time.Since(start))
	})
}

func TestSixthFailureMakesADeadLetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus, g := mqtest.New(t), &gateway{failures: 6}
		require.NoError(t, StartBilling(bus.MQ, g.charge))

		checkOut(t, bus)

		letters := bus.TakeDeadLetters() // without this, the test would fail
		require.Len(t, letters, 1)
		assert.ErrorIs(t, letters[0].Err, errGateway)

		require.NoError(t, bus.Redrive(t.Context(), letters...))
		bus.Settle()
		assert.Equal(t, 500, g.charged)
	})
}

func TestOutageReachesTheCustomer(t *testing.T) {
	t.Parallel()
	bus := mqtest.New(t)
	shop, errDown := Shop{Events: bus}, errors.New("connection refused")
	bus.FailPublish("orders.#", 1, errDown)

	require.ErrorIs(t, shop.PlaceOrder(t.Context(), order), errDown)
	assert.Empty(t, mqtest.Published[any](bus, "#"))

	require.NoError(t, shop.PlaceOrder(t.Context(), order))
	assert.Len(t, mqtest.Published[any](bus, "#"), 1)
}

func TestBillingSurvivesWhatABrokerDoes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(20) {
		bus, g := mqtest.New(t, mq.WithCodec(mq.JSON)), new(gateway)
		bus.Duplicate("#")
		bus.Shuffle(seed)
		require.NoError(t, StartBilling(bus.MQ, g.charge))

		checkOut(t, bus)

		require.Equal(t, 500, g.charged, "seed %d", seed)
	}
}

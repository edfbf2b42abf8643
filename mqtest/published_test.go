package mqtest_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/matcher"
	"github.com/mq/mq/mqtest"
)

const numbers mq.Topic[int] = "numbers"

func TestPublishedListsMatchesWithoutSubscribing(t *testing.T) {
	bus := mqtest.New(t, mq.WithSyntax(matcher.Syntax{Delimiter: "/", One: "+", Some: "#"}))
	check(bus.Publish("orders/paid", Order{ID: 1}, mq.WithKey("ann"), mq.WithID("one"), mq.WithHeader("h", "v")))
	check(bus.Publish("refunds/paid", Order{ID: 2}))
	require.ErrorIs(t, bus.Publish("orders/paid", Order{ID: 3}, mq.WithMandatory()), mq.ErrNoRoute)

	msgs := mqtest.Published[Order](bus, "orders/+")
	require.Equal(t, []Order{{ID: 1}}, values(msgs))
	assert.Equal(t, []string{"orders/paid", "ann", "one", "v"}, []string{msgs[0].Topic, msgs[0].Key, msgs[0].ID(), msgs[0].Header("h")})
	assert.Empty(t, bus.Stats().Subscriptions)
}

func TestPublishedPutsACauseBeforeItsEffect(t *testing.T) {
	// The kit hears of the second of a batch only after this observer has seen the first.
	effect := make(chan struct{})
	bus := mqtest.New(t, mq.WithObserver(func(e mq.Event) {
		if e.Kind == mq.EventPublished && e.Value() == 1 {
			<-effect
		}
	}))
	must(bus.Subscribe("numbers", func(n int) {
		if n == 2 {
			check(bus.Publish("effects", 3))
			close(effect)
		}
	}))
	check(numbers.PublishBatch(t.Context(), bus.MQ, []int{1, 2}))
	assert.Equal(t, []int{1, 2, 3}, values(mqtest.Published[int](bus, "#")))
}

func TestPublishedGivesCopies(t *testing.T) {
	for name, opts := range map[string][]mq.Option{"copied": nil, "shared": {mq.WithSharedValues()}, "encoded": {mq.WithCodec(mq.JSON)}} {
		t.Run(name, func(t *testing.T) {
			bus := mqtest.New(t, opts...)
			must(bus.Subscribe("orders", func(*Order) {}))
			order := &Order{1, []string{"tea"}}
			check(bus.Publish("orders", order))
			bus.Settle()

			order.Items[0] = "changed by the publisher"
			mqtest.Published[*Order](bus, "orders")[0].Value.Items[0] = "changed by the test"
			assert.Equal(t, []Order{{1, []string{"tea"}}}, values(mqtest.Published[Order](bus, "orders")))
		})
	}
}

type Refund struct{ ID int }

func (r Refund) String() string { return fmt.Sprint("refund ", r.ID) }

func TestPublishedFollowsTheRulesForHandlers(t *testing.T) {
	bus := mqtest.New(t)
	check(bus.Publish("events", Order{ID: 1}))
	check(bus.Publish("events", Refund{ID: 2}))
	check(bus.Publish("events", map[string]any{"ID": 3}))
	check(bus.Publish("events", 4))

	assert.Equal(t, []Order{{ID: 1}, {ID: 3}}, values(mqtest.Published[Order](bus, "#")))
	assert.Equal(t, []*Refund{{2}, {3}}, values(mqtest.Published[*Refund](bus, "#")))
	assert.Equal(t, []struct{ ID int8 }{{1}, {2}, {3}}, values(mqtest.Published[struct{ ID int8 }](bus, "#")))
	assert.Equal(t, []fmt.Stringer{Refund{2}}, values(mqtest.Published[fmt.Stringer](bus, "#")))
	assert.Equal(t, []int64{4}, values(mqtest.Published[int64](bus, "#")))
	assert.Len(t, mqtest.Published[any](bus, "#"), 4)
}

func TestPublishedFailsOnAValueThatDoesNotFit(t *testing.T) {
	runBus(t, func(bus *mqtest.Bus) {
		check(bus.Publish("orders", Order{ID: 300}))
		mqtest.Published[struct{ ID int8 }](bus, "orders")
	}).failedWith(t, "cannot read a message as struct { ID int8 }", `"orders"`, "ID: 300", "cannot convert")
}

func TestKitSeesWhatMiddlewareMade(t *testing.T) {
	rebuild := func(next mq.Handler) mq.Handler {
		return func(ctx context.Context, msg mq.Message[any]) error {
			return next(ctx, mq.Message[any]{Meta: mq.Meta{Topic: "eu." + msg.Topic}, Value: Order{ID: msg.Value.(int)}})
		}
	}
	bus := mqtest.New(t, mq.WithPublishMiddleware(rebuild))
	var ids []string
	must(bus.Subscribe("eu.*", func(m mq.Message[Order]) { ids = append(ids, m.ID()) }))
	bus.FailPublish("eu.*", 1, errDown)
	bus.Duplicate("eu.*")

	require.ErrorIs(t, bus.Publish("n", 1), errDown)
	require.NoError(t, bus.Publish("n", 2))
	bus.Settle()

	msgs := mqtest.Published[Order](bus, "eu.n")
	require.Equal(t, []Order{{ID: 2}}, values(msgs))
	assert.Equal(t, []string{msgs[0].ID(), msgs[0].ID()}, ids)
}

func TestPublishedLeavesOutARefusedBatch(t *testing.T) {
	bus := mqtest.New(t, mq.WithCapacity(2, math.MaxInt))
	must(bus.Subscribe("numbers", func(int) {}))
	require.ErrorIs(t, numbers.PublishBatch(t.Context(), bus.MQ, []int{1, 2, 3}), mq.ErrFull)
	require.ErrorIs(t, mq.Topic[int]("void").PublishBatch(t.Context(), bus.MQ, []int{4}, mq.WithID("x"), mq.WithMandatory()), mq.ErrNoRoute)
	check(numbers.PublishBatch(t.Context(), bus.MQ, []int{5, 6}))
	check(bus.Publish("void", 7, mq.WithID("x")))
	check(bus.Publish("void", 8, mq.WithID("x")))
	assert.Equal(t, []int{5, 6, 7, 8}, values(mqtest.Published[int](bus, "#")))
}

func TestPublishedKeepsEachPublishersOrder(t *testing.T) {
	t.Parallel()
	bus := mqtest.New(t)
	bus.Duplicate("#")
	must(bus.Subscribe("*", func(int) {}, mq.WithConcurrency(4)))
	var want []int
	for n := range 200 {
		want = append(want, n)
	}
	topics := []mq.Topic[int]{"a", "b", "c"}
	var wg sync.WaitGroup
	for _, topic := range topics {
		wg.Go(func() {
			for batch := range slices.Chunk(want, 2) {
				check(topic.PublishBatch(t.Context(), bus.MQ, batch))
			}
		})
	}
	wg.Wait()
	for _, topic := range topics {
		assert.Equal(t, want, values(mqtest.Published(bus, topic)))
	}
}

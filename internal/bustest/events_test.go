package bustest

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

// waysToConsume start a consumer of numbers that gives each attempt to handle.
var waysToConsume = map[string]func(m *testBus, handle func() error, opts ...mq.SubscribeOption){
	"handler": func(m *testBus, handle func() error, opts ...mq.SubscribeOption) {
		m.subscribe("n", func(int) error { return handle() }, opts...)
	},
	"batch": func(m *testBus, handle func() error, opts ...mq.SubscribeOption) {
		listenToBatches(m, func([]mq.Message[int]) error { return handle() }, opts...)
	},
	"pull": func(m *testBus, handle func() error, opts ...mq.SubscribeOption) {
		deliveries := pull(m, opts...).All(context.Background())
		go deliveries(func(d *mq.Delivery[int]) bool {
			if err := handle(); err != nil {
				return assert.NoError(m.t, d.Nack(err))
			}
			return assert.NoError(m.t, d.Ack())
		})
	},
}

// answering returns each outcome in turn, after a second's work.
func answering(outcomes ...error) func() error {
	return func() (err error) {
		time.Sleep(time.Second)
		err, outcomes = outcomes[0], outcomes[1:]
		return err
	}
}

func TestAnObserverSeesEachStep(t *testing.T) {
	for name, consume := range waysToConsume {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t, retryEvery(time.Minute))
			var events recorder.List[mq.Event]
			consume(m, answering(mq.Defer(time.Hour), errBoom, nil, mq.Reject(errBoom)), mq.WithName("mailer"), mq.WithObserver(events.Add))
			for n := range 2 {
				m.publish("n", n, mq.WithID(fmt.Sprint("id", n)))
				m.settle()
			}
			assert.Equal(t, []string{
				"id0/1 started 0s 0s",
				"id0/1 deferred 1s 1h0m0s",
				"id0/1 started 0s 0s",
				"id0/1 retried 1s 1m0s",
				"id0/2 started 0s 0s",
				"id0/2 acknowledged 1s 0s",
				"id1/1 started 0s 0s",
				"id1/1 dead-lettered 0s 0s",
			}, pluck(events.All(), func(e mq.Event) string {
				assert.Equal(t, "mailer", e.Subscription)
				assert.Equal(t, e.ID(), fmt.Sprint("id", e.Value()))
				assert.Equal(t, e.Kind == mq.EventRetried || e.Kind == mq.EventDeadLettered, e.Err == errBoom) //nolint:errorlint // the very error
				return fmt.Sprintf("%s/%d %s %v %v", e.ID(), e.Attempt, e.Kind, e.Duration, e.Delay)
			}))
		})
	}
}

func TestABusObserverSeesEachAcceptedPublishOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events recorder.List[string]
		m := newBus(t, roomFor(3), mq.WithObserver(func(e mq.Event) {
			events.Add(fmt.Sprint(e.Kind, " ", e.Topic, " ", e.Value()))
		}))
		listen[int](m, "n").Pause()
		listen[int](m, "n").Pause()
		m.publish("n", 7)
		m.publish("nobody", 8)
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(2)))
		require.ErrorIs(t, m.Publish("n", 9), mq.ErrFull)
		require.ErrorIs(t, m.Publish("nobody", 9, mq.WithMandatory()), mq.ErrNoRoute)
		assert.Equal(t, []string{"published n 7", "unrouted nobody 8", "published n 0", "published n 1"}, events.All())
	})
}

func TestObserversAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard recorder.List[string]
		observer := func(name string) mq.DefaultOption {
			return mq.WithObserver(func(e mq.Event) {
				if e.Kind == mq.EventAcknowledged {
					heard.Add(name + ":" + e.Subscription)
				}
			})
		}
		m := newBus(t, observer("bus1"), observer("bus2"), observer("bus3"))
		listen[int](m, "n", mq.WithName("a"), observer("own"))
		listen[int](m, "n", mq.WithName("b"), observer("other"))
		m.publish("n", 0)
		m.settle()
		assert.Equal(t, []string{"bus1:a", "bus1:b", "bus2:a", "bus2:b", "bus3:a", "bus3:b", "other:b", "own:a"}, slices.Sorted(slices.Values(heard.All())))
	})
}

func TestAnObserverSharesNoData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events recorder.List[mq.Event]
		m := newBus(t, mq.WithObserver(func(e mq.Event) { e.Value().(basket).spoil(); events.Add(e) }))
		l := listen[basket](m, "a")
		for _, topic := range []string{"a", "nobody"} {
			mine := fullBasket()
			m.publish(topic, mine)
			mine.spoil()
		}
		require.Equal(t, fullBasket(), l.only())
		l.only().spoil()
		require.Len(t, events.All(), 4)
		for _, e := range events.All() {
			assert.Equal(t, fullBasket(), e.Value(), e.Kind)
		}
	})
}

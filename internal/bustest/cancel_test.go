package bustest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

func TestTheBusesContextShutsItDownAndDropsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{}
		ctx, sigterm := context.WithCancel(context.WithValue(t.Context(), key{}, "v"))
		m := newBus(t, mq.WithContext(ctx))
		var got recorder.List[int]
		sub := m.subscribe("n", func(ctx context.Context, n int) error {
			time.Sleep(ms)
			assert.Equal(t, "v", ctx.Value(key{}))
			got.Add(n)
			return ctx.Err()
		})
		m.count("n", 100)
		sigterm()
		<-sub.Done()
		assert.Equal(t, upTo(100), got.All())
		assert.Same(t, mq.ErrMQClosed, m.Publish("n", 0))
		assert.NoError(t, m.Close())
		assert.Same(t, mq.ErrMQClosed, newBus(t, mq.WithContext(ctx)).Publish("n", 0), "one that has ended already")
	})
}

// unwatchable is a context whose end no watcher hears of, as if it were always late.
type unwatchable struct{ context.Context }

func (unwatchable) Done() <-chan struct{} { return nil }

func TestACancellationTakesEffectAtOnce(t *testing.T) {
	mandatory := mq.WithMandatory()
	for name, check := range map[string]func(*testing.T, *testBus, *mq.Subscription){
		"Publish": func(t *testing.T, m *testBus, _ *mq.Subscription) {
			assert.ErrorIs(t, m.Publish("n", 1, mandatory), mq.ErrNoRoute)
		},
		"a Topic": func(t *testing.T, m *testBus, _ *mq.Subscription) {
			require.NoError(t, numbers.Publish(t.Context(), m.MQ, 1))
			assert.EqualValues(t, 1, m.Stats().Unrouted)
		},
		"a batch": func(t *testing.T, m *testBus, _ *mq.Subscription) {
			assert.ErrorIs(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(2), mandatory), mq.ErrNoRoute)
		},
		"the name": func(t *testing.T, m *testBus, _ *mq.Subscription) {
			assert.NoError(t, errorOf(m.Subscribe("n", func(int) {}, mq.WithName("ws"))))
		},
		"Redrive": func(t *testing.T, m *testBus, _ *mq.Subscription) {
			letters, _ := m.ListDeadLetters(t.Context(), "", 0)
			assert.ErrorIs(t, m.Redrive(t.Context(), letters...), mq.ErrNoRoute)
			assert.Len(t, m.letters(), 1)
		},
		"Err": func(t *testing.T, _ *testBus, sub *mq.Subscription) { assert.ErrorIs(t, sub.Err(), context.Canceled) },
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t)
			ctx, cancel := context.WithCancel(t.Context())
			sub := m.subscribe("n", func(int) error { return mq.Reject(nil) }, mq.WithName("ws"), mq.WithContext(unwatchable{ctx}))
			require.NoError(t, numbers.Publish(t.Context(), m.MQ, 0))
			m.settle()
			cancel()
			check(t, m, sub)
		})
	}
	inBubble(t, "a member's name and type, during its last call", func(t *testing.T) {
		m := newBus(t)
		ctx, cancel := context.WithCancel(t.Context())
		m.subscribe("n", func(int) { time.Sleep(time.Second) }, inWorkers, mq.WithName("ws"), mq.WithContext(unwatchable{ctx}))
		m.publish("n", 0)
		synctest.Wait()
		cancel()
		m.subscribe("n", func(int64) {}, inWorkers, mq.WithName("ws"))
		m.settle()
		assert.Error(t, errorOf(m.Subscribe("n", func(int) {}, mq.WithName("ws"))), "the name is the new member's")
	})
}

func TestWhatAnEndedSubscriptionDropsIsLogged(t *testing.T) {
	for by, end := range map[string]func(*testBus){
		"WithContext": func(m *testBus) { listen[int](m, "n", mq.WithContext(within(m.t, ms))).Pause(); m.count("n", 3) },
		"Evict":       func(m *testBus) { listen[int](m, "n", roomFor(3), mq.WithOverflow(mq.Evict)).Pause(); m.count("n", 4) },
		"its group": func(m *testBus) {
			listen[int](m, "n", inWorkers).Pause()
			m.count("n", 3)
			require.NoError(m.t, m.DeleteGroup(m.t.Context(), "workers"))
		},
	} {
		inBubble(t, by, func(t *testing.T) {
			m := newBus(t)
			end(m)
			time.Sleep(time.Second)
			lines := m.logged("dropped")
			require.Len(t, lines, 1)
			assert.Contains(t, lines[0], "messages=3")
			assert.Contains(t, lines[0], by)
		})
	}
}

func TestAnInterruptedCallUsesNoAttempt(t *testing.T) {
	for name, fail := range map[string]func(error) error{
		"its error":     func(err error) error { return err },
		"another error": func(error) error { return errors.New("connection closed") },
		"Reject of it":  func(err error) error { return mq.Reject(fmt.Errorf("query: %w", err)) },
	} {
		interrupted := func(ctx context.Context, _ int) error { <-ctx.Done(); return fail(ctx.Err()) }
		inBubble(t, name+", alone", func(t *testing.T) {
			m := newBus(t, mq.WithMaxAttempts(1))
			m.subscribe("n", interrupted, mq.WithContext(within(t, time.Second)))
			m.publish("n", 1)
			assert.Empty(t, m.letters())
			assert.Len(t, m.logged("messages=1"), 1)
		})
		member := func(t *testing.T, m *testBus) {
			sub := m.subscribe("n", interrupted, inWorkers, mq.WithContext(within(t, time.Second)))
			m.publish("n", 1)
			<-sub.Done()
			next := listen[mq.Message[int]](m, "n", inWorkers)
			synctest.Wait()
			assert.Equal(t, 1, next.only().Attempt)
			assert.Empty(t, m.letters())
		}
		inBubble(t, name+", in a group", func(t *testing.T) { member(t, newBus(t, mq.WithMaxAttempts(1))) })
		onBroker(t, name+", on a driver", func(t *testing.T, b testBroker) { member(t, b.bus(mq.WithMaxAttempts(1))) })
	}
	inBubble(t, "a Reject of its own is still a dead letter", func(t *testing.T) {
		m := newBus(t)
		m.subscribe("n", func(ctx context.Context, _ int) error { <-ctx.Done(); return mq.Reject(errBoom) }, mq.WithContext(within(t, time.Second)))
		m.publish("n", 1)
		assert.ErrorIs(t, m.onlyLetter().Err, errBoom)
	})
}

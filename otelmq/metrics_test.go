package otelmq_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/mq/mq"
	"github.com/mq/mq/otelmq"
)

func TestErrorTypes(t *testing.T) {
	for want, handler := range map[string]func(context.Context, int) error{
		"_OTHER":   func(context.Context, int) error { return mq.RetryAfter(time.Second, errDeclined) },
		"rejected": func(context.Context, int) error { return fmt.Errorf("paying: %w", mq.Reject(errDeclined)) },
		"timeout":  func(ctx context.Context, _ int) error { <-ctx.Done(); return ctx.Err() },
		"panic": func(_ context.Context, n int) error {
			if n == 1 {
				runtime.Goexit()
			}
			panic(mq.Defer(time.Second))
		},
	} {
		inBubble(t, want, func(t *testing.T) {
			b := newBackend(t)
			m := b.newBus(mq.WithMaxAttempts(1), mq.WithTimeout(time.Second))
			subscribe(t, m, paid, handler, mq.WithName("s"))
			publish(t, m, 1, 2)
			settle(t, m)
			assert.Equal(t, counts{"s " + want: 2}, b.counts("messaging.process.duration"))
			assert.Len(t, b.spans("process s"), 2)
		})
	}
}

func TestCounts(t *testing.T) {
	inBubble(t, "a deferral is no failure", func(t *testing.T) {
		b := newBackend(t)
		m := b.newBus()
		results := []error{mq.Defer(time.Second), nil}
		subscribe(t, m, paid, func(int) (err error) { err, results = results[0], results[1:]; return err }, mq.WithName("s"))
		publish(t, m, 1)
		settle(t, m)
		assert.Equal(t, counts{"s": 2}, b.counts("messaging.process.duration"))
		assert.Equal(t, counts{"s deferred": 1, "s acknowledged": 1}, b.counts("mq.message.outcomes"))
	})

	inBubble(t, "publishes that nobody takes", func(t *testing.T) {
		b := newBackend(t)
		m := b.newBus()
		publish(t, m, 1, 2)
		require.ErrorIs(t, paid.Publish(t.Context(), m, 3, mq.WithMandatory()), mq.ErrNoRoute)
		assert.Equal(t, counts{"bus": 2}, b.counts("mq.unrouted.messages"))
		assert.Equal(t, counts{"bus": 2, "no_route": 1}, b.counts("messaging.client.sent.messages"))
	})
}

func TestTimes(t *testing.T) {
	inBubble(t, "the wait is for the handler, not for a delay, a retry or a redrive", func(t *testing.T) {
		b := newBackend(t)
		m := b.newBus(mq.WithMaxAttempts(2))
		subscribe(t, m, paid, func(n int) error {
			time.Sleep(3 * time.Second)
			if n == 2 {
				return errDeclined
			}
			return nil
		}, mq.WithName("s"))
		require.NoError(t, paid.PublishBatch(t.Context(), m, []int{1, 2}, mq.WithDelay(time.Hour)))
		letter := <-m.DeadLetters()
		time.Sleep(time.Hour)
		letter.Value = 3
		require.NoError(t, m.Redrive(t.Context(), letter))
		settle(t, m)
		assert.Equal(t, counts{"s": 3}, b.counts("mq.backlog.wait"))
		assert.Equal(t, map[string]float64{"s": 3}, b.seconds("mq.backlog.wait"))
		assert.Equal(t, map[string]float64{"s": 6, "s _OTHER": 6}, b.seconds("messaging.process.duration"))
	})

	inBubble(t, "a publish takes as long as it waits for room", func(t *testing.T) {
		b := newBackend(t)
		m := b.newBus(mq.WithPublishTimeout(5 * time.Second))
		subscribe(t, m, paid, func(int) {}, mq.WithCapacity(1, 1<<20)).Pause()
		publish(t, m, 1)
		require.ErrorIs(t, paid.Publish(t.Context(), m, 2), mq.ErrFull)
		assert.Equal(t, map[string]float64{"bus": 0, "full": 5}, b.seconds("messaging.client.operation.duration"))
	})
}

func TestLevels(t *testing.T) {
	inBubble(t, "follow the bus until it shuts down", func(t *testing.T) {
		b := newBackend(t)
		m := b.newBus()
		release := make(chan struct{})
		sub := subscribe(t, m, paid, func(n int) error {
			if n == 0 {
				return mq.Reject(errDeclined)
			}
			<-release
			return nil
		}, mq.WithName("s"), mq.WithConcurrency(2))
		publish(t, m, 0, 1, 2, 3, 4)
		require.NoError(t, paid.Publish(t.Context(), m, 5, mq.WithDelay(time.Second)))
		synctest.Wait()
		for metric, want := range map[string]int64{
			"mq.backlog.depth": 5, "mq.backlog.in_flight": 2, "mq.backlog.delayed": 1, "mq.workers": 2, "mq.dead_letters": 1,
			"mq.backlog.size": sub.Stats().Bytes,
		} {
			assert.Equal(t, counts{"s": want}, b.counts(metric), metric)
		}

		close(release)
		settle(t, m)
		require.NoError(t, sub.Unsubscribe())
		synctest.Wait()
		assert.Equal(t, counts{"_OTHER": 1}, b.counts("mq.dead_letters"), "the letter outlives its subscription")
		require.NoError(t, m.Close())
		assert.Empty(t, b.counts("mq.dead_letters"))
	})

	inBubble(t, "add up over subscriptions and buses that share a label", func(t *testing.T) {
		b := newBackend(t)
		for range 2 {
			m := b.newBus()
			subscribe(t, m, paid, func(int) {}).Pause()
			subscribe(t, m, paid, func(int) {}).Pause()
			publish(t, m, 1)
		}
		assert.Equal(t, counts{"orders.paid": 4}, b.counts("mq.backlog.depth"))
	})
}

func TestCardinality(t *testing.T) {
	visit := func(t *testing.T, m *mq.MQ, topic mq.Topic[int], opts ...mq.SubscribeOption) {
		sub := subscribe(t, m, topic, func(int) {}, opts...)
		require.NoError(t, topic.Publish(t.Context(), m, 1))
		require.NoError(t, sub.Unsubscribe())
		<-sub.Done()
	}

	inBubble(t, "subscriptions that come and go make a bounded number of series", func(t *testing.T) {
		b := newBackend(t, otelmq.WithLabelLimit(2))
		m := b.newBus()
		for i := range 100 {
			visit(t, m, paid)
			visit(t, m, mq.Topic[int](fmt.Sprint("reply.", i)))
		}
		for i := range 10 {
			visit(t, m, paid, mq.WithName(fmt.Sprint("client-", i)))
		}
		assert.Equal(t, counts{"orders.paid": 100, "reply.0": 1, "client-0": 1, "client-1": 1, "_OTHER": 99 + 8},
			b.counts("messaging.client.consumed.messages"))
	})

	inBubble(t, "topics, keys and error texts make none", func(t *testing.T) {
		b := newBackend(t)
		m := b.newBus()
		subscribe(t, m, "user.*", func(n int) error { return mq.Reject(fmt.Errorf("no user %d", n)) })
		for i := range 50 {
			require.NoError(t, m.Publish(fmt.Sprint("user.", i), i, mq.WithKey(fmt.Sprint(i))))
		}
		settle(t, m)
		all := b.collect()
		assert.Len(t, all, 12)
		for name, metric := range all {
			if sum, ok := metric.Data.(metricdata.Sum[int64]); ok {
				assert.Len(t, sum.DataPoints, 1, name)
			} else {
				assert.Len(t, metric.Data.(metricdata.Histogram[float64]).DataPoints, 1, name)
			}
		}
	})

	assert.PanicsWithValue(t, "otelmq: WithLabelLimit: the limit is negative", func() { otelmq.WithLabelLimit(-1) })
}

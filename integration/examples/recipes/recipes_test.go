package recipes

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

// deliver publishes the numbers below n to a handler, and waits until they are settled.
func deliver(t *testing.T, n int, handler any, opts ...mq.SubscribeOption) mq.Stats {
	t.Helper()
	m := mq.NewMQ(mq.WithLogger(slog.New(slog.DiscardHandler)))
	_, err := m.Subscribe("numbers", handler, opts...)
	require.NoError(t, err)
	for i := range n {
		require.NoError(t, m.Publish("numbers", i))
	}
	require.NoError(t, m.Wait(t.Context()))
	require.NoError(t, m.Close())
	return m.Stats()
}

func TestPerSecond(t *testing.T) {
	for name, timeout := range map[string]time.Duration{"no timeout": 0, "a timeout shorter than the wait": 70 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				stats := deliver(t, 21, func(ctx context.Context, _ int) error { return ctx.Err() },
					mq.WithMiddleware(PerSecond(4)), mq.WithTimeout(timeout), mq.WithMaxAttempts(1), mq.WithConcurrency(3))
				require.EqualValues(t, 21, stats.Acknowledged)
				require.InDelta(t, 5, time.Since(start).Seconds(), 0.001)
			})
		})
	}
}

func TestMatching(t *testing.T) {
	m := mq.NewMQ()
	var got []string
	_, err := m.Subscribe("sensors.#", func(msg mq.Message[int]) { got = append(got, msg.Topic) },
		Matching(regexp.MustCompile(`^sensors\.floor[1-3]\.`)))
	require.NoError(t, err)
	for _, topic := range []string{"sensors.floor1.heat", "sensors.floor4.heat", "sensors.floor12.heat", "sensors.floor3.door.a"} {
		require.NoError(t, m.Publish(topic, 1))
	}
	require.NoError(t, m.Close())
	require.Equal(t, []string{"sensors.floor1.heat", "sensors.floor3.door.a"}, got)
}

func TestBreakerRidesOutAnOutage(t *testing.T) {
	outage := func(opts ...mq.SubscribeOption) (stats mq.Stats) {
		synctest.Test(t, func(t *testing.T) {
			recovery := time.Now().Add(time.Minute)
			stats = deliver(t, 100, func(int) error {
				if time.Now().Before(recovery) {
					return errors.New("the service is down")
				}
				return nil
			}, opts...)
		})
		return stats
	}
	require.EqualValues(t, 100, outage().DeadLettered, "without a breaker")

	stats := outage(mq.WithMiddleware(Breaker(20 * time.Second)))
	require.EqualValues(t, 100, stats.Acknowledged)
	require.LessOrEqual(t, stats.Retried, uint64(6+2), "six failures open it, and one follows each pause")
}

func TestBadMessagesDoNotOpenTheBreaker(t *testing.T) {
	stats := deliver(t, 20, func(int) error { return mq.Reject(nil) }, mq.WithMiddleware(Breaker(time.Millisecond)))
	require.EqualValues(t, 20, stats.DeadLettered)
	require.Zero(t, stats.Deferred)
}

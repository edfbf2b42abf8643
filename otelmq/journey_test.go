package otelmq_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/memdriver"
)

// journey follows one order through a retry, a dead letter, a redrive and a follow-on publish. The
// two buses may be the same.
func journey(t *testing.T, b *backend, publisher, worker *mq.MQ) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var fixed atomic.Bool
	subscribe(t, worker, paid, func(ctx context.Context, order int) error {
		if !fixed.Load() {
			return errDeclined
		}
		return shipped.Publish(ctx, worker, order)
	}, mq.WithGroup("billing"), mq.WithMaxAttempts(2), mq.WithBackoff(mq.Steps(time.Millisecond)))
	mailed := make(chan struct{})
	subscribe(t, publisher, shipped, func(ctx context.Context, _ int) {
		_, span := b.tracer.Start(ctx, "smtp")
		span.End()
		close(mailed)
	}, mq.WithName("mail"), mq.WithPrivateQueue())

	letters := worker.DeadLetters()
	b.within(ctx, "checkout", func(ctx context.Context) error { return paid.Publish(ctx, publisher, 7) })
	letter := receive(ctx, t, letters)
	fixed.Store(true)
	// Through JSON, as after a restart: nothing but the headers can carry the trace.
	saved, err := letter.MarshalJSON()
	require.NoError(t, err)
	var restored mq.DeadLetter
	require.NoError(t, restored.UnmarshalJSON(saved))
	require.NoError(t, worker.Redrive(ctx, &restored))
	receive(ctx, t, mailed)
	require.NoError(t, worker.Close())
	require.NoError(t, publisher.Close())

	assert.ElementsMatch(t, []string{
		"checkout",
		"checkout > send",
		"checkout > send > process billing: card declined",
		"checkout > send > process billing: card declined",
		"checkout > send > dead-letter billing: card declined",
		"checkout > send > process billing",
		"checkout > send > process billing > send",
		"checkout > send > process billing > send > process mail",
		"checkout > send > process billing > send > process mail > smtp",
	}, b.paths())
	for metric, want := range map[string]counts{
		"messaging.client.sent.messages":      {"bus": 2},
		"messaging.client.operation.duration": {"bus": 2},
		"messaging.client.consumed.messages":  {"billing": 3, "mail": 1},
		"messaging.process.duration":          {"billing _OTHER": 2, "billing": 1, "mail": 1},
		"mq.backlog.wait":                     {"billing": 2, "mail": 1},
		"mq.message.outcomes":                 {"billing retried": 1, "billing dead-lettered": 1, "billing acknowledged": 1, "mail acknowledged": 1},
	} {
		assert.Equal(t, want, b.counts(metric), metric)
	}
}

func receive[T any](ctx context.Context, t *testing.T, from <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-ctx.Done():
		require.NoError(t, ctx.Err())
	}
	return v
}

func TestJourneyInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend(t)
		m := b.newBus()
		journey(t, b, m, m)
	})
}

func TestJourneyOverADriver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, broker := newBackend(t), memdriver.New(memdriver.Config{})
		journey(t, b, b.newBus(mq.WithDriver(broker.Connect())), b.newBus(mq.WithDriver(broker.Connect())))
	})
}

package otelmq_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/mq/mq"
	"github.com/mq/mq/otelmq"
)

func TestSpans(t *testing.T) {
	inBubble(t, "have the kinds and attributes of the conventions", func(t *testing.T) {
		b := newBackend(t, otelmq.WithAttributes(attribute.String("bus", "shop")))
		m := b.newBus()
		subscribe(t, m, "orders.*", func(int) error { return mq.Reject(errDeclined) }, mq.WithGroup("billing"))
		require.NoError(t, paid.Publish(t.Context(), m, 7, mq.WithID("order-7"), mq.WithKey("ann@example.com")))
		settle(t, m)

		send, process, letter := b.spans("send")[0], b.spans("process billing")[0], b.spans("dead-letter billing")[0]
		want := map[string]any{
			"bus": "shop", "messaging.system.name": "mq", "messaging.operation.name": "send", "messaging.operation.type": "send",
			"messaging.destination.name": "orders.paid", "messaging.message.id": "order-7",
		}
		assert.Equal(t, want, attributesOf(send.Attributes))
		want["messaging.operation.name"], want["messaging.operation.type"] = "process", "process"
		want["messaging.destination.subscription.name"], want["messaging.consumer.group.name"] = "billing", "billing"
		want["mq.message.attempt"], want["error.type"] = int64(1), "rejected"
		assert.Equal(t, want, attributesOf(process.Attributes))
		want["messaging.operation.name"], want["messaging.operation.type"] = "dead-letter", "settle"
		want["mq.dead_letter.reason"], want["error.type"] = "rejected", "_OTHER"
		assert.Equal(t, want, attributesOf(letter.Attributes))

		assert.Equal(t, []trace.SpanKind{trace.SpanKindProducer, trace.SpanKindConsumer, trace.SpanKindClient},
			[]trace.SpanKind{send.SpanKind, process.SpanKind, letter.SpanKind})
		assert.Equal(t, codes.Error, process.Status.Code)
		assert.Equal(t, send.SpanContext.SpanID(), process.Links[0].SpanContext.SpanID())
		assert.Equal(t, "https://opentelemetry.io/schemas/1.45.0", send.InstrumentationScope.SchemaURL)
	})

	inBubble(t, "go around the bus's middleware, which sees the trace", func(t *testing.T) {
		b := newBackend(t)
		m := b.newBus(mq.WithMiddleware(func(next mq.Handler) mq.Handler {
			return func(ctx context.Context, msg mq.Message[any]) error {
				ctx, span := b.tracer.Start(ctx, "middleware")
				defer span.End()
				return next(ctx, msg)
			}
		}))
		subscribe(t, m, paid, func(int) {})
		publish(t, m, 1)
		settle(t, m)
		assert.Contains(t, b.paths(), "send > process orders.paid > middleware")
	})

	inBubble(t, "show messages that no handler got", func(t *testing.T) {
		b := newBackend(t)
		m := b.newBus()
		subscribe(t, m, paid, func(int) {}, mq.WithName("small"), mq.WithCapacity(1, 1<<20), mq.WithOverflow(mq.DropOldest)).Pause()
		subscribe(t, m, paid, func(int) error { return mq.Reject(errDeclined) }, mq.WithName("strict"), mq.WithFailKey())
		require.NoError(t, paid.PublishBatch(t.Context(), m, []int{1}, mq.WithKey("k")))
		require.NoError(t, paid.PublishBatch(t.Context(), m, []int{2}, mq.WithKey("k")))
		settle(t, m)
		assert.Contains(t, b.paths(), "send > drop small")
		assert.Equal(t, counts{"small dropped": 1, "strict dead-lettered": 2}, b.counts("mq.message.outcomes"))
		assert.Len(t, b.spans("process strict"), 1)
		assert.Equal(t, "key failed", attributesOf(b.spans("dead-letter strict")[1].Attributes)["mq.dead_letter.reason"])
	})

	inBubble(t, "hold valid text of a bounded length", func(t *testing.T) {
		b := newBackend(t)
		m := b.newBus()
		subscribe(t, m, "#", func(int) error { return mq.Reject(fmt.Errorf("\xff%s", strings.Repeat("x", 5000))) }, mq.WithName("a\xff"))
		require.NoError(t, m.Publish("b\xff", 1))
		settle(t, m)
		span := b.spans("process a\uFFFD")[0]
		assert.Equal(t, "b\uFFFD", attributesOf(span.Attributes)["messaging.destination.name"])
		assert.Equal(t, "\uFFFD"+strings.Repeat("x", 1023), span.Status.Description)
	})
}

func TestPropagation(t *testing.T) {
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	foreign := func(flags string) mq.PublishOption {
		return mq.WithHeader("traceparent", "00-"+traceID+"-b7ad6b7169203331-"+flags)
	}

	inBubble(t, "a header is the parent where the context has no span", func(t *testing.T) {
		b := newBackend(t)
		m := b.newBus()
		subscribe(t, m, paid, func(int) {}, mq.WithName("s"))
		require.NoError(t, paid.Publish(t.Context(), m, 1, foreign("01")))
		require.NoError(t, paid.Publish(t.Context(), m, 2, mq.WithHeader("traceparent", "nonsense")))
		b.within(t.Context(), "own", func(ctx context.Context) error { return paid.Publish(ctx, m, 3, foreign("01")) })
		settle(t, m)
		assert.Subset(t, b.paths(), []string{"? > send > process s", "send > process s", "own > send > process s"})
		assert.Equal(t, traceID, b.spans("process s")[0].SpanContext.TraceID().String())
	})

	inBubble(t, "a trace that is not sampled has no spans, but is counted", func(t *testing.T) {
		b := newBackend(t)
		m := b.newBus()
		subscribe(t, m, paid, func(int) error { return mq.Reject(errDeclined) }, mq.WithName("s"))
		require.NoError(t, paid.Publish(t.Context(), m, 1, foreign("00")))
		settle(t, m)
		assert.Empty(t, b.paths())
		assert.Equal(t, counts{"s rejected": 1}, b.counts("messaging.process.duration"))
	})

	inBubble(t, "a message without a trace does not join the subscription's", func(t *testing.T) {
		b := newBackend(t)
		m := b.newBus()
		b.within(t.Context(), "startup", func(ctx context.Context) error {
			subscribe(t, m, paid, func(int) {}, mq.WithName("s"), mq.WithContext(ctx))
			return nil
		})
		letter := &mq.DeadLetter{Subscription: "s", Message: mq.Message[any]{Meta: mq.Meta{Topic: string(paid)}, Value: 1}}
		require.NoError(t, m.Redrive(t.Context(), letter))
		settle(t, m)
		assert.Equal(t, []string{"startup", "process s"}, b.paths())
	})

	inBubble(t, "another propagator carries baggage", func(t *testing.T) {
		b := newBackend(t, otelmq.WithPropagator(propagation.Baggage{}))
		m := b.newBus()
		var tenant string
		subscribe(t, m, paid, func(ctx context.Context, _ int) { tenant = baggage.FromContext(ctx).Member("tenant").Value() })
		bag, err := baggage.Parse("tenant=acme")
		require.NoError(t, err)
		require.NoError(t, paid.Publish(baggage.ContextWithBaggage(t.Context(), bag), m, 1))
		settle(t, m)
		assert.Equal(t, "acme", tenant)
	})
}

func TestBatches(t *testing.T) {
	forward := func(t *testing.T, m *mq.MQ, result error) {
		_, err := paid.SubscribeBatch(m, func(ctx context.Context, _ []mq.Message[int]) error {
			assert.NoError(t, shipped.Publish(ctx, m, 0))
			return result
		}, mq.WithName("bulk"), mq.WithBatch(3, 1<<20, time.Second), mq.WithMaxAttempts(1))
		require.NoError(t, err)
	}

	inBubble(t, "one of a single trace stays in it", func(t *testing.T) {
		b := newBackend(t)
		m := b.newBus()
		forward(t, m, mq.BatchError{0: nil})
		require.NoError(t, paid.PublishBatch(t.Context(), m, []int{1, 2, 3}))
		settle(t, m)
		assert.ElementsMatch(t, []string{"send", "send > process bulk", "send > process bulk > send"}, b.paths())
		assert.EqualValues(t, 3, attributesOf(b.spans("process bulk")[0].Attributes)["messaging.batch.message_count"])
		assert.Equal(t, counts{"bus": 4}, b.counts("messaging.client.sent.messages"))
		assert.Equal(t, counts{"bus": 2}, b.counts("messaging.client.operation.duration"))
		assert.Equal(t, counts{"bulk": 3}, b.counts("messaging.client.consumed.messages"))
		assert.Equal(t, counts{"bulk": 1}, b.counts("messaging.process.duration"))
	})

	inBubble(t, "one of several traces links to each, and a failed member's letter is in its own", func(t *testing.T) {
		b := newBackend(t)
		m := b.newBus()
		forward(t, m, mq.BatchError{1: errDeclined})
		for _, name := range []string{"a", "b", "c"} {
			b.within(t.Context(), name, func(ctx context.Context) error { return paid.Publish(ctx, m, 1, mq.WithID(name)) })
		}
		settle(t, m)
		assert.Subset(t, b.paths(), []string{"process bulk: member 1 of the batch: card declined", "b > send > dead-letter bulk: card declined"})
		links := b.spans("process bulk")[0].Links
		require.Len(t, links, 3)
		for i, name := range []string{"a", "b", "c"} {
			assert.Equal(t, b.spans(name)[0].SpanContext.TraceID(), links[i].SpanContext.TraceID())
			assert.Equal(t, name, attributesOf(links[i].Attributes)["messaging.message.id"])
		}
		assert.Equal(t, counts{"bulk acknowledged": 2, "bulk dead-lettered": 1}, b.counts("mq.message.outcomes"))
	})

	inBubble(t, "a refused publish fails as a whole", func(t *testing.T) {
		b := newBackend(t)
		m := b.newBus()
		subscribe(t, m, paid, func(int) {}, mq.WithCapacity(2, 1<<20))
		require.ErrorIs(t, paid.PublishBatch(t.Context(), m, []int{1, 2, 3}), mq.ErrFull)
		assert.Equal(t, counts{"full": 3}, b.counts("messaging.client.sent.messages"))
		assert.Equal(t, codes.Error, b.spans("send")[0].Status.Code)
	})
}

func TestPullers(t *testing.T) {
	inBubble(t, "each lease is a span, from Receive until it is settled or lost", func(t *testing.T) {
		b := newBackend(t)
		m := b.newBus()
		puller, err := paid.Pull(m, mq.WithName("p"), mq.WithLease(time.Minute))
		require.NoError(t, err)
		next := func() *mq.Delivery[int] {
			deliveries, err := puller.Receive(t.Context(), 1)
			require.NoError(t, err)
			return deliveries[0]
		}
		publish(t, m, 1)
		next() // never settled
		second := next()
		time.Sleep(2 * time.Second)
		require.NoError(t, second.Nack(errDeclined))
		third := next()
		b.within(otelmq.Extract(t.Context(), third.Meta), "work", func(context.Context) error { return third.Ack() })

		assert.Equal(t, []string{
			"send", "send > process p: mq: lease lost: it ended before the message was settled",
			"send > process p: card declined", "send > process p", "send > work",
		}, b.paths())
		span := b.spans("process p")[1]
		assert.Equal(t, 2*time.Second, span.EndTime.Sub(span.StartTime))
		assert.Equal(t, map[string]float64{"p lease_lost": 60, "p _OTHER": 2, "p": 0}, b.seconds("messaging.process.duration"))
		assert.Equal(t, counts{"p retried": 2, "p acknowledged": 1}, b.counts("mq.message.outcomes"))
	})
}

func TestConcurrentTracesStayApart(t *testing.T) {
	const publishers, each = 4, 100
	b := newBackend(t)
	m := b.newBus()
	for _, name := range []string{"a", "b"} {
		subscribe(t, m, paid, func(ctx context.Context, msg mq.Message[int]) {
			assert.Equal(t, msg.Header("expected"), trace.SpanContextFromContext(ctx).TraceID().String())
		}, mq.WithName(name), mq.WithConcurrency(4))
	}
	var wg sync.WaitGroup
	for range publishers {
		wg.Go(func() {
			for i := range each {
				ctx, span := b.tracer.Start(t.Context(), "request")
				assert.NoError(t, paid.Publish(ctx, m, i, mq.WithHeader("expected", span.SpanContext().TraceID().String())))
				span.End()
			}
		})
	}
	wg.Wait()
	settle(t, m)
	assert.Equal(t, counts{"a": publishers * each, "b": publishers * each}, b.counts("messaging.process.duration"))
	assert.Len(t, b.exporter.GetSpans(), 4*publishers*each)
}

package command_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/mq/mq"
	"github.com/mq/mq/otelmq"
)

func TestATraceCrossesEachDriverAndARedrive(t *testing.T) {
	onEachDriver(t, func(t *testing.T, url string) {
		tracers := sdktrace.NewTracerProvider()
		instrument := otelmq.Instrument(otelmq.WithTracerProvider(tracers))
		worker := busOn(t, url, instrument)
		letters := worker.DeadLetters()
		orders, err := mq.Topic[order]("orders").Pull(worker, mq.WithGroup("g"))
		require.NoError(t, err)

		ctx, checkout := tracers.Tracer("shop").Start(t.Context(), "checkout")
		defer checkout.End()
		nextInTrace := func() *mq.Delivery[order] {
			got, err := orders.Receive(t.Context(), 1)
			require.NoError(t, err)
			carried := trace.SpanContextFromContext(otelmq.Extract(t.Context(), got[0].Meta))
			assert.Equal(t, checkout.SpanContext().TraceID(), carried.TraceID())
			return got[0]
		}
		require.NoError(t, busOn(t, url, instrument).PublishContext(ctx, "orders", order{7}))
		require.NoError(t, nextInTrace().Nack(mq.Reject(assert.AnError)))
		succeed(t, "", "dead", "redrive", "-url", url, (<-letters).ID())
		require.NoError(t, nextInTrace().Ack())
	})
}

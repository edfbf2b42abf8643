package otelmq_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/mq/mq"
	"github.com/mq/mq/otelmq"
)

func ExampleInstrument() {
	exporter := tracetest.NewInMemoryExporter()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter))
	m := mq.NewMQ(otelmq.Instrument(otelmq.WithTracerProvider(tracers)))

	_, err := m.Subscribe("orders.*", func(order mq.Message[int]) error {
		if order.Attempt == 1 {
			return errors.New("card declined")
		}
		return nil
	}, mq.WithName("billing"))
	if err != nil {
		log.Fatal(err)
	}
	ctx, checkout := tracers.Tracer("shop").Start(context.Background(), "checkout")
	if err := errors.Join(m.PublishContext(ctx, "orders.paid", 7), m.Close()); err != nil {
		log.Fatal(err)
	}

	for _, span := range exporter.GetSpans() {
		if span.SpanKind == trace.SpanKindConsumer && span.SpanContext.TraceID() == checkout.SpanContext().TraceID() {
			fmt.Printf("%s %q\n", span.Name, span.Status.Description)
		}
	}
	// Output:
	// process billing "card declined"
	// process billing ""
}

func ExampleExtract() {
	m := mq.NewMQ(otelmq.Instrument())
	const jobs mq.Topic[string] = "jobs"
	puller, err := jobs.Pull(m)
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	fromElsewhere := mq.WithHeader("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")
	if err := jobs.Publish(ctx, m, "resize", fromElsewhere); err != nil {
		log.Fatal(err)
	}

	for job := range puller.All(ctx) {
		ctx := otelmq.Extract(ctx, job.Meta)
		fmt.Println(job.Value, "in trace", trace.SpanContextFromContext(ctx).TraceID(), job.Ack())
		break
	}
	if err := m.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: resize in trace 0af7651916cd43dd8448eb211c80319c <nil>
}

package otelmq_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/rounds"
	"github.com/mq/mq/otelmq"
)

const round = 500 // messages

// BenchmarkCost sets what otelmq adds to a message beside the SDK calls that it makes for one. Run
// it with -cpu 1, so that no work hides on another core. The contenders take turns, so that a busy
// machine slows them alike.
func BenchmarkCost(b *testing.B) {
	sampling := func(s sdktrace.Sampler) trace.TracerProvider {
		return sdktrace.NewTracerProvider(sdktrace.WithSampler(s), sdktrace.WithSyncer(tracetest.NewNoopExporter()))
	}
	for _, c := range []struct {
		name    string
		tracers trace.TracerProvider
	}{
		{"sampled", sampling(sdktrace.AlwaysSample())},
		{"unsampled", sampling(sdktrace.NeverSample())},
		{"metrics", tracenoop.NewTracerProvider()},
	} {
		b.Run(c.name, func(b *testing.B) {
			meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
			on := otelmq.Instrument(otelmq.WithTracerProvider(c.tracers), otelmq.WithMeterProvider(meters))
			ns := medians(b, throughBus(b), throughBus(b, on), bareCalls(b, c.tracers, meters))
			b.ReportMetric(ns[0], "off-ns/msg")
			b.ReportMetric(ns[1], "on-ns/msg")
			b.ReportMetric(ns[2], "sdk-ns/msg")
			b.ReportMetric((ns[1]-ns[0])/ns[2], "added/sdk")
		})
	}
}

func BenchmarkProfileLabels(b *testing.B) {
	ns := medians(b, throughBus(b), throughBus(b, mq.WithProfileLabels()))
	b.ReportMetric(ns[0], "off-ns/msg")
	b.ReportMetric(ns[1], "on-ns/msg")
}

// medians runs the contenders in turn, and returns the median time per message of each.
func medians(b *testing.B, contenders ...func()) []float64 {
	times := make([][]time.Duration, len(contenders))
	for _, i := range rounds.Interleave(b.Loop, len(contenders)) {
		start := time.Now()
		contenders[i]()
		times[i] = append(times[i], time.Since(start))
	}
	b.ReportMetric(0, "ns/op")
	var ns []float64
	for _, t := range times {
		ns = append(ns, float64(rounds.Median(t))/round)
	}
	return ns
}

func throughBus(b *testing.B, opts ...mq.Option) func() {
	m := mq.NewMQ(opts...)
	b.Cleanup(func() { require.NoError(b, m.Close()) })
	_, err := paid.Subscribe(m, func(context.Context, mq.Message[int]) error { return nil }, mq.WithName("billing"))
	require.NoError(b, err)
	return func() {
		for i := range round {
			if err := paid.Publish(context.Background(), m, 1000+i); err != nil {
				b.Fatal(err)
			}
		}
		settle(b, m)
	}
}

// bareCalls makes the same two spans and six measurements with no bus, and with every argument that
// can be made ahead of time so made.
func bareCalls(b *testing.B, tracers trace.TracerProvider, meters metric.MeterProvider) func() {
	tracer, meter := tracers.Tracer("bare"), meters.Meter("bare")
	counter := func(name string) metric.Int64Counter {
		c, err := meter.Int64Counter(name)
		require.NoError(b, err)
		return c
	}
	histogram := func(name string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name)
		require.NoError(b, err)
		return h
	}
	sent, consumed, outcomes := counter("sent"), counter("consumed"), counter("outcomes")
	sending, waiting, processing := histogram("sending"), histogram("waiting"), histogram("processing")

	system, sub := semconv.MessagingSystemNameKey.String("mq"), semconv.MessagingDestinationSubscriptionName("billing")
	send := []attribute.KeyValue{system, semconv.MessagingOperationName("send"), semconv.MessagingOperationTypeSend}
	process := []attribute.KeyValue{system, sub, semconv.MessagingOperationName("process"), semconv.MessagingOperationTypeProcess}
	topic := semconv.MessagingDestinationName(string(paid))
	sendSpan := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(append(send, topic)...)}
	processSpan := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(append(process, topic)...)}
	idAndAttempt := []attribute.KeyValue{semconv.MessagingMessageID("0123456789abcdef0123-4567"), attribute.Int("mq.message.attempt", 1)}
	sampledSpan := trace.WithAttributes(append(append(process, topic), idAndAttempt...)...)
	addSend, addProcess := []metric.AddOption{metric.WithAttributes(send...)}, []metric.AddOption{metric.WithAttributes(process...)}
	addOutcome := []metric.AddOption{metric.WithAttributes(system, sub, attribute.String("mq.outcome", "acknowledged"))}
	recordSend, recordProcess := []metric.RecordOption{metric.WithAttributes(send...)}, []metric.RecordOption{metric.WithAttributes(process...)}
	recordWait := []metric.RecordOption{metric.WithAttributes(system, sub)}
	var propagator propagation.TextMapPropagator = propagation.TraceContext{}
	headers := propagation.MapCarrier{}

	return func() {
		background := context.Background()
		for range round {
			start := time.Now()
			ctx, span := tracer.Start(background, "send", sendSpan...)
			if span.IsRecording() {
				span.SetAttributes(idAndAttempt[:1]...)
			}
			propagator.Inject(ctx, headers)
			sent.Add(ctx, 1, addSend...)
			sending.Record(ctx, time.Since(start).Seconds(), recordSend...)
			span.End()

			consumed.Add(background, 1, addProcess...)
			waiting.Record(background, time.Since(start).Seconds(), recordWait...)
			start = time.Now()
			ctx = propagator.Extract(background, headers)
			if parent := trace.LinkFromContext(ctx); parent.SpanContext.IsSampled() {
				ctx, span = tracer.Start(ctx, "process billing", processSpan[0], sampledSpan, trace.WithLinks(parent))
			} else {
				ctx, span = tracer.Start(ctx, "process billing", processSpan...)
			}
			processing.Record(ctx, time.Since(start).Seconds(), recordProcess...)
			span.End()
			outcomes.Add(background, 1, addOutcome...)
		}
	}
}

package otelmq_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/mq/mq"
	"github.com/mq/mq/otelmq"
)

const (
	paid    mq.Topic[int] = "orders.paid"
	shipped mq.Topic[int] = "orders.shipped"
)

var (
	errDeclined = errors.New("card declined")
	quiet       = mq.WithLogger(slog.New(slog.DiscardHandler))
)

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// backend is OpenTelemetry's SDK, exporting into memory.
type backend struct {
	t        *testing.T
	exporter *tracetest.InMemoryExporter
	reader   *sdkmetric.ManualReader
	tracer   trace.Tracer // the application's own
	option   mq.Option
}

func newBackend(t *testing.T, opts ...otelmq.Option) *backend {
	b := &backend{t: t, exporter: tracetest.NewInMemoryExporter(), reader: sdkmetric.NewManualReader()}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSyncer(b.exporter))
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(b.reader))
	b.tracer = tracers.Tracer("application")
	b.option = otelmq.Instrument(append(opts, otelmq.WithTracerProvider(tracers), otelmq.WithMeterProvider(meters))...)
	return b
}

func (b *backend) newBus(opts ...mq.Option) *mq.MQ {
	m := mq.NewMQ(append(opts, b.option, quiet)...)
	b.t.Cleanup(func() { _ = m.Close() }) // some tests leave a backlog
	return m
}

// within runs f in a span of the application.
func (b *backend) within(ctx context.Context, name string, f func(context.Context) error) {
	b.t.Helper()
	ctx, span := b.tracer.Start(ctx, name)
	defer span.End()
	require.NoError(b.t, f(ctx))
}

// paths gives each ended span as the names from its root down, with its error if it has failed.
func (b *backend) paths() []string {
	spans := b.exporter.GetSpans()
	var path func(tracetest.SpanStub) string
	path = func(s tracetest.SpanStub) string {
		if !s.Parent.IsValid() {
			return s.Name
		}
		for _, parent := range spans {
			if parent.SpanContext.SpanID() == s.Parent.SpanID() && parent.SpanContext.TraceID() == s.SpanContext.TraceID() {
				return path(parent) + " > " + s.Name
			}
		}
		return "? > " + s.Name
	}
	var paths []string
	for _, s := range spans {
		paths = append(paths, strings.TrimSuffix(path(s)+": "+s.Status.Description, ": "))
	}
	return paths
}

func (b *backend) spans(name string) tracetest.SpanStubs {
	return slices.DeleteFunc(b.exporter.GetSpans(), func(s tracetest.SpanStub) bool { return s.Name != name })
}

func attributesOf(attrs []attribute.KeyValue) map[string]any {
	all := make(map[string]any)
	for _, a := range attrs {
		all[string(a.Key)] = a.Value.AsInterface()
	}
	return all
}

func (b *backend) collect() map[string]metricdata.Metrics {
	var collected metricdata.ResourceMetrics
	require.NoError(b.t, b.reader.Collect(context.Background(), &collected))
	byName := make(map[string]metricdata.Metrics)
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			byName[m.Name] = m
		}
	}
	return byName
}

// seriesName joins a series' subscription, outcome and error type, or is "bus" if it has none.
func seriesName(set attribute.Set) string {
	var parts []string
	for _, key := range []attribute.Key{"messaging.destination.subscription.name", "mq.outcome", "error.type"} {
		if v, ok := set.Value(key); ok {
			parts = append(parts, v.AsString())
		}
	}
	return cmp.Or(strings.Join(parts, " "), "bus")
}

type counts = map[string]int64

// counts returns a sum's value, or a histogram's count, for each series.
func (b *backend) counts(metric string) counts {
	all := make(counts)
	switch data := b.collect()[metric].Data.(type) {
	case metricdata.Sum[int64]:
		for _, p := range data.DataPoints {
			all[seriesName(p.Attributes)] += p.Value
		}
	case metricdata.Histogram[float64]:
		for _, p := range data.DataPoints {
			all[seriesName(p.Attributes)] += int64(p.Count)
		}
	}
	return all
}

// seconds returns a histogram's sum for each series.
func (b *backend) seconds(metric string) map[string]float64 {
	all := make(map[string]float64)
	for _, p := range b.collect()[metric].Data.(metricdata.Histogram[float64]).DataPoints {
		all[seriesName(p.Attributes)] += p.Sum
	}
	return all
}

func subscribe(t testing.TB, m *mq.MQ, pattern mq.Topic[int], handler any, opts ...mq.SubscribeOption) *mq.Subscription {
	t.Helper()
	sub, err := m.Subscribe(string(pattern), handler, opts...)
	require.NoError(t, err)
	return sub
}

func publish(t testing.TB, m *mq.MQ, values ...int) {
	t.Helper()
	for _, v := range values {
		require.NoError(t, paid.Publish(context.Background(), m, v))
	}
}

func settle(t testing.TB, m *mq.MQ) {
	t.Helper()
	require.NoError(t, m.Wait(context.Background()))
}

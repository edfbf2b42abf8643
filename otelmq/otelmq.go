// Package otelmq gives a bus OpenTelemetry traces and metrics, named by version 1.45.0 of the
// messaging semantic conventions.
//
//	m := mq.NewMQ(otelmq.Instrument())
//
// The trace context travels in a message's headers, so one trace runs from the publisher to every
// handler, through retries, dead letters, redrives and any driver. Metrics are labelled by
// subscription, never by a message's topic or key.
package otelmq

import (
	"cmp"
	"context"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/sealed"
)

// ScopeName is the instrumentation scope of all spans and metrics, for views that select by it.
const ScopeName = "github.com/mq/mq/otelmq"

// Instrument returns the option that turns on traces and metrics. Several buses may share it, and
// their figures then add up. The meter provider keeps a bus in memory until the bus is shut down.
func Instrument(opts ...Option) mq.Option {
	c := configure(opts)
	t := &telemetry{
		tracer:     c.tracers.Tracer(ScopeName, trace.WithSchemaURL(semconv.SchemaURL)),
		propagator: c.propagator,
		metrics:    newMetrics(c.meters.Meter(ScopeName, metric.WithSchemaURL(semconv.SchemaURL))),
		labels:     newLabels(c.attributes, c.labelLimit),
	}
	return bus.WithTelemetry(t)
}

// Extract returns ctx within the trace of msg. It is for a pulled message, or one of a batch or a
// dead letter; the context of any other handler is in the trace already. Of the options, only
// [WithPropagator] matters.
func Extract(ctx context.Context, msg mq.Meta, opts ...Option) context.Context {
	return configure(opts).propagator.Extract(ctx, &carrier{msg: message.Meta{Attributes: *sealed.Of[message.Attributes](&msg)}})
}

// An Option configures [Instrument]. Of two of a kind the last wins, but attributes add up.
type Option func(*config)

type config struct {
	tracers    trace.TracerProvider
	meters     metric.MeterProvider
	propagator propagation.TextMapPropagator
	attributes []attribute.KeyValue
	labelLimit int
}

func configure(opts []Option) config {
	c := config{labelLimit: 128}
	for _, opt := range opts {
		opt(&c)
	}
	c.tracers = cmp.Or(c.tracers, otel.GetTracerProvider())
	c.meters = cmp.Or(c.meters, otel.GetMeterProvider())
	if c.propagator == nil {
		// The global one carries nothing until it is set, which would cut every trace in two.
		if c.propagator = otel.GetTextMapPropagator(); len(c.propagator.Fields()) == 0 {
			c.propagator = propagation.TraceContext{}
		}
	}
	return c
}

// WithTracerProvider sets where spans go. The default, and nil, is the global provider.
func WithTracerProvider(p trace.TracerProvider) Option { return func(c *config) { c.tracers = p } }

// WithMeterProvider sets where metrics go. The default, and nil, is the global provider.
func WithMeterProvider(p metric.MeterProvider) Option { return func(c *config) { c.meters = p } }

// WithPropagator sets how a trace is written into headers. The default, and nil, is the global
// propagator if that has been set by then, and else W3C Trace Context.
func WithPropagator(p propagation.TextMapPropagator) Option {
	return func(c *config) { c.propagator = p }
}

// WithAttributes adds attributes to every span and metric, such as one that tells buses apart.
func WithAttributes(attrs ...attribute.KeyValue) Option {
	return func(c *config) { c.attributes = slices.Concat(c.attributes, attrs) }
}

// WithLabelLimit sets how many names of subscriptions and groups become labels, by default 128.
// Unnamed subscriptions are labelled by their pattern, and have as many again. Later ones share the
// label "_OTHER". It panics if n is negative.
func WithLabelLimit(n int) Option {
	if n < 0 {
		panic("otelmq: WithLabelLimit: the limit is negative")
	}
	return func(c *config) { c.labelLimit = n }
}

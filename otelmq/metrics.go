package otelmq

import (
	"context"
	"iter"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/bus"
)

// In seconds. A handler in the same process often takes microseconds, and a backlog can be hours old.
var (
	durationBuckets = metric.WithExplicitBucketBoundaries(
		0.00001, 0.0001, 0.0005, 0.001, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)
	waitBuckets = metric.WithExplicitBucketBoundaries(
		0.0001, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30, 60, 300, 900, 3600)
)

// levels are read from the bus when a reader collects, and cost nothing in between.
var levels = [...]struct {
	name, unit, description string
	of                      func(backlog.Stats) int64
}{
	{"mq.backlog.depth", "{message}", "Unsettled messages, including those in flight and delayed.",
		func(f backlog.Stats) int64 { return int64(f.Unsettled) }},
	{"mq.backlog.in_flight", "{message}", "Messages in a handler call, or pulled.",
		func(f backlog.Stats) int64 { return int64(f.Claimed) }},
	{"mq.backlog.delayed", "{message}", "Messages that wait for a retry or a delay.",
		func(f backlog.Stats) int64 { return int64(f.Timed) }},
	{"mq.backlog.size", "By", "Size of the backlog and the stored dead letters.",
		func(f backlog.Stats) int64 { return f.Bytes }},
	{"mq.workers", "{worker}", "Handler calls in progress.",
		func(f backlog.Stats) int64 { return int64(f.Calls) }},
	{"mq.dead_letters", "{message}", "Dead letters stored in this process.",
		func(f backlog.Stats) int64 { return int64(f.Letters) }},
}

type metrics struct {
	meter                               metric.Meter
	sent, unrouted, consumed, outcomes  metric.Int64Counter
	sendDuration, processDuration, wait metric.Float64Histogram
	levels                              [len(levels)]metric.Int64ObservableUpDownCounter
}

func newMetrics(meter metric.Meter) metrics {
	counter := func(name, description string) metric.Int64Counter {
		return usable(meter.Int64Counter(name, metric.WithUnit("{message}"), metric.WithDescription(description)))
	}
	m := metrics{
		meter:           meter,
		sent:            usable(messagingconv.NewClientSentMessages(meter)).Inst(),
		consumed:        usable(messagingconv.NewClientConsumedMessages(meter)).Inst(),
		sendDuration:    usable(messagingconv.NewClientOperationDuration(meter, durationBuckets)).Inst(),
		processDuration: usable(messagingconv.NewProcessDuration(meter, durationBuckets)).Inst(),
		unrouted:        counter("mq.unrouted.messages", "Published messages that no subscription took."),
		outcomes:        counter("mq.message.outcomes", "Messages by what became of them; a retry or deferral counts each time."),
		wait: usable(meter.Float64Histogram("mq.backlog.wait", metric.WithUnit("s"), waitBuckets,
			metric.WithDescription("Time from a publish, a redrive or the end of a delay to the first attempt."))),
	}
	for i, l := range levels {
		m.levels[i] = usable(meter.Int64ObservableUpDownCounter(l.name, metric.WithUnit(l.unit), metric.WithDescription(l.description)))
	}
	return m
}

// usable reports err to OpenTelemetry's error handler. An instrument that comes with one still works.
func usable[T any](instrument T, err error) T {
	report(err)
	return instrument
}

func report(err error) {
	if err != nil {
		otel.Handle(err)
	}
}

// Watch implements bus.Telemetry.
func (t *telemetry) Watch(backlogs iter.Seq2[bus.Identity, backlog.Stats]) (stop func()) {
	instruments := make([]metric.Observable, len(levels))
	for i, level := range t.metrics.levels {
		instruments[i] = level
	}
	registration, err := t.metrics.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		sums := make(map[*label][len(levels)]int64) // subscriptions may share a label
		for s, figures := range backlogs {
			l := t.labels.of(s)
			sum := sums[l]
			for i := range levels {
				sum[i] += levels[i].of(figures)
			}
			sums[l] = sum
		}
		for l, sum := range sums {
			for i, level := range t.metrics.levels {
				o.ObserveInt64(level, sum[i], l.set)
			}
		}
		return nil
	}, instruments...)
	report(err)
	return func() {
		if registration != nil {
			report(registration.Unregister())
		}
	}
}

package otelmq

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/message"
)

// telemetry turns what a bus reports into spans and measurements.
type telemetry struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
	metrics    metrics
	labels     *labels
}

var _ bus.Telemetry = (*telemetry)(nil)

// Send implements bus.Telemetry.
func (t *telemetry) Send(ctx context.Context, first message.Meta, count int, now time.Time) (context.Context, []bus.Header, func(error)) {
	c := t.newCall(&t.labels.send, first, now)
	c.count = count
	if !trace.SpanContextFromContext(ctx).IsValid() { // a message that is passed on may bring its own trace
		ctx = t.propagator.Extract(ctx, &c.carrier)
	}
	switch c.begin(ctx, []attribute.KeyValue{topicOf(first)}); {
	case !c.span.IsRecording():
	case count == 1:
		c.setAttributes(idOf(first))
	default:
		c.setAttributes(semconv.MessagingBatchMessageCount(count))
	}
	t.propagator.Inject(c.ctx, &c.carrier)
	return c.ctx, c.written, c.endSend
}

// Process implements bus.Telemetry.
func (t *telemetry) Process(ctx context.Context, s bus.Identity, msg message.Meta) (context.Context, func(error)) {
	c := t.newCall(&t.labels.of(s).process, msg, time.Now())
	c.beginChild(ctx)
	return c.ctx, c.endProcess
}

// ProcessBatch implements bus.Telemetry. A span has one parent, so it joins the trace of its
// messages only if they all have the same. It links to each in any case.
func (t *telemetry) ProcessBatch(ctx context.Context, s bus.Identity, msgs []message.Meta) (context.Context, func(error)) {
	c := t.newCall(&t.labels.of(s).process, msgs[0], time.Now())
	links := make([]trace.Link, len(msgs))
	for i, msg := range msgs {
		c.msg = msg
		links[i] = trace.LinkFromContext(c.resume(context.Background()), details(msg)...)
	}
	first := links[0].SpanContext.TraceID()
	if slices.ContainsFunc(links, func(l trace.Link) bool { return l.SpanContext.TraceID() != first }) {
		ctx = untraced(ctx)
	} else {
		c.msg = msgs[0]
		ctx = c.resume(ctx)
	}
	c.begin(ctx, []attribute.KeyValue{semconv.MessagingBatchMessageCount(len(msgs))}, trace.WithLinks(links...))
	return c.ctx, func(err error) { c.processed(batchFailure(err)) }
}

// Pulled implements bus.Telemetry. The span is made afterwards, so that none is kept open for
// a message that is never settled.
func (t *telemetry) Pulled(s bus.Identity, msg message.Meta, received time.Time, err error) {
	c := t.newCall(&t.labels.of(s).process, msg, received)
	c.beginChild(context.Background(), trace.WithTimestamp(received))
	c.processed(err)
}

// Observe implements bus.Telemetry.
func (t *telemetry) Observe(s bus.Identity, e bus.Event) {
	ctx := context.Background()
	switch e.Kind {
	case bus.EventPublished: // Send has counted it
	case bus.EventUnrouted:
		t.metrics.unrouted.Add(ctx, 1, t.labels.whole.add...)
	case bus.EventStarted:
		t.started(ctx, t.labels.of(s), e.Meta)
	default:
		t.settled(ctx, t.labels.of(s), e)
	}
}

func (t *telemetry) started(ctx context.Context, l *label, msg message.Meta) {
	t.metrics.consumed.Add(ctx, 1, l.process.add...)
	header := msg.Header(bus.ReadyHeader)
	if msg.Attempt > 1 || header == "" {
		return
	}
	if ready, err := strconv.ParseInt(header, 10, 64); err == nil {
		wait := max(time.Since(time.Unix(0, ready)), 0) // the publisher's clock may be ahead
		t.metrics.wait.Record(ctx, wait.Seconds(), l.record...)
	}
}

// settled counts an outcome. One that may come without an attempt gets a span of its own.
func (t *telemetry) settled(ctx context.Context, l *label, e bus.Event) {
	t.metrics.outcomes.Add(ctx, 1, l.outcomes[e.Kind].add...)
	switch e.Kind {
	case bus.EventDropped:
		c := t.newCall(&l.drop, e.Meta, time.Now())
		c.beginChild(ctx)
		c.end()
	case bus.EventDeadLettered:
		c := t.newCall(&l.deadLetter, e.Meta, time.Now())
		c.beginChild(ctx)
		defer c.end()
		c.setAttributes(reasonKey.String(e.Reason))
		fail(c.span, cmp.Or(e.Err, errors.New(e.Reason)))
	}
}

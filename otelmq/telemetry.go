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

	"github.com/mq/mq"
	"github.com/mq/mq/internal/backdoor"
)

// telemetry turns what a bus reports into spans and measurements.
type telemetry struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
	metrics    metrics
	labels     *labels
}

var _ backdoor.Telemetry[mq.Meta, mq.Event, mq.Figures] = (*telemetry)(nil)

var (
	producer = trace.WithSpanKind(trace.SpanKindProducer)
	consumer = trace.WithSpanKind(trace.SpanKindConsumer)
	client   = trace.WithSpanKind(trace.SpanKindClient)
)

// describe returns the attributes of a span: those of its operation, then more.
func (op *operation) describe(more ...attribute.KeyValue) trace.SpanStartOption {
	return trace.WithAttributes(slices.Concat(op.attrs, more)...)
}

func topicOf(msg mq.Meta) attribute.KeyValue {
	return semconv.MessagingDestinationName(text(msg.Topic))
}
func idOf(msg mq.Meta) attribute.KeyValue      { return semconv.MessagingMessageID(text(msg.ID())) }
func attemptOf(msg mq.Meta) attribute.KeyValue { return attemptKey.Int(msg.Attempt) }

// Send implements backdoor.Telemetry.
func (t *telemetry) Send(ctx context.Context, first mq.Meta, count int) (context.Context, []backdoor.Header, func(error)) {
	op, headers, start := &t.labels.send, &carrier{msg: first}, time.Now()
	if !trace.SpanContextFromContext(ctx).IsValid() { // a message that is passed on may bring its own trace
		ctx = t.propagator.Extract(ctx, headers)
	}
	what := semconv.MessagingBatchMessageCount(count)
	if count == 1 {
		what = idOf(first)
	}
	ctx, span := t.tracer.Start(ctx, op.spanName, producer, op.describe(topicOf(first), what))
	t.propagator.Inject(ctx, headers)
	return ctx, headers.written, func(err error) {
		defer span.End()
		s := op.conclude(span, err)
		t.metrics.sent.Add(ctx, int64(count), s.add...)
		t.metrics.sendDuration.Record(ctx, time.Since(start).Seconds(), s.record...)
	}
}

// resume returns ctx within the trace of msg, or within none. A span in the context of a
// subscription is not kept, or all its messages would join one endless trace.
func (t *telemetry) resume(ctx context.Context, msg mq.Meta) context.Context {
	return t.propagator.Extract(untraced(ctx), &carrier{msg: msg})
}

func untraced(ctx context.Context) context.Context {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ctx
	}
	return trace.ContextWithSpanContext(ctx, trace.SpanContext{})
}

// startFor starts a span about one message, as the child of its publish.
func (t *telemetry) startFor(ctx context.Context, op *operation, kind trace.SpanStartOption, msg mq.Meta, at time.Time) (context.Context, trace.Span) {
	ctx = t.resume(ctx, msg)
	return t.tracer.Start(ctx, op.spanName, kind, trace.WithTimestamp(at),
		op.describe(topicOf(msg), idOf(msg), attemptOf(msg)), trace.WithLinks(trace.LinkFromContext(ctx)))
}

// Process implements backdoor.Telemetry.
func (t *telemetry) Process(ctx context.Context, s backdoor.Subscription, msg mq.Meta) (context.Context, func(error)) {
	op, start := &t.labels.of(s).process, time.Now()
	ctx, span := t.startFor(ctx, op, consumer, msg, start)
	return ctx, func(err error) { t.processed(ctx, op, span, start, failure(err)) }
}

// ProcessBatch implements backdoor.Telemetry. A span has one parent, so it joins the trace of its
// messages only if they all have the same. It links to each in any case.
func (t *telemetry) ProcessBatch(ctx context.Context, s backdoor.Subscription, msgs []mq.Meta) (context.Context, func(error)) {
	op, start := &t.labels.of(s).process, time.Now()
	links := make([]trace.Link, len(msgs))
	for i, msg := range msgs {
		links[i] = trace.LinkFromContext(t.resume(context.Background(), msg), topicOf(msg), idOf(msg), attemptOf(msg))
	}
	first := links[0].SpanContext.TraceID()
	if slices.ContainsFunc(links, func(l trace.Link) bool { return l.SpanContext.TraceID() != first }) {
		ctx = untraced(ctx)
	} else {
		ctx = t.resume(ctx, msgs[0])
	}
	ctx, span := t.tracer.Start(ctx, op.spanName, consumer,
		op.describe(semconv.MessagingBatchMessageCount(len(msgs))), trace.WithLinks(links...))
	return ctx, func(err error) { t.processed(ctx, op, span, start, batchFailure(err)) }
}

// Pulled implements backdoor.Telemetry. The span is made afterwards, so that none is kept open for
// a message that is never settled.
func (t *telemetry) Pulled(s backdoor.Subscription, msg mq.Meta, received time.Time, err error) {
	op := &t.labels.of(s).process
	ctx, span := t.startFor(context.Background(), op, consumer, msg, received)
	t.processed(ctx, op, span, received, failure(err))
}

func (t *telemetry) processed(ctx context.Context, op *operation, span trace.Span, start time.Time, err error) {
	defer span.End()
	t.metrics.processDuration.Record(ctx, time.Since(start).Seconds(), op.conclude(span, err).record...)
}

// Observe implements backdoor.Telemetry.
func (t *telemetry) Observe(s backdoor.Subscription, e mq.Event) {
	ctx := context.Background()
	switch e.Kind {
	case mq.EventPublished: // Send has counted it
	case mq.EventUnrouted:
		t.metrics.unrouted.Add(ctx, 1, t.labels.bus.add...)
	case mq.EventStarted:
		t.started(ctx, t.labels.of(s), e.Meta)
	default:
		t.settled(ctx, t.labels.of(s), e)
	}
}

func (t *telemetry) started(ctx context.Context, l *label, msg mq.Meta) {
	t.metrics.consumed.Add(ctx, 1, l.process.add...)
	header := msg.Header(backdoor.ReadyHeader)
	if msg.Attempt > 1 || header == "" {
		return
	}
	if ready, err := strconv.ParseInt(header, 10, 64); err == nil {
		wait := max(time.Since(time.Unix(0, ready)), 0) // the publisher's clock may be ahead
		t.metrics.wait.Record(ctx, wait.Seconds(), l.record...)
	}
}

// settled counts an outcome. One that may come without an attempt gets a span of its own.
func (t *telemetry) settled(ctx context.Context, l *label, e mq.Event) {
	t.metrics.outcomes.Add(ctx, 1, l.outcomes[e.Kind].add...)
	switch e.Kind {
	case mq.EventDropped:
		_, span := t.startFor(ctx, &l.drop, client, e.Meta, time.Now())
		span.End()
	case mq.EventDeadLettered:
		_, span := t.startFor(ctx, &l.deadLetter, client, e.Meta, time.Now())
		defer span.End()
		span.SetAttributes(reasonKey.String(string(e.Reason)))
		fail(span, cmp.Or(e.Err, errors.New(string(e.Reason))))
	}
}

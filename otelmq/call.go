package otelmq

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/mq/mq/internal/message"
)

// A call is an operation under way, and the room that starting its span takes. Calls are pooled,
// since that room would otherwise cost more than a span that is not sampled.
type call struct {
	*telemetry
	carrier // of the message that it is about
	op      *operation
	start   time.Time
	ctx     context.Context
	span    trace.Span
	count   int // of a send's messages

	attrs   []attribute.KeyValue
	options []trace.SpanStartOption

	endSend, endProcess func(error) // sent and processed, bound once
}

var calls sync.Pool

func (t *telemetry) newCall(op *operation, msg message.Meta, start time.Time) *call {
	c, _ := calls.Get().(*call)
	if c == nil {
		c = new(call)
		c.endSend, c.endProcess = c.sent, c.processed
	}
	c.telemetry, c.op, c.msg, c.start = t, op, msg, start
	return c
}

// end ends the span, and the life of c.
func (c *call) end() {
	c.span.End()
	clear(c.written)
	c.telemetry, c.carrier, c.ctx, c.span = nil, carrier{written: c.written[:0]}, nil, nil
	calls.Put(c)
}

// begin starts the span, with attributes that samplers can see.
func (c *call) begin(ctx context.Context, attrs []attribute.KeyValue, options ...trace.SpanStartOption) {
	c.attrs = append(append(c.attrs[:0], c.op.attrs...), attrs...)
	c.options = append(append(c.options[:0], c.op.kind, trace.WithAttributes(c.attrs...)), options...)
	c.ctx, c.span = c.tracer.Start(ctx, c.op.spanName, c.options...)
}

// beginChild starts a span about the one message, as the child of its publish. Details cost least
// if given at the start, but are wasted on a span that is not recorded, so the parent decides when.
func (c *call) beginChild(ctx context.Context, options ...trace.SpanStartOption) {
	ctx = c.resume(ctx)
	if parent := trace.LinkFromContext(ctx); parent.SpanContext.IsSampled() {
		c.begin(ctx, details(c.msg), append(options, trace.WithLinks(parent))...)
	} else if c.begin(ctx, []attribute.KeyValue{topicOf(c.msg)}, options...); c.span.IsRecording() {
		c.setAttributes(details(c.msg)...)
		c.span.AddLink(parent)
	}
}

func (c *call) setAttributes(attrs ...attribute.KeyValue) {
	c.attrs = append(c.attrs[:0], attrs...)
	c.span.SetAttributes(c.attrs...)
}

// resume returns ctx within the trace of the message, or within none.
func (c *call) resume(ctx context.Context) context.Context {
	return c.propagator.Extract(untraced(ctx), &c.carrier)
}

// untraced hides the span in a subscription's context, or all its messages would join one endless trace.
func untraced(ctx context.Context) context.Context {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ctx
	}
	return trace.ContextWithSpanContext(ctx, trace.SpanContext{})
}

func (c *call) sent(err error) {
	defer c.end()
	s := c.conclude(err)
	c.metrics.sent.Add(c.ctx, int64(c.count), s.add...)
	c.metrics.sendDuration.Record(c.ctx, time.Since(c.start).Seconds(), s.record...)
}

func (c *call) processed(err error) {
	defer c.end()
	c.metrics.processDuration.Record(c.ctx, time.Since(c.start).Seconds(), c.conclude(failure(err)).record...)
}

// conclude marks the span as failed unless err is nil, and returns the series to record it in.
func (c *call) conclude(err error) *series {
	if err == nil {
		return &c.op.series
	}
	return new(c.op.with(fail(c.span, err)))
}

func topicOf(msg message.Meta) attribute.KeyValue {
	return semconv.MessagingDestinationName(text(msg.Topic))
}
func idOf(msg message.Meta) attribute.KeyValue { return semconv.MessagingMessageID(text(msg.ID())) }

func details(msg message.Meta) []attribute.KeyValue {
	return []attribute.KeyValue{topicOf(msg), idOf(msg), attemptKey.Int(msg.Attempt)}
}

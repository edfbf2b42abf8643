package otelmq

import (
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/mq/mq/internal/bus"
)

// What the conventions have no name for is in the namespace of the system.
const (
	system     = "mq"
	attemptKey = attribute.Key("mq.message.attempt")
	outcomeKey = attribute.Key("mq.outcome")
	reasonKey  = attribute.Key("mq.dead_letter.reason")

	otherLabel = "_OTHER"
)

var outcomes = []string{bus.EventAcknowledged, bus.EventRetried, bus.EventDeferred, bus.EventDeadLettered, bus.EventDropped}

// A series is a set of attributes, in the forms that cost an instrument no allocation.
type series struct {
	attrs  []attribute.KeyValue
	set    metric.MeasurementOption
	add    []metric.AddOption
	record []metric.RecordOption
}

func newSeries(attrs ...attribute.KeyValue) series {
	set := metric.WithAttributes(attrs...)
	return series{attrs, set, []metric.AddOption{set}, []metric.RecordOption{set}}
}

func (s series) with(more ...attribute.KeyValue) series {
	return newSeries(slices.Concat(s.attrs, more)...)
}

// An operation is a kind of span, and the series that measures it.
type operation struct {
	spanName string
	kind     trace.SpanStartOption
	series
}

// A label holds all that is the same for each message of a subscription.
type label struct {
	series
	process, deadLetter, drop operation
	outcomes                  map[string]series
}

func newLabel(whole series, s bus.Identity) *label {
	name := text(s.Name)
	l := &label{series: whole.with(semconv.MessagingDestinationSubscriptionName(name)), outcomes: make(map[string]series)}
	if s.Kind == bus.ByGroup {
		l.series = l.with(semconv.MessagingConsumerGroupName(name))
	}
	op := func(verb string, kind trace.SpanKind, opType attribute.KeyValue) operation {
		return operation{verb + " " + name, trace.WithSpanKind(kind), l.with(semconv.MessagingOperationName(verb), opType)}
	}
	l.process = op("process", trace.SpanKindConsumer, semconv.MessagingOperationTypeProcess)
	l.deadLetter = op("dead-letter", trace.SpanKindClient, semconv.MessagingOperationTypeSettle)
	l.drop = op("drop", trace.SpanKindClient, semconv.MessagingOperationTypeSettle)
	for _, outcome := range outcomes {
		l.outcomes[outcome] = l.with(outcomeKey.String(outcome))
	}
	return l
}

// labels gives out a bounded number of labels. None is ever taken back, since a cumulative reader
// keeps the series of a subscription that has ended.
type labels struct {
	whole series
	send  operation
	other *label

	mu    sync.RWMutex
	given map[bus.Identity]*label
	// What is left to give. They are apart so that short-lived patterns crowd out no name.
	names, patterns int
}

func newLabels(attrs []attribute.KeyValue, limit int) *labels {
	whole := newSeries(semconv.MessagingSystemNameKey.String(system)).with(attrs...)
	other := newLabel(whole, bus.Identity{Name: otherLabel})
	send := whole.with(semconv.MessagingOperationName("send"), semconv.MessagingOperationTypeSend)
	return &labels{
		whole: whole,
		send:  operation{"send", trace.WithSpanKind(trace.SpanKindProducer), send},
		other: other,
		given: map[bus.Identity]*label{{}: other},
		names: limit, patterns: limit,
	}
}

func (ls *labels) of(s bus.Identity) *label {
	left := &ls.names
	if s.Kind == bus.ByPattern {
		left = &ls.patterns
	}
	ls.mu.RLock()
	l := ls.settled(s, *left)
	ls.mu.RUnlock()
	if l != nil {
		return l
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l = ls.settled(s, *left); l == nil {
		l = newLabel(ls.whole, s)
		ls.given[s] = l
		*left--
	}
	return l
}

// settled returns the label of s, or nil if it is to get a new one. The caller holds the lock.
func (ls *labels) settled(s bus.Identity, left int) *label {
	if l := ls.given[s]; l != nil || left > 0 {
		return l
	}
	return ls.other
}

// text makes users' bytes safe to export: OTLP and Prometheus refuse what is not UTF-8.
func text(s string) string {
	const limit = 1024
	if s = s[:min(len(s), limit)]; utf8.ValidString(s) { // which is the quicker test
		return s
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

package bus

import (
	"context"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/guard"
	"github.com/mq/mq/internal/letters"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/process"
)

// The values of mq.EventKind.
const (
	EventPublished    = "published"
	EventUnrouted     = "unrouted"
	EventStarted      = "started"
	EventAcknowledged = "acknowledged"
	EventRetried      = "retried"
	EventDeferred     = "deferred"
	EventDeadLettered = "dead-lettered"
	EventDropped      = "dropped"
)

// An Event is an mq.Event.
type Event struct {
	message.Meta
	Kind, Subscription string
	Err                error
	Reason             string
	Duration, Delay    time.Duration
	Source             EventSource
}

// An EventSource has what the methods of an mq.Event need. They copy only when they are called.
type EventSource struct {
	Letter  func() letters.Letter // nil unless the message has become a dead letter
	stored  any
	binding *Binding // nil for a publish
}

// Value returns a new copy of the value of the message that meta describes.
func (s *EventSource) Value(meta *message.Meta) any { return s.binding.copyOut(s.stored, meta) }

// CancelledBy returns the context of WithContext whose end has caused a drop, or nil.
func (s *EventSource) CancelledBy() context.Context {
	if ctx := s.binding.endsWith(); ended(ctx) {
		return ctx
	}
	return nil
}

func (b *Bus) emit(observers []func(Event), e *Event) {
	for _, observe := range observers {
		if err := guard.Run(func() error { observe(*e); return nil }); err != nil {
			b.logPanic("observer", e.Subscription, err)
		}
	}
}

// EmitPublish reports a publish, whose value the bus has stored.
func (b *Bus) EmitPublish(meta *message.Meta, stored any, taken bool) {
	var e Event
	e.Meta, e.Kind, e.Source.stored = *meta, EventPublished, stored
	if !taken {
		e.Kind = EventUnrouted
	}
	b.emit(b.Defaults.Observers, &e)
}

// emit completes an event about a message of this binding, and reports it.
func (b *Binding) emit(observers []func(Event), at attempt, e *Event) {
	e.Meta, e.Subscription, e.Source.stored, e.Source.binding = *at.data.meta(at.index), b.Name(), at.stored(), b
	e.Attempt = at.number
	b.bus.emit(observers, e)
}

// clock returns a time to measure a call from, if anybody wants to know how long it takes.
func (s *Subscription) clock() time.Time {
	if s.Settings.Observers == nil {
		return time.Time{}
	}
	return process.Now()
}

// emitStart reports that an attempt begins.
func (s *Subscription) emitStart(at attempt) {
	if s.Settings.Observers != nil {
		s.Binding.emit(s.Settings.Observers, at, &Event{Kind: EventStarted})
	}
}

// emitEnd reports that an attempt has ended, other than in a dead letter.
func (s *Subscription) emitEnd(at attempt, v *backlog.Verdict, started time.Time) {
	kind := EventDeferred
	switch v.Outcome {
	case backlog.Ack:
		kind = EventAcknowledged
	case backlog.Retry:
		kind = EventRetried
	}
	s.Binding.emit(s.Settings.Observers, at, &Event{Kind: kind, Err: v.Err, Delay: v.Delay, Duration: time.Since(started)})
}

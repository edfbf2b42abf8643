package mq

import (
	"time"

	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/sealed"
)

// EventKind says what has happened to a message.
type EventKind string

// The kinds of event. Each accepted publish is either published or unrouted.
const (
	EventPublished    EventKind = "published"
	EventUnrouted     EventKind = "unrouted"
	EventStarted      EventKind = "started"
	EventAcknowledged EventKind = "acknowledged"
	EventRetried      EventKind = "retried"
	EventDeferred     EventKind = "deferred"
	EventDeadLettered EventKind = "dead-lettered"
	EventDropped      EventKind = "dropped"
)

// Event is one step in the life of a message.
type Event struct {
	Meta
	Kind         EventKind
	Subscription string        // "" for a publish
	Err          error         // of a failed attempt, or of the last one before a drop
	Reason       Reason        // of a dead letter
	Duration     time.Duration // of the attempt that has just been acknowledged, retried or deferred
	Delay        time.Duration // until the next attempt

	source `yaml:"-"`
}

type source = sealed.Field[bus.EventSource]

func internalObserver(observe func(Event)) func(bus.Event) {
	return func(from bus.Event) {
		var e Event
		e.set(&from.Meta)
		e.Kind, e.Subscription, e.Err, e.Reason = EventKind(from.Kind), from.Subscription, publicError(from.Err), Reason(from.Reason)
		e.Duration, e.Delay, e.source = from.Duration, from.Delay, sealed.New(from.Source)
		observe(e)
	}
}

// DeadLetter returns a new copy of the letter of an [EventDeadLettered], or else nil.
func (e Event) DeadLetter() *DeadLetter {
	if open := sealed.Get(&e.source).Letter; open != nil {
		return publicLetter(open())
	}
	return nil
}

// Value returns a new copy of the message's value.
func (e Event) Value() any { return sealed.Get(&e.source).Value(new(e.internal())) }

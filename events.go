package mq

import (
	"slices"
	"time"

	"github.com/mq/mq/internal/backlog"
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

	value  any
	in     *inbox // nil for a publish
	letter func() *DeadLetter
}

// DeadLetter returns a new copy of the letter of an [EventDeadLettered], or else nil.
func (e Event) DeadLetter() *DeadLetter {
	if e.letter == nil {
		return nil
	}
	return e.letter()
}

// Value returns a new copy of the message's value.
func (e Event) Value() any {
	if e.in == nil {
		return reveal(e.value, &e.Meta, false, nil)
	}
	return e.in.reveal(e.value, &e.Meta)
}

// WithObserver has observe called for each event of a subscription, or of the whole bus. Observers
// add up. They run on the goroutine where the event happened, so they should be quick and safe for
// concurrent use, and a message may start before its publish is seen. A group's dead letters and
// drops go to the observers of its creator.
func WithObserver(observe func(Event)) DefaultOption {
	return setting("WithObserver", func(s *settings) error {
		s.observers = append(slices.Clip(s.observers), observe)
		return demand(observe != nil, "the observer is nil")
	})
}

func (m *MQ) emit(observers []func(Event), e *Event) {
	for _, observe := range observers {
		if err := guard(func() error { observe(*e); return nil }); err != nil {
			m.logPanic("observer", e.Subscription, err)
		}
	}
}

// emitPublish reports a publish, whose value the bus has stored.
func (m *MQ) emitPublish(meta *Meta, stored any, taken bool) {
	var e Event
	e.Meta, e.Kind, e.value = *meta, EventPublished, stored
	if !taken {
		e.Kind = EventUnrouted
	}
	m.emit(m.defaults.observers, &e)
}

// emit completes an event about a message of this backlog, and reports it.
func (in *inbox) emit(observers []func(Event), at position, e *Event) {
	e.Meta, e.Subscription, e.value, e.in = *at.payload.meta(at.index), in.Name(), at.stored(), in
	e.Attempt = at.attempt
	in.m.emit(observers, e)
}

var clockStart = time.Now()

// clock returns a time to measure a call from, if anybody wants to know how long it takes.
func (s *Subscription) clock() time.Time {
	if s.cfg.observers == nil {
		return time.Time{}
	}
	return clockStart.Add(time.Since(clockStart)) // Now would read the wall clock too, and cost twice as much
}

// emitStart reports that an attempt begins.
func (s *Subscription) emitStart(at position) {
	if s.cfg.observers != nil {
		s.in.emit(s.cfg.observers, at, &Event{Kind: EventStarted})
	}
}

// conclude reports how an attempt ended. Dead letters are reported once they are stored.
func (s *Subscription) conclude(at position, v *backlog.Verdict, started time.Time) {
	if v.Outcome == backlog.Ack && s.remote {
		at.encoded().receipt.Ack()
	}
	if s.cfg.observers == nil || v.Outcome == backlog.Bury {
		return
	}
	kind := EventDeferred
	switch v.Outcome {
	case backlog.Ack:
		kind = EventAcknowledged
	case backlog.Retry:
		kind = EventRetried
	}
	s.in.emit(s.cfg.observers, at, &Event{Kind: kind, Err: v.Err, Delay: v.Delay, Duration: time.Since(started)})
}

// unwatched reports whether an acknowledgement concerns nobody but the backlog.
func (s *Subscription) unwatched() bool { return s.cfg.observers == nil && !s.remote }

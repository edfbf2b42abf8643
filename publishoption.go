package mq

import (
	"errors"
	"fmt"
	"time"
)

// A PublishOption describes one publish. Of two of a kind, the last wins.
type PublishOption struct {
	kind        optionKind
	name, value string
	delay       time.Duration
}

type optionKind uint8

const (
	keyOption optionKind = iota + 1
	headerOption
	idOption
	delayOption
	mandatoryOption
	liveOption // the bus's own
)

// WithKey gives the message a key. A subscription handles the messages of one key one at a time, in
// publish order. Without one, a value's key is its MessageKey() string, if it has that method.
func WithKey(key string) PublishOption { return PublishOption{kind: keyOption, value: key} }

// WithHeader sets a header.
func WithHeader(name, value string) PublishOption {
	return PublishOption{kind: headerOption, name: name, value: value}
}

// WithID sets the message's id. The bus does not deduplicate by it.
func WithID(id string) PublishOption { return PublishOption{kind: idOption, value: id} }

// WithDelay holds the message back for d. It counts against the backlog's budget for delays until it
// is settled, and joins the order of its key when it is due.
func WithDelay(d time.Duration) PublishOption { return PublishOption{kind: delayOption, delay: d} }

// WithMandatory makes the publish fail with [ErrNoRoute] if no subscription takes the message.
func WithMandatory() PublishOption { return PublishOption{kind: mandatoryOption} }

func (o *PublishOption) validate() error {
	switch {
	case o.kind == headerOption && o.name == "":
		return errors.New("WithHeader: the name is empty")
	case o.kind == idOption && o.value == "":
		return errors.New("WithID: the id is empty")
	case o.delay < 0:
		return fmt.Errorf("WithDelay: %v is negative", o.delay)
	}
	return nil
}

// begin describes a new message.
func (m *Meta) begin(topic string, opts []PublishOption) error {
	m.Topic = topic
	if len(opts) == 0 {
		return nil
	}
	return m.apply(opts)
}

func (m *Meta) apply(opts []PublishOption) error {
	notes := 0
	for i := range opts {
		switch opt := &opts[i]; opt.kind {
		case 0:
		case keyOption:
			m.Key = opt.value
		default:
			if err := opt.validate(); err != nil {
				return fmt.Errorf("%w: %w", ErrBadValue, err)
			}
			notes++
		}
	}
	if notes > 0 {
		room := make([]note, 0, notes)
		for _, opt := range opts {
			if opt.kind > keyOption {
				m.addNote(&room, opt)
			}
		}
	}
	return nil
}

func (m *Meta) delay() time.Duration {
	if n := m.notes.find(delayOption, ""); n != nil {
		return n.delay
	}
	return 0
}

// due returns when a message that is published now is to join its backlogs, or zero for at once.
func (m *Meta) due() time.Time {
	if delay := m.delay(); delay > 0 {
		return time.Now().Add(delay)
	}
	return time.Time{}
}

// stillDue returns due, or zero if that has passed.
func stillDue(due time.Time) time.Time {
	if due.IsZero() || !due.After(time.Now()) {
		return time.Time{}
	}
	return due
}

func (m *Meta) mandatory() bool { return m.notes.find(mandatoryOption, "") != nil }

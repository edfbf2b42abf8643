package mq

import (
	"errors"
	"fmt"
	"time"
)

// A PublishOption describes one publish. Of two of a kind, the last wins.
type PublishOption struct {
	kind        optionKind
	large       bool // as a note, it or an older one is too large for a slab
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

// WithDelay holds the message back for d. It takes room in the backlog at once, and joins the order
// of its key when it is due.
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

func (m *Meta) apply(opts []PublishOption) error {
	for i := range opts {
		switch opt := &opts[i]; opt.kind {
		case 0:
		case keyOption:
			m.Key = opt.value
		default:
			if err := opt.validate(); err != nil {
				return fmt.Errorf("%w: %w", ErrBadValue, err)
			}
			m.notes = m.notes.with(*opt)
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

func (m *Meta) mandatory() bool { return m.notes.find(mandatoryOption, "") != nil }

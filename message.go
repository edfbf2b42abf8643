package mq

import (
	"iter"
	"time"

	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/sealed"
)

// Message is a published value and what the bus knows about it.
type Message[T any] struct {
	Meta
	Value T
}

// Meta describes a message.
type Meta struct {
	Topic   string
	Key     string // "" if it has none
	Attempt int    // 1 on the first delivery

	attributes `yaml:"-"`
}

type attributes = sealed.Field[message.Attributes]

// set and load work in place, since a copy of a struct that has only just been filled in is slow.
func (m *Meta) set(from *message.Meta) {
	m.Topic, m.Key, m.Attempt, m.attributes = from.Topic, from.Key, from.Attempt, sealed.New(from.Attributes)
}

func (m *Message[T]) load(from *message.Message[T]) {
	m.set(&from.Meta)
	m.Value = from.Value
}

func (m *Meta) internal() message.Meta {
	return message.Meta{Topic: m.Topic, Key: m.Key, Attempt: m.Attempt, Attributes: *m.attrs()}
}

func (m *Meta) attrs() *message.Attributes { return sealed.Get(&m.attributes) }

// ID returns the id given by [WithID], or else a unique one. It is the same for all subscriptions
// and attempts.
func (m Meta) ID() string { return m.attrs().ID() }

// Type returns the name of the published type: its MessageType() string, or else package.Name.
// Predeclared and anonymous types have none.
func (m Meta) Type() string { return m.attrs().Type() }

// Header returns the value of a header, or "" if the message does not have it.
func (m Meta) Header(name string) string { return m.attrs().Header(name) }

// Headers iterates over the headers, sorted by name.
func (m Meta) Headers() iter.Seq2[string, string] { return m.attrs().Headers() }

// WithHeader returns a copy of m that has the header set.
func (m Meta) WithHeader(name, value string) Meta {
	m.attrs().Set(WithHeader(name, value).option)
	return m
}

// A PublishOption describes one publish. Of two of a kind, the last wins.
type PublishOption struct{ option message.Option }

// WithKey gives the message a key. A subscription handles the messages of one key one at a time, in
// publish order. Without one, a value's key is its MessageKey() string, if it has that method.
func WithKey(key string) PublishOption {
	return PublishOption{message.Option{Kind: message.Key, Value: key}}
}

// WithHeader sets a header.
func WithHeader(name, value string) PublishOption {
	return PublishOption{message.Option{Kind: message.Header, Name: name, Value: value}}
}

// WithID sets the message's id. The bus does not deduplicate by it.
func WithID(id string) PublishOption {
	return PublishOption{message.Option{Kind: message.ID, Value: id}}
}

// WithDelay holds the message back for d. It counts against the backlog's budget for delays until it
// is settled, and joins the order of its key when it is due.
func WithDelay(d time.Duration) PublishOption {
	return PublishOption{message.Option{Kind: message.Delay, Delay: d}}
}

// WithMandatory makes the publish fail with [ErrNoRoute] if no subscription takes the message.
func WithMandatory() PublishOption { return PublishOption{message.Option{Kind: message.Mandatory}} }

// describe begins the description of a new message. It is small enough to be inlined.
func describe(meta *message.Meta, topic string, opts []PublishOption) error {
	meta.Topic = topic
	if len(opts) == 0 {
		return nil
	}
	return applyOptions(meta, opts)
}

func applyOptions(meta *message.Meta, opts []PublishOption) error {
	n := 0
	for i := range opts {
		switch o := &opts[i].option; {
		case o.Kind == message.Key:
			meta.Key = o.Value
		case o.IsAttribute():
			if err := o.Check(); err != nil {
				return err
			}
			n++
		}
	}
	if n > 0 {
		list := message.NewList(n)
		for i := range opts {
			if o := &opts[i].option; o.IsAttribute() {
				meta.Add(&list, *o)
			}
		}
	}
	return nil
}

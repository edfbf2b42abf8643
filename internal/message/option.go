package message

import (
	"fmt"
	"reflect"
	"time"

	"github.com/mq/mq/internal/errs"
)

// An Option is one thing that is said of a publish. The zero Option says nothing.
type Option struct {
	Kind        Kind
	Name, Value string
	Delay       time.Duration
}

// Kind says what an Option is about.
type Kind uint8

// The kinds of option. A message keeps all but the first as attributes.
const (
	Key Kind = iota + 1
	Header
	ID
	Delay
	Mandatory
	Writer // the bus's own: an interface that has Write or Close holds the value
)

// IsAttribute reports whether a message keeps the option in its list.
func (o *Option) IsAttribute() bool { return o.Kind > Key }

// Check refuses an option that makes no sense.
func (o *Option) Check() error {
	switch {
	case o.Kind == Header && o.Name == "":
		return fmt.Errorf("%w: WithHeader: the name is empty", errs.ErrBadValue)
	case o.Kind == ID && o.Value == "":
		return fmt.Errorf("%w: WithID: the id is empty", errs.ErrBadValue)
	case o.Delay < 0:
		return fmt.Errorf("%w: WithDelay: %v is negative", errs.ErrBadValue, o.Delay)
	}
	return nil
}

// An attribute is an option in a message's list, which never changes and has the newest first.
type attribute struct {
	Option
	next *attribute
}

func (a *attribute) find(kind Kind, name string) *attribute {
	for a != nil && (a.Kind != kind || a.Name != name) {
		a = a.next
	}
	return a
}

// A List is room for the attributes of one message, so that they take one allocation.
type List struct{ attributes []attribute }

// NewList returns room for n attributes.
func NewList(n int) List { return List{make([]attribute, 0, n)} }

// Add gives the message an attribute, which it stores in list.
func (a *Attributes) Add(list *List, o Option) {
	list.attributes = append(list.attributes, attribute{o, a.options})
	a.options = &list.attributes[len(list.attributes)-1]
}

// Set gives the message one attribute.
func (a *Attributes) Set(o Option) { a.options = &attribute{o, a.options} }

// Has reports whether the message has an attribute of a kind other than Header.
func (a *Attributes) Has(kind Kind) bool { return a.options.find(kind, "") != nil }

// IsBare reports whether the message has no attribute at all.
func (a *Attributes) IsBare() bool { return a.options == nil }

// Delay returns how long the message is to be held back.
func (a *Attributes) Delay() time.Duration {
	if o := a.options.find(Delay, ""); o != nil {
		return o.Delay
	}
	return 0
}

// CopyFrom is an assignment, field by field. Wide loads of what has only just been stored would stall.
func (a *Attributes) CopyFrom(from *Attributes) {
	a.Serial, a.TypeName, a.options = from.Serial, from.TypeName, from.options
}

var attributeSize = int(reflect.TypeFor[attribute]().Size())

// Size returns the bytes that the description adds to its value in a backlog.
func (m *Meta) Size() int {
	size, n, delayed := len(m.Key), 0, false
	for o := m.options; o != nil; o = o.next {
		size, n, delayed = size+len(o.Name)+len(o.Value), n+1, delayed || o.Delay > 0
	}
	if delayed { // No count bounds these, so all that they keep has to be charged.
		size += len(m.Topic) + n*attributeSize
	}
	return size
}

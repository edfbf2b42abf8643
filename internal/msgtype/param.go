package msgtype

import (
	"fmt"
	"reflect"

	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/sealed"
	"github.com/mq/mq/internal/wire"
)

// A Param is the type that a handler takes, and the rules for which values become one.
type Param struct {
	*Info
	*Rules
}

// Rules is what a subscription's options add to the rules for its type.
type Rules struct {
	AnyType bool                    // every value is converted, whatever its name
	Types   map[string]reflect.Type // what to decode into for an interface, by name
}

// A Relation says how a published type gets to a Param.
type Relation uint8

// The relations.
const (
	Unrelated  Relation = iota // a different event
	Assignable                 // the same type, or an interface that it implements
	Addressed                  // T to *T
	PointedTo                  // *T to T
	Converted
)

var anyType = reflect.TypeFor[any]()

// Relate says how values of a published type get to the parameter.
func (p *Param) Relate(published *Info) Relation {
	switch {
	case published == p.Info:
		return Assignable
	case p.IsInterface():
		if p.Type == anyType || published.Type.Implements(p.Type) {
			return Assignable
		}
	case p.Pointer && p.Base == published.Type:
		return Addressed
	case published.Pointer && published.Base == p.Type:
		return PointedTo
	case p.AnyType || p.isEvent(published) && wire.Convertible(published.Type, p.Type):
		return Converted
	}
	return Unrelated
}

func (p *Param) isEvent(published *Info) bool {
	return published.Name == "" || p.Name == "" || published.Event == p.Event
}

// AnswersTo reports whether a message of which only the type name is known may be the parameter's event.
func (p *Param) AnswersTo(name string) bool { return name == "" || p.Name == "" || name == p.Name }

// TakesEncoded is Relate for a value on the wire, of which only the type name is sure. Its Go type is
// nil if unknown.
func (p *Param) TakesEncoded(name string, t reflect.Type) bool {
	if p.IsInterface() {
		// With no types to go by, a dead letter says what is missing where a skip would hide it.
		return len(p.Types) == 0 || p.Concrete(name) != nil
	}
	return p.AnswersTo(name) && (t == nil || wire.Convertible(t, p.Type))
}

// Concrete returns the type to decode a message of this name into, or nil.
func (p *Param) Concrete(name string) reflect.Type {
	if !p.IsInterface() {
		return p.Type
	}
	if t := p.Types[name]; t != nil {
		for _, form := range []reflect.Type{t, reflect.PointerTo(t)} {
			if form.Implements(p.Type) {
				return form
			}
		}
	}
	if p.Type.NumMethod() == 0 {
		return anyType
	}
	return nil
}

// ErrOtherEvent says that the handler does not take a value, whose Go type is nil if unknown.
func (p *Param) ErrOtherEvent(published string, t reflect.Type) error {
	return fmt.Errorf("the handler takes %s, not %s; %s", p.Label(), published, p.Hint(t))
}

// Hint says how the handler could get a value that it does not take, whose Go type is nil if unknown.
func (p *Param) Hint(t reflect.Type) string {
	switch {
	case p.IsInterface() && len(p.Types) > 0:
		return "list each type that it should get in WithTypes"
	case p.IsInterface():
		return "publish a type that has the interface's methods, which a pointer to it may"
	case t == nil:
	case p.Name != "" && Of(t).Name == p.Name:
		return fmt.Sprintf("%s is not %s; if they are one event, give both the same MessageType", Of(t).fullName(), p.fullName())
	case t == reflect.TypeFor[[]byte]() || t == reflect.TypeFor[string]():
		return "bytes and text are never parsed, so publish the value itself, or take them as they are"
	case reflect.PointerTo(t).Implements(reflect.TypeFor[sealed.Holder[message.Attributes]]()):
		return "publish the Value of a Message, not all of it"
	}
	return "if they are one event, give both types the same MessageType, or subscribe WithAnyType"
}

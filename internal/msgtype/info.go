// Package msgtype has the rules for the types of messages: what a type is called, how its values are
// copied, and which handlers take them.
package msgtype

import (
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/mq/mq/internal/deepcopy"
	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/guard"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/typecache"
)

// Info is what has been worked out, once, about a Go type. Only its pools change after that.
type Info struct {
	Event
	Type    reflect.Type
	Base    reflect.Type // Type, or what it points to
	Err     error        // why it cannot be a message
	Plan    *deepcopy.Plan
	Flat    bool // an assignment copies it
	Writer  bool // it has Write or Close, and so is live where an interface with those holds it
	Pointer bool
	Keyed   bool // it has MessageKey
	Marker  any  // a nil *T, for the cheapest test of a type parameter

	// Blocks keeps the bus's empty blocks of this type, by size.
	Blocks [6]sync.Pool

	live    bool // it is never read, and so never copied or converted
	keyFunc any  // its MessageKey as a func(T) string, if T itself has the method
}

// An Event is what two named types must have in common for a handler of one to take the other.
type Event struct {
	Name     string       // all that the wire carries of it; "" for a type that has none
	declared reflect.Type // nil if MessageType has given the name
}

type (
	keyer interface{ MessageKey() string }
	namer interface{ MessageType() string }
)

var infos typecache.Cache[*Info]

// Of returns the information about t.
func Of(t reflect.Type) *Info { return infos.Get(t, newInfo) }

func newInfo(t reflect.Type) *Info {
	i := &Info{Type: t, Base: t, Pointer: t.Kind() == reflect.Pointer, Writer: deepcopy.WritesOrCloses(t)}
	if i.IsInterface() {
		return i
	}
	if i.Pointer {
		i.Base = t.Elem()
	}
	i.Marker = reflect.Zero(reflect.PointerTo(t)).Interface()
	i.Plan = deepcopy.For(t)
	i.Flat, i.live = i.Plan.Flat(), deepcopy.IsLive(t)
	i.Keyed = reflect.PointerTo(i.Base).Implements(reflect.TypeFor[keyer]())
	if method, ok := t.MethodByName("MessageKey"); ok {
		i.keyFunc = method.Func.Interface()
	}
	if err := guard.Run(func() error { i.Event = eventOf(t); return nil }); err != nil {
		i.Err = fmt.Errorf("MessageType must work on the zero value of %v: %w", i.Base, err)
	}
	if t.Kind() == reflect.Struct && t.NumField() == 1 && t.Field(0).Type == reflect.TypeFor[message.Option]() {
		i.Err = errors.New("a PublishOption is no value; the value comes before the options")
	}
	return i
}

func eventOf(t reflect.Type) Event {
	if t.Kind() == reflect.Interface {
		return Event{}
	}
	if t.PkgPath() != "" {
		if n, ok := reflect.New(t).Interface().(namer); ok {
			if name := n.MessageType(); name != "" {
				return Event{Name: name}
			}
		}
		return Event{t.String(), t}
	}
	var prefix string
	switch t.Kind() {
	case reflect.Pointer:
	case reflect.Slice, reflect.Array:
		prefix = "[]"
	case reflect.Map:
		prefix = "map[]"
	default:
		return Event{}
	}
	e := eventOf(t.Elem())
	if e.Name != "" {
		e.Name = prefix + e.Name
	}
	return e
}

// IsInterface reports whether the type is an interface, which only a handler can take.
func (i *Info) IsInterface() bool { return i.Type.Kind() == reflect.Interface }

// IsLive reports whether a message's value, which has this type, is a live object.
func (i *Info) IsLive(meta *message.Meta) bool { return i.live || i.Writer && meta.Has(message.Writer) }

// Label names the type in a message for people.
func (i *Info) Label() string {
	if i.Name == "" || i.Name == i.Base.String() {
		return i.Base.String()
	}
	return fmt.Sprintf("%v (%s)", i.Base, i.Name)
}

// fullName tells the type from one of the same name in another package.
func (i *Info) fullName() string {
	t := i.declared
	if t == nil {
		t = i.Base
	}
	return fmt.Sprintf("%v (from %s)", i.Base, t.PkgPath())
}

// ErrNil refuses a nil interface.
var ErrNil = fmt.Errorf("%w: it is nil; publish struct{}{} for a message without content", errs.ErrBadValue)

// Publishable returns the information about t, unless its values or their topic are refused.
func Publishable(topic string, t reflect.Type) (*Info, error) {
	i := Of(t)
	if i.Err != nil {
		return nil, fmt.Errorf("%w: %w", errs.ErrBadValue, i.Err)
	}
	return i, message.CheckTopic("topic", topic)
}

// Validate checks a message and completes its description.
func Validate(msg *message.Message[any]) error {
	if msg.Value == nil {
		return ErrNil
	}
	i, err := Publishable(msg.Topic, reflect.TypeOf(msg.Value))
	if err != nil {
		return err
	}
	msg.Identify()
	return FillMeta(i, &msg.Meta, msg.Value)
}

// FillMeta checks v, which i is about, and fills in what it says about itself.
func FillMeta[T any](i *Info, meta *message.Meta, v T) error {
	if i.Pointer && reflect.ValueOf(v).IsNil() {
		return fmt.Errorf("%w: it is a nil %v; publish a value, or a pointer to one", errs.ErrBadValue, i.Type)
	}
	meta.TypeName = &i.Name
	if !i.Keyed || meta.Key != "" {
		return nil
	}
	if err := guard.Run(func() error { meta.Key = keyOf(i, v); return nil }); err != nil {
		return fmt.Errorf("%w: MessageKey of %v: %w", errs.ErrBadValue, i.Type, err)
	}
	return nil
}

func keyOf[T any](i *Info, v T) string {
	if key, ok := i.keyFunc.(func(T) string); ok {
		return key(v)
	}
	boxed := any(v)
	if _, ok := boxed.(keyer); !ok {
		boxed = PointerTo(reflect.ValueOf(boxed)).Interface()
	}
	return boxed.(keyer).MessageKey()
}

// PointerTo returns a pointer to a shallow copy of v.
func PointerTo(v reflect.Value) reflect.Value {
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	return p
}

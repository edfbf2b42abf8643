package mq

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/mq/mq/internal/deepcopy"
	"github.com/mq/mq/internal/typecache"
)

// A kind is what the bus has worked out, once, about a Go type.
type kind struct {
	typ  reflect.Type
	base reflect.Type // typ, or what it points to
	event
	err     error // why it cannot be a message
	plan    *deepcopy.Plan
	flat    bool
	live    bool // it is never read, and so never copied or converted
	writer  bool // it has Write or Close, and so is live where an interface with those holds it
	pointer bool
	keyed   bool
	marker  any // a nil *T, for the cheapest test of a type parameter
	keyFunc any // its MessageKey as a func(T) string, if T itself has the method

	blocks blockPool
}

type (
	keyer interface{ MessageKey() string }
	namer interface{ MessageType() string }
)

var kinds typecache.Cache[*kind]

func kindOf(t reflect.Type) *kind { return kinds.Get(t, newKind) }

func newKind(t reflect.Type) *kind {
	k := &kind{typ: t, base: t, pointer: t.Kind() == reflect.Pointer, writer: deepcopy.WritesOrCloses(t)}
	if t.Kind() == reflect.Interface {
		return k
	}
	if k.pointer {
		k.base = t.Elem()
	}
	k.marker = reflect.Zero(reflect.PointerTo(t)).Interface()
	k.plan = deepcopy.For(t)
	k.flat, k.live = k.plan.Flat(), deepcopy.IsHandle(t)
	k.keyed = reflect.PointerTo(k.base).Implements(reflect.TypeFor[keyer]())
	if method, ok := t.MethodByName("MessageKey"); ok {
		k.keyFunc = method.Func.Interface()
	}
	if err := guard(func() error { k.event = eventOf(t); return nil }); err != nil {
		k.err = fmt.Errorf("MessageType must work on the zero value of %v: %w", k.base, err)
	}
	if t == reflect.TypeFor[PublishOption]() {
		k.err = errors.New("a PublishOption is no value; the value comes before the options")
	}
	return k
}

// An event is what two named types must have in common for a handler of one to take the other.
type event struct {
	name     string       // all that the wire carries of it; "" for a type that has none
	declared reflect.Type // nil if MessageType has given the name
}

func eventOf(t reflect.Type) event {
	if t.Kind() == reflect.Interface {
		return event{}
	}
	if t.PkgPath() != "" {
		if n, ok := reflect.New(t).Interface().(namer); ok {
			if name := n.MessageType(); name != "" {
				return event{name: name}
			}
		}
		return event{t.String(), t}
	}
	var prefix string
	switch t.Kind() {
	case reflect.Pointer:
	case reflect.Slice, reflect.Array:
		prefix = "[]"
	case reflect.Map:
		prefix = "map[]"
	default:
		return event{}
	}
	e := eventOf(t.Elem())
	if e.name != "" {
		e.name = prefix + e.name
	}
	return e
}

var errNilValue = fmt.Errorf("%w: it is nil; publish struct{}{} for a message without content", ErrBadValue)

// publishable returns the kind of values of type t, unless they or their topic are refused.
func publishable(topic string, t reflect.Type) (*kind, error) {
	k := kindOf(t)
	if k.err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadValue, k.err)
	}
	return k, checkTopic("topic", topic)
}

// describe checks v, whose kind is k, and fills in what it says about itself.
func describe[T any](k *kind, meta *Meta, v T) (err error) {
	if k.pointer && reflect.ValueOf(v).IsNil() {
		return fmt.Errorf("%w: it is a nil %v; publish a value, or a pointer to one", ErrBadValue, k.typ)
	}
	meta.typeName = &k.name
	if !k.keyed || meta.Key != "" {
		return nil
	}
	if err := guard(func() error { meta.Key = keyOf(k, v); return nil }); err != nil {
		return fmt.Errorf("%w: MessageKey of %v: %w", ErrBadValue, k.typ, err)
	}
	return nil
}

func keyOf[T any](k *kind, v T) string {
	if key, ok := k.keyFunc.(func(T) string); ok {
		return key(v)
	}
	boxed := any(v)
	if _, ok := boxed.(keyer); !ok {
		boxed = pointerTo(reflect.ValueOf(boxed)).Interface()
	}
	return boxed.(keyer).MessageKey()
}

// pointerTo returns a pointer to a shallow copy of v.
func pointerTo(v reflect.Value) reflect.Value {
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	return p
}

// snapshot replaces *v with a deep copy, and returns its size. T is the type of k, or any.
func snapshot[T any](k *kind, meta *Meta, v *T) (size int, err error) {
	if meta.isLive(k) {
		return int(k.typ.Size()), nil
	}
	if box, ok := any(v).(*any); ok {
		*box, size, err = k.plan.CopyAny(*box)
		return size, err
	}
	return deepcopy.Replace(k.plan, v)
}

// isLive reports whether the message's value, of kind k, is a live object.
func (m *Meta) isLive(k *kind) bool { return k.live || k.writer && m.notes.find(liveOption, "") != nil }

// markLive notes that the value is held in an interface that has Write or Close.
func (m *Meta) markLive() { m.notes = &note{PublishOption{kind: liveOption}, m.notes} }

// label names the kind in a message for people.
func (k *kind) label() string {
	if k.name == "" || k.name == k.base.String() {
		return k.base.String()
	}
	return fmt.Sprintf("%v (%s)", k.base, k.name)
}

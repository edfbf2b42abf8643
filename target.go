package mq

import (
	"fmt"
	"reflect"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/wire"
)

// A target is the type that a handler takes, and the rule for which values become one.
type target struct {
	*kind
	cfg *settings
}

// A relation says how a published kind gets to a target.
type relation uint8

const (
	unrelated  relation = iota // a different event
	assignable                 // the same type, or an interface that it implements
	addressed                  // T to *T
	pointedTo                  // *T to T
	converted
	decoded
)

func (t *target) abstract() bool { return t.typ.Kind() == reflect.Interface }

func (t *target) relate(k *kind) relation {
	switch {
	case k == t.kind:
		return assignable
	case k == encodedKind:
		return decoded
	case t.abstract():
		if t.typ == anyType || k.typ.Implements(t.typ) {
			return assignable
		}
	case t.pointer && t.base == k.typ:
		return addressed
	case k.pointer && k.base == t.typ:
		return pointedTo
	case t.cfg.anyType || t.answersTo(k.name) && wire.Convertible(k.typ, t.typ):
		return converted
	}
	return unrelated
}

// answersTo reports whether a message with this type name may be the target's event.
func (t *target) answersTo(name string) bool { return name == "" || t.name == "" || name == t.name }

// takesEncoded is relate for a value on the wire, of which only the type name is sure. Its Go type
// is nil if unknown.
func (t *target) takesEncoded(name string, typ reflect.Type) bool {
	if t.abstract() {
		// With no types to go by, a dead letter says what is missing where a skip would hide it.
		return len(t.cfg.types) == 0 || t.concrete(name) != nil
	}
	return t.answersTo(name) && (typ == nil || wire.Convertible(typ, t.typ))
}

// concrete returns the type to decode a message of this name into, or nil.
func (t *target) concrete(name string) reflect.Type {
	if !t.abstract() {
		return t.typ
	}
	if typ := t.cfg.types[name]; typ != nil {
		for _, form := range []reflect.Type{typ, reflect.PointerTo(typ)} {
			if form.Implements(t.typ) {
				return form
			}
		}
	}
	if t.typ.NumMethod() == 0 {
		return anyType
	}
	return nil
}

// A reader turns the values in a backlog into a handler's own. It remembers how the last kind got there.
type reader struct {
	*Subscription
	kind     *kind
	relation relation
	refused  bool // the last value, by a filter's panic
}

// read returns the handler's own value for message i.
func (r *reader) read(p payload, i int) (v reflect.Value, err error) {
	t := &r.target
	if v, r.refused = p.value(i), false; r.kind == nil || r.kind.typ != v.Type() {
		if v.Type() == variantsKind.typ {
			form, panicked := valueAs[variants](v).formFor(r.in)
			if v, r.refused = reflect.ValueOf(form), panicked != nil; r.refused {
				return v, panicked
			}
		}
		r.kind = kindOf(v.Type())
		r.relation = t.relate(r.kind)
	}
	switch r.relation {
	case unrelated:
		return v, t.errOtherEvent(r.kind.label(), r.kind.typ)
	case decoded:
		return t.decode(valueAs[encoded](v), p.meta(i).Type())
	case converted:
		if v, err = wire.Convert(v, t.typ); err != nil {
			err = fmt.Errorf("cannot convert %v to %v: %w", r.kind.typ, t.typ, err)
		}
		return v, err
	}
	if !r.kind.flat && !t.cfg.sharedValues {
		if v, err = r.kind.plan.CopyValue(v); err != nil {
			return v, err
		}
	}
	switch r.relation {
	case addressed:
		v = pointerTo(v)
	case pointedTo:
		v = v.Elem()
	}
	return v, nil
}

// unfit is the verdict on the message for which read has just failed.
func (r *reader) unfit(err error) backlog.Verdict {
	reason := ReasonUnconvertible
	if r.refused {
		reason = ReasonFilterPanic
	}
	return backlog.Verdict{Outcome: backlog.Bury, Err: err, Reason: string(reason)}
}

func (t *target) decode(e encoded, name string) (reflect.Value, error) {
	typ := t.concrete(name)
	switch {
	case typ == nil:
		return reflect.Value{}, fmt.Errorf("the handler takes the interface %v, and no type is known for %q; list it in WithTypes", t.typ, name)
	case !t.cfg.anyType && !t.answersTo(name):
		return reflect.Value{}, t.errOtherEvent(name, e.from)
	}
	v, err := e.decode(typ)
	if err != nil {
		err = fmt.Errorf("cannot decode into %v: %w", typ, err)
	}
	return v, err
}

func (t *target) errOtherEvent(published string, typ reflect.Type) error {
	return fmt.Errorf("the handler takes %s, not %s; %s", t.label(), published, t.mend(typ))
}

// mend says how the handler could get a value that it does not take, whose type is nil if unknown.
func (t *target) mend(typ reflect.Type) string {
	switch {
	case t.abstract() && len(t.cfg.types) > 0:
		return "list each type that it should get in WithTypes"
	case t.abstract():
		return "publish a type that has the interface's methods, which a pointer to it may"
	case typ == bytesType || typ == stringType:
		return "bytes and text are never parsed, so publish the value itself, or take them as they are"
	case typ != nil && exactMessage(typ) != nil:
		return "publish the Value of a Message, not all of it"
	}
	return "if they are one event, give both types the same MessageType, or subscribe WithAnyType"
}

// reveal returns a value from a backlog in a form that users may keep and change. An encoded one
// is read as the likely type, which may be nil.
func reveal(stored any, shared bool, likely reflect.Type) any {
	switch v := stored.(type) {
	case nil:
		return nil
	case encoded:
		return v.show(likely)
	}
	if !shared {
		if own, _, err := kindOf(reflect.TypeOf(stored)).plan.CopyAny(stored); err == nil {
			return own
		}
	}
	return stored
}

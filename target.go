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
	refused
)

func (t *target) abstract() bool { return t.typ.Kind() == reflect.Interface }

func (t *target) relate(k *kind) relation {
	switch {
	case k == t.kind:
		return assignable
	case k == encodedKind:
		return decoded
	case k == refusedKind:
		return refused
	case t.abstract():
		if t.typ == anyType || k.typ.Implements(t.typ) {
			return assignable
		}
	case t.pointer && t.base == k.typ:
		return addressed
	case k.pointer && k.base == t.typ:
		return pointedTo
	case t.cfg.anyType || t.isEvent(k) && wire.Convertible(k.typ, t.typ):
		return converted
	}
	return unrelated
}

// isEvent reports whether values of kind k may be the target's event.
func (t *target) isEvent(k *kind) bool { return k.name == "" || t.name == "" || k.event == t.event }

// answersTo is isEvent for a message of which only the type name is known.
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
	*target
	last     *kind
	relation relation
}

// read returns the handler's own value for message i, or else the verdict on it.
func (r *reader) read(p payload, i int) (reflect.Value, *backlog.Verdict) {
	v := p.value(i)
	if r.last == nil || r.last.typ != v.Type() {
		r.last = kindOf(v.Type())
		r.relation = r.relate(r.last)
	}
	var err error
	reason := ReasonUnconvertible
	live := r.last.live || r.last.writer && p.meta(i).isLive(r.last)
	switch {
	case r.relation == unrelated:
		err = r.errOtherEvent(r.last.label(), r.last.typ)
	case r.relation == refused:
		err, reason = valueAs[refusedValue](v).err, ReasonFilterPanic
	case r.relation == decoded:
		v, err = r.decode(valueAs[encoded](v), p.meta(i).Type())
	case live && (r.relation == converted || r.relation == pointedTo):
		err = fmt.Errorf("a %v is a live object, which the bus never reads, and the handler takes %v; take the %[1]v itself", r.last.typ, r.typ)
	case r.relation == converted:
		if v, err = wire.Convert(v, r.typ); err != nil {
			err = fmt.Errorf("cannot convert %v to %v: %w", r.last.typ, r.typ, err)
		}
	case !r.last.flat && !live && !r.cfg.sharedValues:
		v, err = r.last.plan.Again().CopyValue(v)
	}
	switch {
	case err != nil:
		return v, &backlog.Verdict{Outcome: backlog.Bury, Err: err, Reason: string(reason)}
	case r.relation == addressed:
		v = pointerTo(v).Convert(r.typ) // which may be a declared pointer type
	case r.relation == pointedTo:
		v = v.Elem()
	}
	return v, nil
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
	case typ != nil && t.name != "" && kindOf(typ).name == t.name:
		return fmt.Sprintf("%s is not %s; if they are one event, give both the same MessageType", kindOf(typ).fullName(), t.fullName())
	case typ == bytesType || typ == stringType:
		return "bytes and text are never parsed, so publish the value itself, or take them as they are"
	case typ != nil && exactMessage(typ) != nil:
		return "publish the Value of a Message, not all of it"
	}
	return "if they are one event, give both types the same MessageType, or subscribe WithAnyType"
}

// reveal returns a value from a backlog in a form that users may keep and change. An encoded one
// is read as the likely type, which may be nil.
func reveal(stored any, meta *Meta, shared bool, likely reflect.Type) any {
	switch v := stored.(type) {
	case nil:
		return nil
	case encoded:
		return v.show(likely)
	}
	if k := kindOf(reflect.TypeOf(stored)); !shared && !meta.isLive(k) {
		if own, _, err := k.plan.CopyAny(stored); err == nil {
			return own
		}
	}
	return stored
}

package wire

import (
	"bytes"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
)

// A method is a marshaler or an unmarshaler that a type may have.
type method struct {
	role  string
	iface reflect.Type
	kind  kind // kindString for text, kindBytes for binary, and allKinds for the format's own
	call  func(receiver any, in []byte) (out []byte, err error)
}

func marshaler[I any](k kind, call func(I) ([]byte, error)) method {
	return method{"marshaler", reflect.TypeFor[I](), k, func(receiver any, _ []byte) ([]byte, error) {
		return call(receiver.(I))
	}}
}

// An unmarshaler gets a copy of its input, since some keep it.
func unmarshaler[I any](k kind, call func(I, []byte) error) method {
	return method{"unmarshaler", reflect.TypeFor[I](), k, func(receiver any, in []byte) ([]byte, error) {
		return nil, call(receiver.(I), bytes.Clone(in))
	}}
}

var (
	marshalText     = marshaler(kindString, encoding.TextMarshaler.MarshalText)
	unmarshalText   = unmarshaler(kindString, encoding.TextUnmarshaler.UnmarshalText)
	marshalBinary   = marshaler(kindBytes, encoding.BinaryMarshaler.MarshalBinary)
	unmarshalBinary = unmarshaler(kindBytes, encoding.BinaryUnmarshaler.UnmarshalBinary)

	// A json.Number has no methods, but encoding/json treats it as if it had.
	numberMethods = methods{
		marshalers:   []method{marshaler(allKinds, json.Marshal)},
		unmarshalers: []method{unmarshaler(allKinds, func(v any, in []byte) error { return json.Unmarshal(in, v) })},
	}
)

// methods are those with which a type writes and reads itself, strongest first.
type methods struct {
	marshalers, unmarshalers []method
	inherits                 bool     // it has others, which know of an embedded field alone
	inherited                []method // the unmarshalers among those
}

func (f *format) methodsOf(t reflect.Type) (m methods) {
	switch {
	case t == timeType:
		return m
	case t == reflect.TypeFor[json.Number]() && f.json:
		return numberMethods
	}
	m.marshalers, m.unmarshalers = heldBy(t, f.marshalers), heldBy(t, f.unmarshalers)
	if t.Kind() == reflect.Struct && len(m.marshalers)+len(m.unmarshalers) > 0 {
		m = f.withoutInherited(t, m)
	}
	// Text goes before binary, because other languages can read it, unless only binary can be read back.
	if m.reads(kindString) == nil && m.reads(kindBytes) != nil && m.writes(kindBytes) != nil {
		m.marshalers = slices.DeleteFunc(m.marshalers, func(w method) bool { return w.kind == kindString })
	}
	return m
}

func heldBy(t reflect.Type, all []method) (held []method) {
	for _, m := range all {
		if reflect.PointerTo(t).Implements(m.iface) {
			held = append(held, m)
		}
	}
	return held
}

// writes returns the marshaler of the given kind, or nil.
func (m *methods) writes(k kind) *method { return ofKind(m.marshalers, k) }

// reads returns the unmarshaler of the given kind, or nil.
func (m *methods) reads(k kind) *method { return ofKind(m.unmarshalers, k) }

func ofKind(methods []method, k kind) *method {
	for i := range methods {
		if methods[i].kind == k {
			return &methods[i]
		}
	}
	return nil
}

// bestFor returns the unmarshaler that suits a token of kind k best, or nil if none can read it.
func bestFor(unmarshalers []method, k kind) *method {
	if len(unmarshalers) == 0 || unmarshalers[0].kind != allKinds && k&textKinds == 0 {
		return nil
	}
	if m := ofKind(unmarshalers, k); m != nil && unmarshalers[0].kind != allKinds {
		return m
	}
	return &unmarshalers[0]
}

// apply calls the method on v.
func (m *method) apply(v reflect.Value, in []byte) (out []byte) {
	callMethod(v.Type(), m.role, func() (err error) {
		out, err = m.call(receiver(v), in)
		return err
	})
	return out
}

// receiver returns v in the form that has all its methods.
func receiver(v reflect.Value) any {
	if v.Kind() != reflect.Pointer && v.Kind() != reflect.Interface {
		v = addressable(v).Addr()
	}
	return v.Interface()
}

// isMistakable reports whether a peer would take the text of a t for another value. The msgpack
// library gives whatever it reads to UnmarshalBinary, and any 16 characters make an IPv6 address.
// A number never counts, since other languages could not read it in any other form.
func (t *typeInfo) isMistakable(text []byte) bool {
	read := t.reads(kindBytes)
	return read != nil && t.writes(kindBytes) != nil && len(bytes.Trim(text, "-.0123456789")) > 0 && guard(func() error {
		_, err := read.call(reflect.New(t.typ).Interface(), text)
		return err
	}) == nil
}

package wire

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Convert turns src into a value of type to, through msgpack. The result shares nothing with src.
// Fields for which the target has no place are ignored, even if they could not be encoded; a set
// field that it wants and cannot get is an error. Pointers on either side are looked through.
func Convert(src reflect.Value, to reflect.Type) (reflect.Value, error) {
	if !src.IsValid() || !src.CanInterface() {
		return reflect.Value{}, errors.New("cannot convert a value that is nil or unexported")
	}
	target := msgpackFormat.infoOf(to)
	if wouldInvent(msgpackFormat.infoOf(src.Type()).inner(), target.inner()) {
		return reflect.Value{}, fmt.Errorf("struct{} has no field in common with %v", to)
	}
	e := newEncoder()
	defer e.release()
	if _, err := e.encode(msgpackFormat, writeMsgpack, src, target); err != nil {
		return reflect.Value{}, err
	}
	dst := reflect.New(to)
	if err := UnmarshalMsgpack(e.out.Bytes(), dst.Interface()); err != nil {
		return reflect.Value{}, err
	}
	return dst.Elem(), nil
}

// Convertible reports false only if the outermost kinds of the two types could never convert, as
// with string and int, or a slice and a struct.
func Convertible(from, to reflect.Type) bool {
	source, target := msgpackFormat.infoOf(from).inner(), msgpackFormat.infoOf(to).inner()
	return source.typ == target.typ ||
		source.writtenAs()&target.readFrom() != 0 && !wouldParse(source, target) && !wouldInvent(source, target)
}

// wouldInvent reports whether source is a bare signal, which target would take for a value whose
// fields are all zero.
func wouldInvent(source, target *typeInfo) bool {
	return source.typ == reflect.TypeFor[struct{}]() && target.picksFields() && target.typ.NumField() > 0
}

// wouldParse reports whether source is plain bytes, which target would parse rather than hold.
func wouldParse(source, target *typeInfo) bool {
	return source.kind == kindBytes && source.nilable && source.marshalers == nil &&
		(target.unmarshalers != nil && target.kind&(kindBytes|kindAny) == 0 || target.kind == kindTime)
}

// writtenAs returns the kinds of token that a t can begin with.
func (t *typeInfo) writtenAs() kind {
	switch {
	case t.marshalers != nil:
		return t.marshalers[0].kind
	case t.kind&(kindAny|kindInterface) != 0:
		return allKinds
	case t.kind == kindStruct:
		return kindMap
	}
	return t.kind
}

// readFrom returns the kinds of token that can be decoded into a t.
func (t *typeInfo) readFrom() kind {
	kinds := t.kind
	switch {
	case t.kind == kindAny || t.reads(allKinds) != nil:
		return allKinds
	case t.unmarshalers != nil && t.marshalers != nil:
		return textKinds
	case t.kind&numberKinds != 0:
		kinds = numberKinds
	case t.kind == kindBytes:
		kinds = textKinds | kindArray
	case t.kind == kindTime:
		kinds = kindTime | kindString
	case t.kind == kindStruct:
		kinds = kindMap
	}
	if t.unmarshalers != nil || t.kind == kindString {
		kinds |= textKinds
	}
	return kinds
}

// The rest of this file tells an encoder what its target has a place for. The target may be nil.

// anyInfo is the target of a value whose place takes all of it.
var anyInfo = &typeInfo{typ: reflect.TypeFor[any](), kind: kindAny, nilable: true}

// inner looks through pointers, and through wrappers that have no marshaler.
func (t *typeInfo) inner() *typeInfo {
	for t != nil && (t.kind == kindPointer || t.kind == kindWrapper && t.marshalers == nil) {
		t = t.elem
	}
	return t
}

// picksFields reports whether t is a struct that is filled field by field.
func (t *typeInfo) picksFields() bool {
	return t != nil && t.kind == kindStruct && t.unmarshalers == nil
}

// elemTarget returns the target of each element of a container whose target is t.
func (t *typeInfo) elemTarget() *typeInfo {
	switch {
	case t == nil:
		return nil
	case t.elem == nil || t.unmarshalers != nil:
		return anyInfo
	}
	return t.elem
}

// entryTarget returns the target of a map's entry, or nil if t has no place for it.
func (t *typeInfo) entryTarget(key reflect.Value, keyType *typeInfo) *typeInfo {
	if !t.picksFields() {
		return t.elemTarget()
	}
	if keyType.kind == kindAny {
		key = key.Elem()
	}
	if key.Kind() != reflect.String || keyType.marshalers != nil {
		return anyInfo
	}
	if place, _ := find(&t.structInfo, key.String(), 0); place != nil {
		return place.info
	}
	return nil
}

// fieldTarget returns the target of field f of source. It returns nil if t has no place for f, or
// only one that another field names exactly.
func (t *typeInfo) fieldTarget(f *field, source *typeInfo) *typeInfo {
	if !t.picksFields() {
		return t.elemTarget()
	}
	place, m := find(&t.structInfo, f.name, f.slot)
	if place == nil {
		return nil
	}
	if m != matchExact {
		if _, rival := find(&source.structInfo, place.name, 0); rival == matchExact {
			return nil
		}
	}
	return place.info
}

// wants reports whether the struct t has a place for a hidden field of source, and no other field
// of source fills that place.
func (t *typeInfo) wants(hidden *field, source *typeInfo) bool {
	if slices.ContainsFunc(t.hidden, func(f *field) bool { return f.name == hidden.name }) {
		return true
	}
	place, _ := find(&t.structInfo, hidden.name, 0)
	return place != nil && !slices.ContainsFunc(source.fields, func(f *field) bool { return strings.EqualFold(f.name, place.name) })
}

func failLive(t reflect.Type) { failf("a %s is a live object, which a conversion must not read", t) }

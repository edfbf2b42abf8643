package wire

import (
	"reflect"
	"slices"
	"time"

	"github.com/mq/mq/internal/deepcopy"
)

// A kind classifies a token of a body, or a Go type. It is one bit, so kinds form sets.
type kind uint32

const (
	kindNil kind = 1 << iota
	kindBool
	kindInt
	kindUint // as a token, only above math.MaxInt64
	kindFloat
	kindString
	kindBytes
	kindTime
	kindArray
	kindMap

	// Only tokens have these kinds.
	kindDecimal // a JSON number, still as text
	kindOther   // well-formed, but of no use to a Go type
	kindEnd     // closes a JSON array or object

	// Only types have these kinds. Channels, functions and complex numbers have none.
	kindStruct
	kindWrapper // a struct that only embeds a time or a marshaler
	kindPointer
	kindAny
	kindInterface // with methods, so that a decoder cannot know what to put into it

	numberKinds = kindInt | kindUint | kindFloat | kindDecimal
	textKinds   = kindString | kindBytes
	allKinds    = ^kind(0)
)

// A typeInfo is the outcome of checking a type for one format. It never changes afterwards.
type typeInfo struct {
	typ       reflect.Type
	kind      kind
	size      int
	nilable   bool
	live      bool // other goroutines may be writing to what it refers to
	protobuf  bool
	irregular bool // encoding/json would get the type itself wrong, whatever its parts
	key, elem *typeInfo
	methods
	structInfo
}

var timeType = reflect.TypeFor[time.Time]()

func (f *format) infoOf(t reflect.Type) *typeInfo {
	return f.types.Get(t, func(t reflect.Type) *typeInfo { return f.check(t, map[reflect.Type]*typeInfo{}) })
}

// check returns the typeInfo of t. Seen holds those begun so far, since a type may contain itself.
func (f *format) check(t reflect.Type, seen map[reflect.Type]*typeInfo) *typeInfo {
	if info, ok := seen[t]; ok {
		return info
	}
	info := &typeInfo{typ: t, kind: f.kindOf(t), size: int(t.Size()), nilable: isNilable(t), methods: f.methodsOf(t)}
	seen[t] = info
	switch info.kind {
	case kindTime:
		info.irregular = t != timeType
	case kindArray, kindBytes:
		info.elem = f.check(t.Elem(), seen)
	case kindMap:
		info.key, info.elem = f.check(t.Key(), seen), f.check(t.Elem(), seen)
		info.irregular = info.key.kind&(kindString|kindInt|kindUint) == 0 || info.key.marshalers != nil || info.key.unmarshalers != nil
	case kindPointer:
		info.elem = f.check(t.Elem(), seen)
		info.live = deepcopy.IsLive(t) && info.elem.marshalers == nil // a marshaler is the type's own way to be read
	case kindInterface:
		info.live = deepcopy.WritesOrCloses(t)
	case kindWrapper:
		info.elem, info.irregular = f.check(t.Field(0).Type, seen), true
	case kindStruct:
		info.structInfo, info.irregular = f.fieldsOf(t)
		info.protobuf = isProtobuf(t)
		for _, field := range slices.Concat(info.fields, info.readOnly) {
			field.info = f.check(field.typ, seen)
		}
	}
	// The parts of a type with methods of its own do not matter, unless a nil pointer is their receiver.
	hasOwn := info.marshalers != nil && info.unmarshalers != nil && (info.kind != kindWrapper || !info.elem.nilable)
	info.irregular = info.irregular && !hasOwn || info.inherits
	return info
}

var scalarKinds = map[reflect.Kind]kind{
	reflect.Bool: kindBool, reflect.String: kindString, reflect.Float32: kindFloat, reflect.Float64: kindFloat,
	reflect.Int: kindInt, reflect.Int8: kindInt, reflect.Int16: kindInt, reflect.Int32: kindInt, reflect.Int64: kindInt,
	reflect.Uint: kindUint, reflect.Uint8: kindUint, reflect.Uint16: kindUint, reflect.Uint32: kindUint,
	reflect.Uint64: kindUint, reflect.Uintptr: kindUint,
}

func (f *format) kindOf(t reflect.Type) kind {
	switch k := t.Kind(); {
	case k == reflect.Slice, k == reflect.Array:
		if t.Elem().Kind() == reflect.Uint8 && !f.isOpaque(t.Elem()) && (k == reflect.Slice || !f.json) {
			return kindBytes
		}
		return kindArray
	case k == reflect.Map:
		return kindMap
	case isTime(t):
		return kindTime
	case f.isWrapper(t):
		return kindWrapper
	case k == reflect.Struct:
		return kindStruct
	case k == reflect.Pointer && !isEndless(t):
		return kindPointer
	case k == reflect.Interface && t.NumMethod() == 0:
		return kindAny
	case k == reflect.Interface:
		return kindInterface
	}
	return scalarKinds[t.Kind()]
}

// isOpaque reports whether t is written as a whole, rather than by its parts.
func (f *format) isOpaque(t reflect.Type) bool {
	return isTime(t) || f.isWrapper(t) || f.methodsOf(t).marshalers != nil
}

func (f *format) isWrapper(t reflect.Type) bool {
	var outer []reflect.Type // a struct may embed a pointer to itself
	for inner := t; inner.Kind() == reflect.Struct && inner.NumField() == 1 && inner.Field(0).Anonymous; {
		if slices.Contains(outer, inner) {
			return false
		}
		outer, inner = append(outer, inner), pointee(inner.Field(0).Type)
	}
	return outer != nil && f.isOpaque(pointee(t.Field(0).Type))
}

func isTime(t reflect.Type) bool { return t.Kind() == reflect.Struct && t.ConvertibleTo(timeType) }

func isNilable(t reflect.Type) bool {
	return slices.Contains([]reflect.Kind{
		reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer,
	}, t.Kind())
}

// isEndless reports whether t leads through pointers alone back to itself, as type P *P does.
func isEndless(t reflect.Type) bool {
	seen := map[reflect.Type]bool{}
	for ; t.Kind() == reflect.Pointer && !seen[t]; t = t.Elem() {
		seen[t] = true
	}
	return seen[t]
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// addressable returns v, or a copy of it that has an address.
func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}

// exposed returns field i of the struct v in a form that can be used even if it is unexported.
func exposed(v reflect.Value, i int) reflect.Value {
	field := addressable(v).Field(i)
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}

// timeIn returns the time in v, whose type is time.Time or is defined as it.
func timeIn(v reflect.Value) time.Time {
	if v.Type() != timeType {
		v = v.Convert(timeType)
	}
	t, _ := reflect.TypeAssert[time.Time](v)
	return t
}

// setTime stores t in v, whose type is time.Time or is defined as it.
func setTime(v reflect.Value, t time.Time) {
	*v.Addr().Convert(reflect.TypeFor[*time.Time]()).Interface().(*time.Time) = t
}

// Package wire turns values into MessagePack or JSON and back, and converts between types in memory.
// It gives the right value or an error that names the field: never a wrong value, never a panic.
//
// The libraries write and read the bytes, and this package guards them. Each type is checked once
// (types.go). A value is walked beside its type as it is encoded (encode.go), and a body beside the
// target type as it is decoded (decode.go).
//
// The msgpack library writes and reads one token at a time, because its own walk over a value wraps
// numbers around, drops fields and trusts the lengths that a body claims. encoding/json takes the
// whole value or body, once a check has shown that the result will be right (json.go).
package wire

import (
	"fmt"
	"reflect"

	"github.com/mq/mq/internal/typecache"
)

// A format holds the rules that differ between MessagePack and JSON, and the types checked by them.
type format struct {
	json         bool
	tags         []string // the struct tags that name a field, strongest first
	marshalers   []method // strongest first
	unmarshalers []method
	marshal      func(any) ([]byte, error) // the bare library's
	types        typecache.Cache[*typeInfo]
}

// target zeroes what into points to, and returns the place for a whole value, which is never a nil pointer.
func (f *format) target(into any) (reflect.Value, *typeInfo, error) {
	v := reflect.ValueOf(into)
	if v.Kind() != reflect.Pointer || v.IsNil() {
		return v, nil, fmt.Errorf("cannot decode into %T: it must be a pointer that is not nil", into)
	}
	v = v.Elem()
	v.SetZero()
	t := f.infoOf(v.Type())
	for t.kind == kindPointer {
		v.Set(reflect.New(t.elem.typ))
		v, t = v.Elem(), t.elem
	}
	return v, t, nil
}

package wire

import (
	"encoding/json"
	"reflect"
	"time"

	"github.com/mq/mq/internal/deepcopy"
)

// A shape is how a type is written when it has no marshaler.
type shape uint8

const (
	shapeUnsupported shape = iota // channels, functions, complex numbers
	shapeBool
	shapeInt
	shapeUint
	shapeFloat
	shapeDecimal // json.Number, in JSON
	shapeString
	shapeBytes
	shapeByteArray
	shapeTime
	shapeSlice
	shapeArray
	shapeMap
	shapeStruct
	shapeWrapper // a struct of one embedded marshaler, written as that field
	shapePointer
	shapeAny
	shapeInterface // one with methods, so that a decoder cannot know what to put into it
)

// A plan is all that the encoder and decoder need to know of a type, in one format.
type plan struct {
	typ       reflect.Type
	size      int
	shape     shape
	marshal   style // the one that writes the type, if any
	unmarshal style // all that can read it
	textKey   bool  // as a key in JSON, it is written as text
	handle    bool  // other goroutines may be writing to what it refers to
	key, elem *plan
	structure
}

var (
	timeType   = reflect.TypeFor[time.Time]()
	numberType = reflect.TypeFor[json.Number]()
)

func (f *format) planOf(t reflect.Type) *plan {
	return f.plans.Get(t, func(t reflect.Type) *plan {
		c := compiler{format: f, made: map[reflect.Type]*plan{}}
		return c.compile(t)
	})
}

type compiler struct {
	*format
	made map[reflect.Type]*plan
}

func (c *compiler) compile(t reflect.Type) *plan {
	if p, ok := c.made[t]; ok {
		return p
	}
	p := &plan{typ: t, size: int(t.Size()), shape: c.shapeOf(t)}
	c.made[t] = p
	p.textKey = p.shape == shapeTime || marshalText.covers(t)
	if p.shape != shapeTime && p.shape != shapeWrapper {
		p.marshal, p.unmarshal = c.stylesOf(t)
	}
	switch p.shape {
	case shapeMap:
		p.key, p.elem = c.compile(t.Key()), c.compile(t.Elem())
	case shapePointer, shapeSlice, shapeArray, shapeBytes, shapeByteArray:
		p.elem = c.compile(t.Elem())
		// A marshaler is the type's own way to be read.
		p.handle = p.shape == shapePointer && p.elem.marshal == 0 && deepcopy.IsHandle(t)
	case shapeInterface:
		p.handle = deepcopy.WritesOrCloses(t)
	case shapeWrapper:
		p.elem = c.compile(t.Field(0).Type)
	case shapeStruct:
		p.structure = c.structureOf(t)
		for _, f := range p.fields {
			f.plan = c.compile(f.typ)
		}
	}
	return p
}

func (f *format) shapeOf(t reflect.Type) shape {
	switch t.Kind() {
	case reflect.Bool:
		return shapeBool
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return shapeInt
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		return shapeUint
	case reflect.Float32, reflect.Float64:
		return shapeFloat
	case reflect.String:
		if f.textual && t == numberType {
			return shapeDecimal
		}
		return shapeString
	case reflect.Slice:
		if f.isByte(t.Elem()) {
			return shapeBytes
		}
		return shapeSlice
	case reflect.Array:
		if !f.textual && f.isByte(t.Elem()) {
			return shapeByteArray
		}
		return shapeArray
	case reflect.Map:
		return shapeMap
	case reflect.Struct:
		return f.shapeOfStruct(t)
	case reflect.Pointer:
		if !endless(t) {
			return shapePointer
		}
	case reflect.Interface:
		if t.NumMethod() == 0 {
			return shapeAny
		}
		return shapeInterface
	}
	return shapeUnsupported
}

func (f *format) shapeOfStruct(t reflect.Type) shape {
	switch {
	case t == timeType:
		return shapeTime
	case f.declaresHook(t):
		return shapeStruct
	case t.ConvertibleTo(timeType):
		return shapeTime
	case t.NumField() == 1 && t.Field(0).Anonymous && t.Field(0).IsExported() && f.opaque(pointee(t.Field(0).Type)):
		return shapeWrapper
	}
	return shapeStruct
}

// opaque reports whether t is written as a whole, rather than by its parts.
func (f *format) opaque(t reflect.Type) bool {
	marshal, _ := f.stylesOf(t)
	return marshal != 0 || t.Kind() == reflect.Struct && t.ConvertibleTo(timeType)
}

func (f *format) isByte(t reflect.Type) bool { return t.Kind() == reflect.Uint8 && !f.opaque(t) }

// endless reports whether t leads through pointers alone back to itself, as type P *P does.
func endless(t reflect.Type) bool {
	seen := map[reflect.Type]bool{}
	for ; t.Kind() == reflect.Pointer; t = t.Elem() {
		if seen[t] {
			return true
		}
		seen[t] = true
	}
	return false
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// inner looks through pointers and wrappers.
func (p *plan) inner() *plan {
	for p != nil && (p.shape == shapePointer || p.shape == shapeWrapper) {
		p = p.elem
	}
	return p
}

// nilable reports whether nil is one of the type's values.
func (p *plan) nilable() bool {
	switch p.typ.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return true
	}
	return false
}

package wire

import (
	"errors"
	"fmt"
	"reflect"
)

// Convert turns src into a value of type to, through msgpack. The result shares nothing with src.
// Fields for which the target has no place are ignored, even if they could not be encoded; a set
// field that it wants and cannot get is an error. Pointers on either side are looked through.
func Convert(src reflect.Value, to reflect.Type) (reflect.Value, error) {
	if !src.IsValid() || !src.CanInterface() {
		return reflect.Value{}, errors.New("cannot convert a value that is nil or unexported")
	}
	target := msgpackFormat.planOf(to)
	if wouldInvent(msgpackFormat.planOf(src.Type()).inner(), target.inner()) {
		return reflect.Value{}, fmt.Errorf("struct{} has no field in common with %v", to)
	}
	e := msgpackFormat.encoder()
	defer e.release()
	if err := e.value(src, msgpackFormat.planOf(src.Type()), target); err != nil {
		return reflect.Value{}, rooted(err, src.Type())
	}
	data, err := e.finish()
	if err != nil {
		return reflect.Value{}, err
	}
	dst := reflect.New(to).Elem()
	if err := msgpackFormat.decode(data, dst, target); err != nil {
		return reflect.Value{}, rooted(err, to)
	}
	return dst, nil
}

// Convertible reports false only if the outermost kinds of the two types could never convert, as
// with string and int, or a slice and a struct.
func Convertible(from, to reflect.Type) bool {
	source, target := msgpackFormat.planOf(from).inner(), msgpackFormat.planOf(to).inner()
	return source.typ == target.typ || source.writes()&target.reads() != 0 && !wouldParse(source, target) && !wouldInvent(source, target)
}

// wouldInvent reports whether source is a bare signal, which target would take for a value whose
// fields are all zero.
func wouldInvent(source, target *plan) bool {
	return source.typ == reflect.TypeFor[struct{}]() && target.picksFields() && target.typ.NumField() > 0
}

// wouldParse reports whether source is plain bytes, which target would parse rather than hold.
func wouldParse(source, target *plan) bool {
	return source.shape == shapeBytes && source.marshal == 0 &&
		(target.unmarshal != 0 && target.shape.tokens()&tokenBytes == 0 || target.shape == shapeTime)
}

// writes returns the msgpack tokens that a value of p's type can begin with.
func (p *plan) writes() tokenKind {
	switch {
	case p.marshal == viaNative, p.shape == shapeInterface:
		return anyToken
	case p.marshal == viaText:
		return tokenString
	case p.marshal == viaBinary:
		return tokenBytes
	}
	return p.shape.tokens()
}

// reads returns the msgpack tokens that can be decoded into p's type.
func (p *plan) reads() tokenKind {
	const text = tokenString | tokenBytes
	kinds := p.shape.tokens()
	switch {
	case p.unmarshal&viaNative != 0:
		return anyToken
	case p.unmarshal != 0 && p.marshal != 0:
		return text
	case p.unmarshal != 0, p.shape == shapeString:
		return kinds | text
	case p.shape == shapeBytes, p.shape == shapeByteArray:
		return text | tokenArray
	case p.shape == shapeTime:
		return kinds | tokenString
	}
	return kinds
}

func (s shape) tokens() tokenKind {
	switch s {
	case shapeBool:
		return tokenBool
	case shapeInt, shapeUint, shapeFloat:
		return numberToken
	case shapeString:
		return tokenString
	case shapeBytes, shapeByteArray:
		return tokenBytes
	case shapeTime:
		return tokenTime
	case shapeSlice, shapeArray:
		return tokenArray
	case shapeMap, shapeStruct:
		return tokenMap
	case shapeAny:
		return anyToken
	}
	return 0
}

// The encoder takes, beside each value, the plan of the place it is converted into: its target.
// A nil target means that the value goes on the wire, where all of it is wanted.

// anywhere is the target of a value whose place takes all of it.
var anywhere = &plan{typ: reflect.TypeFor[any](), shape: shapeAny}

// picksFields reports whether target is a struct that is filled field by field.
func (p *plan) picksFields() bool {
	return p != nil && p.shape == shapeStruct && p.unmarshal == 0
}

// elemTarget returns the target of the elements of a container whose target is p.
func (p *plan) elemTarget() *plan {
	switch {
	case p == nil:
		return nil
	case p.elem == nil || p.unmarshal != 0:
		return anywhere
	}
	return p.elem
}

// wants reports whether a target struct has a place for a hidden field of source, and no other
// field of source fills that place.
func (s *structure) wants(hidden *field, source *structure) bool {
	for _, f := range s.hidden {
		if f.name == hidden.name {
			return true
		}
	}
	place := s.find(hidden.name)
	return place != nil && source.find(place.name) == nil
}

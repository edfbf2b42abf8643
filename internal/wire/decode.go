package wire

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/mq/mq/internal/deepcopy"
)

// A decoder fills zero values. Its methods start with the value's first token in d.token, and read
// the rest of the value.
type decoder struct {
	*format
	budget
	r     reader
	token token
	text  strings.Builder // holds short strings
	marks []mark          // a stack of how each field was matched, for each open struct
}

// read runs walk over the one value in data.
func (f *format) read(data []byte, depth int, walk func(*decoder) error) error {
	if len(data) > deepcopy.MaxSize {
		return deepcopy.ErrTooBig
	}
	d, ok := f.decoders.Get().(*decoder)
	if !ok {
		d = &decoder{format: f, r: f.newReader()}
	}
	defer d.release()
	d.budget = budget{depth: depth, room: maxDecoded, spent: errDecodesTooBig}
	if err := d.r.reset(data); err != nil {
		return err
	}
	if err := d.advance(); err != nil {
		return err
	}
	if err := walk(d); err != nil {
		return err
	}
	return d.r.end()
}

func (d *decoder) release() {
	d.r.forget()
	d.text.Reset()
	d.token, d.marks = token{}, d.marks[:0]
	d.decoders.Put(d)
}

// decode reads data into v. A whole value is never a nil pointer.
func (f *format) decode(data []byte, v reflect.Value, p *plan) error {
	for p.shape == shapePointer {
		v.Set(reflect.New(p.elem.typ))
		v, p = v.Elem(), p.elem
	}
	return f.read(data, 0, func(d *decoder) error { return d.value(v, p) })
}

// check fails unless data is one well-formed value that may stand at the given depth.
func (f *format) check(data []byte, depth int) error { return f.read(data, depth, (*decoder).skip) }

func (d *decoder) advance() error { return d.r.next(&d.token) }

func (d *decoder) value(v reflect.Value, p *plan) error {
	t := &d.token
	switch {
	case p.unmarshal&viaNative != 0 && (t.kind != tokenNil || !p.nilable()):
		first := *t
		if err := d.skip(); err != nil {
			return err
		}
		return d.callUnmarshaler(v, viaNative, d.r.since(&first))
	case t.kind == tokenNil && p.nilable():
		return nil
	case p.unmarshal != 0 && t.kind&(tokenString|tokenBytes) != 0:
		return d.unmarshaler(v, p)
	case p.unmarshal != 0 && p.marshal != 0:
		return t.mismatch(p.typ)
	}
	return d.shaped(v, p)
}

// unmarshaler gives a string or bytes to the unmarshaler that suits it best.
func (d *decoder) unmarshaler(v reflect.Value, p *plan) error {
	s := viaText
	if p.unmarshal&viaText == 0 || p.unmarshal&viaBinary != 0 && d.token.kind == tokenBytes {
		s = viaBinary
	}
	return d.callUnmarshaler(v, s, d.token.data)
}

func (d *decoder) shaped(v reflect.Value, p *plan) error {
	t := &d.token
	text := t.kind&(tokenString|tokenBytes) != 0
	switch s := p.shape; {
	case s == shapeString && text:
		v.SetString(d.keep(t.data))
		return d.spend(len(t.data), 1)
	case (s == shapeInt || s == shapeUint || s == shapeFloat) && t.kind&numberToken != 0:
		return t.setNumber(v, p)
	case s == shapeBool && t.kind == tokenBool:
		v.SetBool(t.bits != 0)
		return nil
	case s == shapeStruct && t.kind == tokenMap:
		return d.structure(v, p)
	case s == shapeMap && t.kind == tokenMap:
		return d.mapping(v, p)
	case (s == shapeSlice || s == shapeBytes) && t.kind == tokenArray:
		return d.slice(v, p)
	case (s == shapeArray || s == shapeByteArray) && t.kind == tokenArray:
		return d.array(v, p)
	case (s == shapeBytes || s == shapeByteArray) && text:
		return d.bytes(v, p)
	case s == shapeTime && t.kind&(tokenTime|tokenString) != 0:
		return d.time(v)
	case s == shapeDecimal && t.kind == tokenDecimal:
		v.SetString(string(t.data))
		return nil
	case s == shapeWrapper:
		return d.value(v.Field(0), p.elem)
	case s == shapePointer:
		if err := d.spend(1, p.elem.size); err != nil {
			return err
		}
		v.Set(reflect.New(p.elem.typ))
		return d.value(v.Elem(), p.elem)
	case s == shapeAny:
		x, err := d.dynamic()
		if err == nil {
			v.Set(reflect.ValueOf(x))
		}
		return err
	}
	return t.mismatch(p.typ)
}

// members calls read for each element of the array, or each key of the map, that d.token begins,
// with the first token of that element or key in its place. After a key, read reads its value too.
func (d *decoder) members(read func(i int) error) error {
	if err := d.enter(); err != nil {
		return err
	}
	return d.membersFrom(0, d.token.kind, int(d.token.bits), read)
}

// membersFrom goes on with an array or map that has been entered, and leaves it.
func (d *decoder) membersFrom(first int, kind tokenKind, length int, read func(i int) error) error {
	for i := first; ; i++ {
		more, err := d.r.member(&d.token, kind, length, i)
		if !more {
			d.leave()
			return err
		}
		if err == nil {
			err = read(i)
		}
		if err != nil && kind == tokenArray {
			return atIndex(err, i)
		} else if err != nil {
			return err
		}
	}
}

func (d *decoder) skip() error {
	switch d.token.kind {
	case tokenArray:
		return d.members(func(int) error { return d.skip() })
	case tokenMap:
		return d.members(func(int) error { return d.skipEntry() })
	}
	return nil
}

func (d *decoder) skipEntry() error {
	if err := d.skip(); err != nil {
		return err
	}
	if err := d.advance(); err != nil {
		return err
	}
	return d.skip()
}

// reserve accounts for the members that the current array or map announces, and returns how many.
func (d *decoder) reserve(size int) (int, error) {
	n := int(d.token.bits)
	return n, d.spend(n, size)
}

// extend accounts for member i, unless it was among the announced ones.
func (d *decoder) extend(i, announced, size int) error {
	if i < announced {
		return nil
	}
	return d.spend(1, size)
}

func (d *decoder) slice(v reflect.Value, p *plan) error {
	n, err := d.reserve(p.elem.size)
	if err != nil {
		return err
	}
	v.Grow(n)
	v.SetLen(n)
	err = d.members(func(i int) error {
		if i >= n {
			if err := d.spend(1, p.elem.size); err != nil {
				return err
			}
			v.Grow(1)
			v.SetLen(i + 1)
		}
		return d.value(v.Index(i), p.elem)
	})
	if v.IsNil() {
		v.Set(reflect.MakeSlice(p.typ, 0, 0))
	}
	return err
}

func (d *decoder) array(v reflect.Value, p *plan) error {
	n := 0
	err := d.members(func(i int) error {
		if n++; i >= v.Len() {
			return d.skip()
		}
		return d.value(v.Index(i), p.elem)
	})
	if err == nil && n != v.Len() {
		return fmt.Errorf("cannot put %d elements into %s", n, p.typ)
	}
	return err
}

func (d *decoder) string() (string, error) {
	if d.token.kind&(tokenString|tokenBytes) == 0 {
		return "", d.token.mismatch(reflect.TypeFor[string]())
	}
	return d.keep(d.token.data), d.spend(len(d.token.data), 1)
}

// textBlock is the most memory that a short string keeps alive, by sharing it with its neighbours.
const textBlock = 128

// keep returns data as a string. Short ones are allocated together.
func (d *decoder) keep(data []byte) string {
	if len(data) > textBlock/4 {
		return string(data)
	}
	if len(data) > d.text.Cap()-d.text.Len() {
		d.text.Reset()
		d.text.Grow(min(textBlock, len(data)+d.r.left()))
	}
	start := d.text.Len()
	d.text.Write(data)
	return d.text.String()[start:]
}

func (d *decoder) bytes(v reflect.Value, p *plan) (err error) {
	data := d.token.data
	switch {
	case p.shape == shapeByteArray && len(data) != v.Len():
		return fmt.Errorf("cannot put %d bytes into %s", len(data), p.typ)
	case p.shape == shapeByteArray:
		copy(v.Bytes(), data)
		return nil
	case d.textual:
		if data, err = base64.StdEncoding.AppendDecode([]byte{}, data); err != nil {
			return err
		}
	default:
		data = bytes.Clone(data)
	}
	v.SetBytes(data)
	return d.spend(len(data), 1)
}

func (d *decoder) time(v reflect.Value) error {
	t, err := d.token.time()
	if err != nil {
		return err
	}
	pointer := v.Addr()
	if v.Type() != timeType {
		pointer = pointer.Convert(reflect.TypeFor[*time.Time]())
	}
	*pointer.Interface().(*time.Time) = t
	return nil
}

// time returns the instant in a msgpack timestamp or an RFC 3339 string.
func (t *token) time() (instant time.Time, err error) {
	if t.kind == tokenTime {
		return parseTimestamp(t.data)
	}
	if instant.UnmarshalText(t.data) != nil {
		return time.Time{}, fmt.Errorf("%.40q is not an RFC 3339 time", t.data)
	}
	return instant.UTC(), nil
}

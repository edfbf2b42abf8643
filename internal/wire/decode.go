package wire

import (
	"bytes"
	"encoding/base64"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/mq/mq/internal/deepcopy"
)

// A token is a scalar, or the start of an array or map.
type token struct {
	kind       kind
	bits       uint64 // of a boolean or a number
	data       []byte // of a string, bytes or a decimal; for kindOther, what to call it
	time       time.Time
	length     int // of an array or map, or -1 if it runs until kindEnd
	start, end int // in the body
}

// A decoder walks a body beside the target type, and fills a zero value with what fits. Its methods
// start with the first token of a value in d.token, and read the rest of that value.
type decoder struct {
	walk
	body  []byte
	token token

	// One of these gets the tokens from a library's decoder.
	jsonTokens    *jsonTokens
	msgpackTokens msgpackTokens
}

var (
	decoders        = sync.Pool{New: func() any { return new(decoder) }}
	errDuplicateKey = errors.New("two keys stand for the same one")
)

// read calls do at the first token of body, which stands at the given depth and must hold one value.
func (f *format) read(body []byte, depth int, root reflect.Type, do func(*decoder)) error {
	d := decoders.Get().(*decoder)
	d.start(f, depth, maxDecoded, errDecodesTooBig)
	if d.body = body; f.json {
		d.jsonTokens = newJSONTokens(body)
	} else {
		d.msgpackTokens.reset(body)
	}
	err := d.run(root, func() {
		if len(body) > deepcopy.MaxSize {
			must(deepcopy.ErrTooBig)
		}
		d.next()
		do(d)
		rest := body[d.token.end:]
		if f.json {
			rest = bytes.TrimLeft(rest, jsonSpace)
		}
		if len(rest) > 0 {
			failf("%d bytes follow the value", len(rest))
		}
	})
	if len(body) <= maxPooled { // it keeps the body alive until its next use
		decoders.Put(d)
	}
	return err
}

// decode fills the zero value v from body.
func (f *format) decode(body []byte, v reflect.Value, t *typeInfo) error {
	return f.read(body, 0, t.typ, func(d *decoder) { d.value(v, t) })
}

// validate fails unless body is one well-formed value that may stand at the given depth.
func (f *format) validate(body []byte, depth int) error {
	return errors.Unwrap(f.read(body, depth, anyInfo.typ, func(d *decoder) { d.raw() }))
}

func (d *decoder) next() {
	if d.json {
		d.jsonTokens.next(&d.token)
	} else {
		d.msgpackTokens.next(&d.token)
	}
}

func (d *decoder) value(v reflect.Value, t *typeInfo) {
	switch k, m := d.token.kind, bestFor(t.unmarshalers, d.token.kind); {
	case k == kindNil && (t.nilable || t.kind == kindWrapper && t.elem.nilable):
	case m != nil:
		d.unmarshaler(v, t, m)
	case k == kindNil && d.json && len(d.path) > 0: // as in encoding/json
	case t.kind == kindWrapper:
		d.value(exposed(v, 0), t.elem)
	case t.unmarshalers != nil && t.marshalers != nil:
		d.token.mismatch(t)
	case t.kind == kindString && k&textKinds != 0:
		v.SetString(d.string())
	case t.kind&numberKinds != 0 && k&numberKinds != 0:
		d.token.setNumber(v, t)
	case t.kind == kindBool && k == kindBool:
		v.SetBool(d.token.bits != 0)
	case t.kind == kindStruct && k == kindMap:
		d.structure(v, t)
	case t.kind == kindMap && k == kindMap:
		d.mapping(v, t)
	case t.kind&(kindArray|kindBytes) != 0 && k == kindArray:
		d.array(v, t)
	case t.kind == kindBytes && k&textKinds != 0:
		d.bytes(v, t)
	case t.kind == kindTime && k&(kindTime|kindString) != 0:
		if k == kindString && d.token.time.UnmarshalText(d.token.data) != nil {
			failf("%.40q is not an RFC 3339 time", d.token.data)
		}
		setTime(v, d.token.time.UTC())
	case t.kind == kindPointer:
		d.value(d.deref(v), t.elem)
	case t.kind == kindAny:
		v.Set(reflect.ValueOf(d.dynamic()))
	case (k == kindString || d.json && k != kindNil) && bestFor(t.inherited, k) != nil: // a declared method may pass for an inherited one
		d.unmarshaler(v, t, bestFor(t.inherited, k))
	default:
		d.token.mismatch(t)
	}
}

func (d *decoder) unmarshaler(v reflect.Value, t *typeInfo, m *method) {
	for inner := v; t.kind == kindWrapper; { // an inherited method needs its receiver
		if inner, t = exposed(inner, 0), t.elem; t.kind == kindPointer {
			inner, t = d.deref(inner), t.elem
		}
	}
	if m.kind == allKinds {
		m.apply(v, d.raw())
	} else {
		m.apply(v, d.token.data)
	}
}

// members calls read for each element of the array, or each key of the map, with its first token in
// d.token. After a key, read reads its value too. Each member takes the given memory.
func (d *decoder) members(size int, read func(i int)) {
	n := d.token.length
	d.enter()
	d.spend(max(n, 0), size)
	for i := 0; i != n; i++ {
		if d.next(); d.token.kind == kindEnd {
			break
		} else if n < 0 {
			d.spend(1, size)
		}
		read(i)
	}
	d.leave()
}

func (d *decoder) skip() {
	switch d.token.kind {
	case kindArray:
		d.members(0, func(int) { d.skip() })
	case kindMap:
		d.members(0, func(int) { d.skipEntry() })
	}
}

func (d *decoder) skipEntry() {
	d.skip()
	d.next()
	d.skip()
}

// raw returns the value as it is in the body.
func (d *decoder) raw() []byte {
	start := d.token.start
	if d.skip(); d.json && !isUnicode(d.body[start:d.token.end]) {
		failf("the JSON holds %s", badText)
	}
	return d.body[start:d.token.end]
}

func (d *decoder) string() string {
	d.spend(len(d.token.data), 1)
	return string(d.token.data)
}

func (d *decoder) bytes(v reflect.Value, t *typeInfo) {
	data := d.token.data
	switch d.spend(len(data), 1); {
	case d.json:
		data, err := base64.StdEncoding.AppendDecode([]byte{}, data)
		must(err)
		v.SetBytes(data)
	case t.nilable:
		v.SetBytes(bytes.Clone(data))
	case len(data) == v.Len():
		copy(v.Bytes(), data)
	default:
		failf("cannot put %d bytes into %s", len(data), t.typ)
	}
}

func (d *decoder) array(v reflect.Value, t *typeInfo) {
	announced, n, size := d.token.length, 0, 0
	if t.nilable {
		size = t.elem.size
	}
	d.members(size, func(i int) {
		d.at().index = i + 1
		if n++; t.nilable {
			v.Grow(max(announced-i, 1))
			v.SetLen(n)
		}
		if n <= v.Len() {
			d.value(v.Index(i), t.elem)
		} else {
			d.skip()
		}
	})
	if n != v.Len() {
		failf("cannot put %d elements into %s", n, t.typ)
	} else if n == 0 && t.nilable {
		v.Set(reflect.MakeSlice(t.typ, 0, 0))
	}
}

func (d *decoder) structure(v reflect.Value, t *typeInfo) {
	matches := make([]match, len(t.fields)+len(t.readOnly))
	expected, hasOthers := 0, false
	d.enter()
	for left := d.token.length; left != 0; left-- {
		f, m := (*field)(nil), matchNone
		if d.at().field = nil; !d.json && expected < len(t.fields) && d.msgpackTokens.pass(t.fields[expected].key) {
			f, m = t.fields[expected], matchExact
		} else if d.next(); d.token.kind == kindEnd {
			break
		} else if d.token.kind&textKinds != 0 {
			f, m = find(&t.structInfo, d.token.data, expected)
		}
		if f == nil || m < matches[f.slot] {
			hasOthers = true
			d.skipEntry()
			continue
		}
		if d.at().field = f; m == matches[f.slot] && !d.json { // in JSON the last one counts
			must(errDuplicateKey)
		}
		if matches[f.slot] != matchNone && f.get(v).IsValid() {
			v.FieldByIndex(f.index).SetZero()
		}
		matches[f.slot], expected = m, f.slot+1
		d.next()
		d.field(v, f)
	}
	if d.leave(); hasOthers && expected == 0 && !t.isEmpty() {
		failNoFieldInCommon(t)
	}
}

// field reads field f of the struct v, and allocates what leads to it. Nil stands for a missing field.
func (d *decoder) field(v reflect.Value, f *field) {
	isNil := d.token.kind == kindNil
	must(f.flaw)
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer {
			v = d.deref(v)
		}
		v = v.Field(i)
	}
	switch {
	case isNil && (f.oneof != nil || f.info.reads(allKinds) == nil):
	case f.oneof != nil:
		d.value(f.newMember(v), f.info)
	case f.quoted && d.token.kind == kindString:
		must(errors.Unwrap(d.read(d.token.data, 1, f.typ, func(d *decoder) { d.value(v, f.info) })))
	default:
		d.value(v, f.info)
	}
}

func (d *decoder) mapping(v reflect.Value, t *typeInfo) {
	announced, size := max(d.token.length, 0), t.key.size+t.elem.size
	var key, elem reflect.Value
	d.members(size, func(i int) {
		if i == 0 {
			v.Set(reflect.MakeMapWithSize(t.typ, announced))
			key, elem = reflect.New(t.key.typ).Elem(), reflect.New(t.elem.typ).Elem()
		}
		key.SetZero()
		elem.SetZero()
		d.at().field = keyField
		d.key(key, t.key)
		*d.at() = step{key: key}
		d.next()
		d.value(elem, t.elem)
		if v.SetMapIndex(key, elem); v.Len() == i && !d.json {
			must(errDuplicateKey)
		}
	})
	if d.spendOnMap(size, v.IsNil()); v.IsNil() {
		v.Set(reflect.MakeMap(t.typ))
	}
}

// keyField stands in a path for a key that is being read.
var keyField = &field{path: "[key]"}

func (d *decoder) key(v reflect.Value, t *typeInfo) {
	switch named := d.json && d.token.kind == kindString; {
	case named && t.reads(kindString) != nil:
		d.unmarshaler(v, t, t.reads(kindString))
	case named && t.kind == kindString:
		v.SetString(d.string())
	case named && t.kind&(kindInt|kindUint) != 0:
		d.token.kind = kindDecimal
		d.token.setNumber(v, t)
	case t.kind == kindAny && d.token.kind == kindBytes:
		v.Set(reflect.ValueOf(d.string()))
	default:
		if d.value(v, t); t.kind != kindString && !v.Comparable() {
			failf("this %s holds a slice or map, and cannot be a key", t.typ)
		}
	}
}

// dynamic returns the value for an empty interface. Its Go type depends on the kind of value alone.
func (d *decoder) dynamic() any {
	switch d.token.kind {
	case kindNil:
		return nil
	case kindBool:
		return d.token.bits != 0
	case kindString:
		return d.string()
	case kindBytes:
		d.spend(sliceSize+len(d.token.data), 1)
		return bytes.Clone(d.token.data)
	case kindTime:
		return d.token.time
	case kindArray:
		elems, announced := []any{}, d.token.length
		d.spend(1, sliceSize)
		d.members(anySize, func(i int) {
			d.at().index = i + 1
			elems = append(slices.Grow(elems, max(announced-i, 1)), d.dynamic())
		})
		return elems
	case kindMap:
		return d.dynamicMap()
	case kindOther:
		d.token.mismatch(anyInfo)
	}
	return d.token.number()
}

// dynamicMap returns a map[string]any, or a map[any]any if some key is not a string.
func (d *decoder) dynamicMap() any {
	named, others := map[string]any{}, map[any]any(nil)
	d.members(2*anySize, func(i int) {
		if d.token.kind&textKinds != 0 {
			name := d.string()
			*d.at() = step{name: name}
			d.next()
			named[name] = d.dynamic()
		} else {
			var key any
			d.at().field = keyField
			if d.key(reflect.ValueOf(&key).Elem(), anyInfo); others == nil {
				others = map[any]any{}
			}
			d.next()
			others[key] = d.dynamic()
		}
		if len(named)+len(others) == i && !d.json {
			must(errDuplicateKey)
		}
	})
	if d.spendOnMap(2*anySize, len(named)+len(others) == 0); others == nil {
		return named
	}
	for name, elem := range named {
		others[name] = elem
	}
	return others
}

func (t *token) mismatch(into *typeInfo) {
	failf("cannot put %s into %s", map[kind]string{
		kindNil: "nil", kindBool: "a boolean", kindInt: "a number", kindUint: "a number", kindFloat: "a number",
		kindDecimal: "a number", kindString: "a string", kindBytes: "bytes", kindTime: "a time",
		kindArray: "an array", kindMap: "a map", kindOther: string(t.data),
	}[t.kind], into.typ)
}

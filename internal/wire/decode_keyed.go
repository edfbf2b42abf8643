package wire

import (
	"errors"
	"fmt"
	"reflect"
)

var errDuplicateKey = errors.New("two keys stand for the same one")

// A mark tells how a field of the struct being decoded has been matched.
type mark uint8

const (
	unmatched      mark = iota
	matchedLoosely      // by a key in another letter case, which yields to an exact one
	matchedExactly
)

// structure is quickest while the keys come as the encoder writes them.
func (d *decoder) structure(v reflect.Value, p *plan) error {
	if err := d.enter(); err != nil {
		return err
	}
	length, inOrder := int(d.token.bits), 0
	for ; inOrder < len(p.fields) && d.r.knownKey(p.fields[inOrder].key, length, inOrder); inOrder++ {
		if err := d.field(v, p.fields[inOrder]); err != nil {
			return inField(err, p.fields[inOrder])
		}
	}
	base, common, expected := len(d.marks), inOrder > 0, inOrder
	var marks []mark
	hasOthers := false
	err := d.membersFrom(inOrder, tokenMap, length, func(int) error {
		if !hasOthers {
			hasOthers, marks = true, d.pushMarks(len(p.fields), inOrder)
		}
		f, match := d.match(p, expected)
		if f == nil || match < marks[f.slot] {
			return d.skipEntry()
		}
		previous := marks[f.slot]
		marks[f.slot], common, expected = match, true, f.slot+1
		if match == previous {
			return inField(errDuplicateKey, f)
		}
		if previous != unmatched {
			f.clear(v)
		}
		if err := d.field(v, f); err != nil {
			return inField(err, f)
		}
		return nil
	})
	d.marks = d.marks[:base]
	if err == nil && hasOthers && !common && !p.empty() {
		return noFieldInCommon(p)
	}
	return err
}

// pushMarks returns the marks for a struct whose first fields have been read.
func (d *decoder) pushMarks(fields, read int) []mark {
	d.marks = append(d.marks, make([]mark, fields)...)
	marks := d.marks[len(d.marks)-fields:]
	for i := range read {
		marks[i] = matchedExactly
	}
	return marks
}

// match returns the field that the current key names. Keys mostly come in the order of the fields,
// so the expected one is tried first.
func (d *decoder) match(p *plan, expected int) (*field, mark) {
	if d.token.kind&(tokenString|tokenBytes) == 0 {
		return nil, unmatched
	}
	key := d.token.data
	if expected < len(p.fields) && p.fields[expected].name == string(key) {
		return p.fields[expected], matchedExactly
	}
	if f, ok := p.byName[string(key)]; ok {
		return f, matchedExactly
	}
	return p.find(string(key)), matchedLoosely
}

// field reads the value after the current key into f. Nil stands for a missing field.
func (d *decoder) field(v reflect.Value, f *field) error {
	if err := d.advance(); err != nil {
		return err
	}
	null := d.token.kind == tokenNil
	if f.plain && !null {
		return d.value(v.Field(f.index[0]), f.plan)
	}
	if null && f.oneof != nil {
		return nil
	}
	place, err := f.place(v, &d.budget)
	switch {
	case err != nil:
		return err
	case null && f.plan.inner().unmarshal&viaNative == 0:
		return nil
	case f.quoted && d.token.kind == tokenString:
		return d.decode(d.token.data, place, f.plan)
	}
	return d.value(place, f.plan)
}

func (d *decoder) mapping(v reflect.Value, p *plan) error {
	switch m := v.Addr().Interface().(type) { // the commonest maps need no reflection
	case *map[string]string:
		return readEntries(d, m, (*decoder).string)
	case *map[string]any:
		return readEntries(d, m, (*decoder).dynamic)
	}
	size := p.key.size + p.elem.size
	n, err := d.reserveMap(size)
	if err != nil {
		return err
	}
	v.Set(reflect.MakeMapWithSize(p.typ, n))
	var key, elem reflect.Value
	return d.members(func(i int) error {
		if err := d.extendMap(i, n, size); err != nil {
			return err
		}
		if i == 0 {
			key, elem = reflect.New(p.key.typ).Elem(), reflect.New(p.elem.typ).Elem()
		}
		key.SetZero()
		elem.SetZero()
		if err := d.key(key, p.key); err != nil {
			return within(err, "[key]")
		}
		err := d.advance()
		if err == nil {
			err = d.value(elem, p.elem)
		}
		if err != nil {
			return atKey(err, key)
		}
		v.SetMapIndex(key, elem)
		if v.Len() == i {
			return atKey(errDuplicateKey, key)
		}
		return nil
	})
}

func readEntries[V any](d *decoder, m *map[string]V, read func(*decoder) (V, error)) error {
	n, err := d.reserveMap(2 * anySize)
	if err != nil {
		return err
	}
	*m = make(map[string]V, n)
	return d.members(func(i int) error {
		if err := d.extendMap(i, n, 2*anySize); err != nil {
			return err
		}
		key, err := d.string()
		if err != nil {
			return within(err, "[key]")
		}
		return put(d, *m, key, read)
	})
}

// put reads the value that follows key into m.
func put[K comparable, V any](d *decoder, m map[K]V, key K, read func(*decoder) (V, error)) error {
	before := len(m)
	err := d.advance()
	if err == nil {
		m[key], err = read(d)
	}
	if err == nil && len(m) == before {
		err = errDuplicateKey
	}
	if err != nil {
		return atKey(err, reflect.ValueOf(key))
	}
	return nil
}

func (d *decoder) key(v reflect.Value, p *plan) error {
	switch {
	case p.shape == shapeAny:
		key, err := d.dynamicKey()
		if key != nil {
			v.Set(reflect.ValueOf(key))
		}
		return err
	case !d.textual:
		if err := d.value(v, p); err != nil {
			return err
		}
		if p.shape != shapeString && !v.Comparable() {
			return fmt.Errorf("this %s holds a slice or map, and cannot be a key", p.typ)
		}
		return nil
	case p.unmarshal&viaText != 0:
		return d.callUnmarshaler(v, viaText, d.token.data)
	case p.shape == shapeInt, p.shape == shapeUint:
		return d.read(d.token.data, 0, func(d *decoder) error { return d.shaped(v, p) })
	case p.shape == shapeDecimal:
		v.SetString(string(d.token.data))
		return nil
	}
	return d.shaped(v, p)
}

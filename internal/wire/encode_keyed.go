package wire

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// A choice is a field that will be written, and its target.
type choice struct {
	field  *field
	target *plan
}

func (e *encoder) structure(v reflect.Value, p, target *plan) error {
	for _, f := range p.hidden {
		if target.picksFields() && !target.wants(f, &p.structure) {
			continue
		}
		if err := f.refuseLive(v); err != nil && target != nil {
			return err
		}
		if held := f.get(v); held.IsValid() && !isEmpty(held) {
			return inField(f.flaw, f)
		}
	}
	base, chosen := len(e.chosen), p.always
	if chosen == nil || target != nil {
		if err := e.choose(v, p, target); err != nil {
			return err
		}
		chosen = e.chosen[base:]
	}
	if err := e.open(tokenMap, len(chosen)); err != nil {
		return err
	}
	for _, c := range chosen {
		var err error
		f := c.field
		e.out.buf = append(e.out.buf, f.key...)
		if f.plain {
			err = e.value(v.Field(f.index[0]), f.plan, c.target)
		} else {
			err = e.field(f.get(v), f, c.target)
		}
		if err != nil {
			return inField(err, f)
		}
	}
	e.close(tokenMap)
	e.chosen = e.chosen[:base]
	return nil
}

// choose pushes the fields of v that will be written, since msgpack needs their number first.
func (e *encoder) choose(v reflect.Value, p, target *plan) error {
	picky, common := target.picksFields(), false
	for _, f := range p.fields {
		c := choice{f, target.elemTarget()}
		if picky {
			place := target.find(f.name)
			if place == nil || place.name != f.name && p.byName[place.name] != nil {
				continue
			}
			c.target, common = place.plan, true
		}
		if err := f.refuseLive(v); err != nil && target != nil {
			return err
		}
		if f.optional() {
			held := f.get(v)
			if !held.IsValid() {
				continue
			}
			if omit, err := f.omits(held); err != nil {
				return inField(err, f)
			} else if omit {
				continue
			}
		}
		e.chosen = append(e.chosen, c)
	}
	if picky && !common && !p.empty() && !target.empty() {
		return noFieldInCommon(target)
	}
	return nil
}

// empty reports whether the struct holds no data, as one that only signals an event.
func (s *structure) empty() bool { return len(s.fields)+len(s.hidden) == 0 }

func noFieldInCommon(target *plan) error {
	names := make([]string, len(target.fields))
	for i, f := range target.fields {
		names[i] = f.name
	}
	return fmt.Errorf("no field in common with %s, which takes %q", target.typ, names)
}

func (e *encoder) field(v reflect.Value, f *field, target *plan) error {
	if f.flaw != nil && target == nil {
		return f.flaw
	}
	if f.quoted && (v.Kind() != reflect.Pointer || !v.IsNil()) {
		text, err := e.marshal(v.Interface())
		if err != nil {
			return errors.Unwrap(err)
		}
		return e.string(string(text))
	}
	return e.value(v, f.plan, target)
}

func (e *encoder) mapping(v reflect.Value, p, target *plan) error {
	n := v.Len()
	if err := e.spend(n, p.key.size+p.elem.size); err != nil {
		return err
	}
	if err := e.open(tokenMap, n); err != nil {
		return err
	}
	err := e.entries(v, p, target)
	e.close(tokenMap)
	return err
}

func (e *encoder) entries(v reflect.Value, p, target *plan) error {
	if !target.picksFields() { // the commonest maps need no reflection
		elemTarget := target.elemTarget()
		switch m := v.Interface().(type) {
		case map[string]string:
			return writeMap(e, m, e.string)
		case map[string]any:
			return writeMap(e, m, func(x any) error { return e.dynamic(x, elemTarget) })
		}
	}
	if e.textual {
		return e.namedEntries(v, p)
	}
	key, elem := reflect.New(p.key.typ).Elem(), reflect.New(p.elem.typ).Elem()
	for entry := v.MapRange(); entry.Next(); {
		key.SetIterKey(entry)
		elem.SetIterValue(entry)
		if err := e.entry(key, elem, p, target); err != nil {
			return atKey(err, key)
		}
	}
	return nil
}

// A namedEntry is an entry of a map whose keys are written as strings.
type namedEntry[V any] struct {
	key  string
	elem V
}

func writeMap[V any](e *encoder, m map[string]V, write func(V) error) error {
	entries := slices.Grow(make([]namedEntry[V], 0, mapGroup), len(m)) // on the stack, for a small map
	for key, elem := range m {
		entries = append(entries, namedEntry[V]{key, elem})
	}
	return writeEntries(e, entries, write)
}

// writeEntries sorts the entries in JSON, as encoding/json does.
func writeEntries[V any](e *encoder, entries []namedEntry[V], write func(V) error) error {
	if e.textual {
		slices.SortFunc(entries, func(a, b namedEntry[V]) int { return strings.Compare(a.key, b.key) })
	}
	for i, entry := range entries {
		if e.textual && i > 0 && entry.key == entries[i-1].key {
			return atKey(errDuplicateKey, reflect.ValueOf(entry.key))
		}
		err := e.spend(len(entry.key), 1)
		if err == nil {
			err = e.w.key(entry.key)
		}
		if err == nil {
			err = write(entry.elem)
		}
		if err != nil {
			return atKey(err, reflect.ValueOf(entry.key))
		}
	}
	return nil
}

func (e *encoder) entry(key, elem reflect.Value, p, target *plan) error {
	keyPlan := p.key
	if keyPlan.shape == shapeAny && !key.IsNil() {
		key = key.Elem()
		keyPlan = e.planOf(key.Type())
	}
	// A pointer would lose its identity; in an interface, a struct or array would come back as a map
	// or slice, which cannot be a key.
	composite := keyPlan.marshal == 0 && keyPlan.shape.tokens()&(tokenMap|tokenArray) != 0 && keyPlan.shape != shapeAny
	if keyPlan.shape == shapePointer || composite && keyPlan != p.key {
		return fmt.Errorf("a %s cannot be encoded as a key of %s", keyPlan.typ, p.typ)
	}
	if err := e.value(key, keyPlan, nil); err != nil {
		return err
	}
	if !target.picksFields() || keyPlan.shape != shapeString || keyPlan.marshal != 0 {
		return e.value(elem, p.elem, target.elemTarget())
	}
	if place := target.find(key.String()); place != nil {
		return e.value(elem, p.elem, place.plan)
	}
	e.w.null()
	return nil
}

// namedEntries writes a map with its keys turned into strings, as JSON needs them.
func (e *encoder) namedEntries(v reflect.Value, p *plan) error {
	key, elems := reflect.New(p.key.typ).Elem(), reflect.MakeSlice(reflect.SliceOf(p.elem.typ), v.Len(), v.Len())
	entries := make([]namedEntry[int], 0, v.Len())
	for entry := v.MapRange(); entry.Next(); {
		key.SetIterKey(entry)
		name, err := e.keyName(key, p.key)
		if err != nil {
			return err
		}
		elems.Index(len(entries)).SetIterValue(entry)
		entries = append(entries, namedEntry[int]{name, len(entries)})
	}
	return writeEntries(e, entries, func(i int) error { return e.value(elems.Index(i), p.elem, nil) })
}

func (e *encoder) keyName(key reflect.Value, p *plan) (string, error) {
	switch {
	case p.textKey:
		if p.shape == shapeTime {
			key = reflect.ValueOf(timeOf(key).UTC())
		}
		text, err := e.callMarshaler(key, viaText)
		return string(text), err
	case p.typ.Kind() == reflect.String:
		return key.String(), nil
	case p.shape == shapeInt:
		return strconv.FormatInt(key.Int(), 10), nil
	case p.shape == shapeUint:
		return strconv.FormatUint(key.Uint(), 10), nil
	case p.shape == shapeAny && key.Elem().Kind() == reflect.String:
		return key.Elem().String(), nil
	}
	return "", fmt.Errorf("a %s cannot be a key in JSON: use a string, an integer or a text marshaler", p.typ)
}

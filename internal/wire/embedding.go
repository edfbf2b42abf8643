package wire

import (
	"fmt"
	"reflect"
	"slices"
	"time"
)

// A struct that embeds time.Time has its marshalers, which know nothing of the struct's other fields.
// Package reflect does not tell an inherited method from a declared one. So each is tried on a few
// samples: it counts as inherited if it does just what the method of the embedded field does.

// A filling says which fields of a sample are set.
type filling int

const (
	allFields filling = iota
	embeddedFields
	noFields
)

// A declared method may differ only where a field is set, or only where it is not.
var fillings = []filling{allFields, embeddedFields, noFields}

// withoutInherited returns the methods in all that the struct t declares itself.
func (f *format) withoutInherited(t reflect.Type, all methods) (own methods) {
	if f.isWrapper(t) { // it has no other fields to lose, but a plain time has a form of its own
		plainTime := f.methodsOf(pointee(t.Field(0).Type)).marshalers == nil
		if plainTime && all.marshalers != nil && isInherited(t, all.marshalers[0], fillings, nil) {
			all.marshalers = nil
		}
		return all
	}
	for _, m := range all.marshalers {
		if !isInherited(t, m, fillings, nil) {
			own.marshalers = append(own.marshalers, m)
		}
	}
	ones := map[string]int{} // an unmarshaler that knows the other fields will take these, or refuse them
	for sf := range t.Fields() {
		if c := (field{name: sf.Name, typ: sf.Type}); !sf.Anonymous && f.readTags(&c, sf) {
			ones[c.name] = 1
		}
	}
	named, _ := f.marshal(ones)
	for _, m := range all.unmarshalers {
		tried, inputs := fillings, [][]byte{named}
		if own.writes(m.kind) == nil { // one that merely notes that it ran could not read the fields that are written
			tried = []filling{allFields}
		}
		if w := all.writes(m.kind); w != nil {
			for _, fill := range tried {
				inputs = append(inputs, try(t, *w, fill, -1, nil).out)
			}
		}
		if !slices.ContainsFunc(inputs, func(in []byte) bool { return !isInherited(t, m, tried, in) }) {
			own.inherited = append(own.inherited, m)
		} else {
			own.unmarshalers = append(own.unmarshalers, m)
		}
	}
	own.inherits = len(own.marshalers) < len(all.marshalers) || own.inherited != nil
	return own
}

func isInherited(t reflect.Type, m method, tried []filling, in []byte) bool {
	for i := range t.NumField() {
		if sf := t.Field(i); sf.Anonymous && (sf.Type.Implements(m.iface) || reflect.PointerTo(sf.Type).Implements(m.iface)) {
			differs := func(fill filling) bool {
				// A method that differs from one call to the next proves nothing, and fields lose nothing.
				embedded := try(t, m, fill, i, in)
				return !reflect.DeepEqual(embedded, try(t, m, fill, -1, in)) && reflect.DeepEqual(embedded, try(t, m, fill, i, in))
			}
			if !slices.ContainsFunc(tried, differs) {
				return true
			}
		}
	}
	return false
}

// An outcome is all that can be seen of a call.
type outcome struct {
	out    []byte
	err    string
	sample any
}

// try calls m on the given field of a new sample of t, or on the sample itself if field is -1.
func try(t reflect.Type, m method, fill filling, field int, in []byte) (o outcome) {
	sample := newSample(t, fill)
	v := sample
	if field >= 0 {
		v = exposed(sample, field)
	}
	_ = guard(func() error { // all panics count as the same
		out, err := m.call(receiver(v), in)
		o = outcome{out, fmt.Sprint(err), sample.Interface()}
		return nil
	})
	return o
}

// newSample returns a t with simple values in some fields, so that a method which looks at them shows it.
func newSample(t reflect.Type, fill filling) reflect.Value {
	sample := reflect.New(t).Elem()
	for i := range t.NumField() {
		v, embedded := exposed(sample, i), t.Field(i).Anonymous
		if v.Kind() == reflect.Pointer && (embedded || fill == allFields) {
			v.Set(reflect.New(v.Type().Elem()))
			v = v.Elem()
		}
		switch {
		case fill == noFields, fill == embeddedFields && !embedded:
		case isTime(v.Type()):
			setTime(v, time.Unix(1e9, 123456789).In(time.FixedZone("", 3600)))
		case v.Kind() == reflect.Bool:
			v.SetBool(true)
		case v.Kind() == reflect.String:
			v.SetString("2")
		case v.CanInt(), v.CanUint(), v.CanFloat():
			v.Set(reflect.ValueOf(2).Convert(v.Type()))
		case v.Kind() == reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		case v.Kind() == reflect.Map:
			v.Set(reflect.MakeMap(v.Type()))
			v.SetMapIndex(reflect.Zero(v.Type().Key()), reflect.Zero(v.Type().Elem()))
		}
	}
	return sample
}

package wire

import (
	"fmt"
	"reflect"
	"time"
)

// A struct that embeds time.Time has its marshalers, which know nothing of the struct's other fields.
// Package reflect does not tell an inherited method from a declared one. So each is tried once on a
// sample: it counts as inherited if it does just what the method of the embedded field does.

// withoutInherited returns the methods in all that the struct t declares itself.
func (f *format) withoutInherited(t reflect.Type, all methods) (own methods) {
	if f.isWrapper(t) { // it has no other fields to lose, but a plain time has a form of its own
		plainTime := f.methodsOf(pointee(t.Field(0).Type)).marshalers == nil
		if plainTime && all.marshalers != nil && isInherited(t, all.marshalers[0], nil) {
			all.marshalers = nil
		}
		return all
	}
	for _, m := range all.marshalers {
		if !isInherited(t, m, nil) {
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
		if w := all.writes(m.kind); isInherited(t, m, named) && (w == nil || isInherited(t, m, try(t, *w, -1, nil).out)) {
			own.inherited = append(own.inherited, m)
		} else {
			own.unmarshalers = append(own.unmarshalers, m)
		}
	}
	own.inherits = len(own.marshalers) < len(all.marshalers) || own.inherited != nil
	return own
}

func isInherited(t reflect.Type, m method, in []byte) bool {
	for i := range t.NumField() {
		if sf := t.Field(i); sf.Anonymous && (sf.Type.Implements(m.iface) || reflect.PointerTo(sf.Type).Implements(m.iface)) {
			// A method that differs from one call to the next proves nothing, and fields lose nothing.
			embedded := try(t, m, i, in)
			if reflect.DeepEqual(embedded, try(t, m, -1, in)) || !reflect.DeepEqual(embedded, try(t, m, i, in)) {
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
func try(t reflect.Type, m method, field int, in []byte) (o outcome) {
	sample := newSample(t)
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

// newSample returns a t whose simple fields are set, so that a method which looks at them shows it.
func newSample(t reflect.Type) reflect.Value {
	sample := reflect.New(t).Elem()
	for i := range t.NumField() {
		v := exposed(sample, i)
		if v.Kind() == reflect.Pointer && t.Field(i).Anonymous {
			v.Set(reflect.New(v.Type().Elem()))
			v = v.Elem()
		}
		switch {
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
		}
	}
	return sample
}

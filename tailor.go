package mq

import (
	"fmt"
	"reflect"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/deepcopy"
)

// tailor is prepare for a route with filters, shared values, a codec or observers. It picks the
// takers, and turns *v into what they want.
func (m *MQ) tailor(rt *route, meta *Meta, v *any) (to []*backlog.Queue, size int, err error) {
	meta.identify()
	var refusals []refusal
	sharers := 0
	for i, q := range rt.to {
		in := inboxOf(q)
		if wanted, err := in.wants(meta); err != nil {
			refusals = append(refusals, refusal{in, err})
		} else if !wanted {
			continue
		}
		if in.cfg.sharedValues && m.codec == nil && !rt.kind.flat {
			sharers++
		}
		if len(to) == i { // no allocation until one is left out
			to = rt.to[: i+1 : i+1]
		} else {
			to = append(to, q)
		}
	}
	original := *v
	switch {
	case len(to) == 0 && m.codec == nil && m.defaults.observers == nil: // nobody will look at it
	case len(to) > 0 && sharers == len(to) && refusals == nil:
		size, err = surfaceSize(rt.kind, original)
	default:
		if size, err = m.pack(rt.kind, v); sharers > 0 || refusals != nil {
			*v = variants{*v, original, refusals}
		}
	}
	return to, size, err
}

// pack makes *v, which is of kind k, the bus's own: it encodes it if there is a codec, or else copies it.
func (m *MQ) pack(k *kind, v *any) (size int, err error) {
	if m.codec == nil {
		return snapshot(k, v)
	}
	e, err := encode(m.codec, *v)
	*v = e
	return len(e.body), err
}

// surfaceSize measures a value that others may be using, and so does not look into it.
func surfaceSize(k *kind, v any) (int, error) {
	size := int(k.base.Size())
	if k.typ.Kind() == reflect.Slice {
		size += reflect.ValueOf(v).Len() * int(k.typ.Elem().Size())
	}
	if size > deepcopy.MaxSize {
		return 0, fmt.Errorf("%w: it has %d bytes, and the limit is 64 MiB", ErrTooLarge, size)
	}
	return size, nil
}

// variants stands in the backlogs for a value that is not the same to all of them.
type variants struct {
	packed   any
	original any // for those that share values
	refusals []refusal
}

var variantsKind = kindOf(reflect.TypeFor[variants]())

// A refusal is a filter's panic. Nobody can say whether the handler wants the message, so it
// becomes a dead letter when its turn comes.
type refusal struct {
	in  *inbox
	err error
}

// formFor returns the value as it is in one backlog, and the panic of its filter, if any.
func (v variants) formFor(in *inbox) (form any, panicked error) {
	if form = v.packed; in.cfg.sharedValues && in.m.codec == nil {
		form = v.original
	}
	for _, r := range v.refusals {
		if r.in == in {
			return form, r.err
		}
	}
	return form, nil
}

// stored returns the value of a message in this backlog. It is the bus's own.
func (in *inbox) stored(at position) any {
	stored := at.payload.value(at.index).Interface()
	if v, ok := stored.(variants); ok {
		stored, _ = v.formFor(in)
	}
	return stored
}

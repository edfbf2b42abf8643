package mq

import (
	"fmt"
	"reflect"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/deepcopy"
)

// tailor is prepare for a route with filters, a codec, observers, or takers of which some share values.
func (m *MQ) tailor(rt *route, meta *Meta, v *any) (to []*backlog.Queue, size int, split []backlog.Part, err error) {
	meta.identify()
	var packedFor, sharedWith []*backlog.Queue
	var refusals []refusal
	packs, shares := false, false
	for i, q := range rt.to {
		in := inboxOf(q)
		wanted, panicked := in.wants(meta)
		sharer := in.sharesValuesOf(rt.kind)
		switch {
		case panicked != nil:
			refusals = append(refusals, refusal{q, sharer, panicked})
		case !wanted:
			continue
		case sharer:
			sharedWith = pick(sharedWith, rt.to, i)
		default:
			packedFor = pick(packedFor, rt.to, i)
		}
		packs, shares = packs || !sharer, shares || sharer
	}

	original, surface := *v, 0
	if shares {
		surface, err = surfaceSize(rt.kind, original)
	}
	if err == nil && (packs || !shares && m.tailored) { // a codec checks, and observers see, even what nobody takes
		size, err = m.pack(rt.kind, meta, v)
	}
	switch {
	case err != nil || refusals == nil && !shares:
		return packedFor, size, nil, err
	case refusals == nil && !packs:
		return sharedWith, surface, nil, nil
	}
	packed, shared := newParcel(*meta, *v, size), newParcel(*meta, original, surface)
	return nil, 0, splitUp(packed, shared, packedFor, sharedWith, refusals), nil
}

// pick adds all[i] to some of those before it. It allocates nothing until one is left out.
func pick(some, all []*backlog.Queue, i int) []*backlog.Queue {
	if len(some) == i {
		return all[: i+1 : i+1]
	}
	return append(some, all[i])
}

// pack makes *v, which is of kind k, the bus's own: it encodes it if there is a codec, or else copies it.
func (m *MQ) pack(k *kind, meta *Meta, v *any) (size int, err error) {
	if m.codec == nil {
		return snapshot(k, meta, v)
	}
	e, err := m.encode(k, *v)
	*v = e
	return len(e.body), err
}

// surfaceSize measures a value that others may be using, and so does not look into it.
func surfaceSize[T any](k *kind, v T) (int, error) {
	size := int(k.base.Size())
	if k.typ.Kind() == reflect.Slice {
		size += reflect.ValueOf(v).Len() * int(k.typ.Elem().Size())
	}
	if size > deepcopy.MaxSize {
		return 0, fmt.Errorf("%w: it has %d bytes, and the limit is 64 MiB", ErrTooLarge, size)
	}
	return size, nil
}

// splitUp gives each form of a message a batch of its own, so that a backlog keeps alive, and is
// charged for, only its own.
func splitUp(packed, shared parcel, packedFor, sharedWith []*backlog.Queue, refusals []refusal) (parts []backlog.Part) {
	add := func(p parcel, to ...*backlog.Queue) {
		if len(to) > 0 {
			parts = append(parts, backlog.Part{Batch: p.batch(), To: to})
		}
	}
	add(packed, packedFor...)
	add(shared, sharedWith...)
	for _, r := range refusals {
		p := packed
		if r.sharer {
			p = shared
		}
		p.Value = refusedValue{p.Value, r.err}
		add(p, r.queue)
	}
	return parts
}

// A refusal is a filter's panic.
type refusal struct {
	queue  *backlog.Queue
	sharer bool
	err    error
}

// refusedValue stands in a backlog for a value whose filter panicked. Nobody can say whether the
// handler wants it, so it becomes a dead letter when its turn comes.
type refusedValue struct {
	value any
	err   error
}

var refusedKind = kindOf(reflect.TypeFor[refusedValue]())

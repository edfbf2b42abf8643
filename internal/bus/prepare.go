package bus

import (
	"fmt"
	"reflect"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/body"
	"github.com/mq/mq/internal/deepcopy"
	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/msgtype"
)

// prepare completes a message and makes its value the bus's own. It returns the queues that take it and
// its size in them or, if they want it in different forms, a part for each.
func prepare[T any](b *Bus, rt *route, meta *message.Meta, v *T) (to []*backlog.Queue, size int64, parts []backlog.Part, err error) {
	info := rt.info
	meta.TypeName = &info.Name
	if info.Pointer || info.Keyed {
		if err := msgtype.FillMeta(info, meta, *v); err != nil {
			return nil, 0, nil, err
		}
	}
	if rt.writer && !info.IsLive(meta) {
		meta.Set(message.Option{Kind: message.Writer})
	}
	to, valueSize := rt.to, 0
	switch {
	case rt.perSubscriber: // It is boxed, too.
		to, valueSize, parts, err = b.prepareEach(rt, meta, any(v).(*any))
	case rt.shared:
		valueSize, err = shallowSize(info, *v)
	case len(to) > 0:
		valueSize, err = copyIn(info, meta, v)
	}
	return to, int64(valueSize + meta.Size()), parts, err
}

// prepared is messages with one route, which wait to be admitted together with others.
type prepared struct {
	route *route
	parts []backlog.Part // none if nobody takes them
	count int
	last  message.Message[any] // has its value only on a route per subscriber, where it is the only one
}

// prepareAll prepares values that have their route and options in common.
func prepareAll[T any](b *Bus, rt *route, meta message.Meta, values []T) (prepared, error) {
	p := prepared{route: rt, count: len(values)}
	all := newBlock[T](rt.info, len(values))
	var (
		to   []*backlog.Queue
		v    T
		size int64
		err  error
	)
	key := meta.Key
	for i := range values {
		v, meta.Key = values[i], key
		if to, size, p.parts, err = prepare(b, rt, &meta, &v); err != nil {
			return p, InBatchOf(len(values), i, err)
		}
		all.add(&meta, &v, size)
	}
	p.last.Meta = meta
	if rt.perSubscriber {
		p.last.Value = v
	}
	if len(to) > 0 {
		p.parts = all.parts(to)
	}
	if p.parts == nil {
		return p, b.needsRoute(&meta)
	}
	return p, nil
}

// prepareEach is prepare for a route with filters, a codec or observers, or on which only some share values.
func (b *Bus) prepareEach(rt *route, meta *message.Meta, v *any) (to []*backlog.Queue, size int, parts []backlog.Part, err error) {
	meta.Identify()
	var packedFor, sharedWith []*backlog.Queue
	var failures []filterFailure
	packs, shares := false, false
	for i, q := range rt.to {
		binding := bindingOf(q)
		wanted, panicked := binding.wants(meta)
		sharer := binding.sharesValuesOf(rt.info)
		switch {
		case panicked != nil:
			failures = append(failures, filterFailure{q, sharer, panicked})
		case !wanted:
			continue
		case sharer:
			sharedWith = pick(sharedWith, rt.to, i)
		default:
			packedFor = pick(packedFor, rt.to, i)
		}
		packs, shares = packs || !sharer, shares || sharer
	}

	original, sharedSize := *v, 0
	if shares {
		sharedSize, err = shallowSize(rt.info, original)
	}
	if err == nil && (packs || !shares && b.perSubscriber) { // A codec checks, and observers see, even what nobody takes.
		size, err = b.pack(rt.info, meta, v)
	}
	switch {
	case err != nil || failures == nil && !shares:
		return packedFor, size, nil, err
	case failures == nil && !packs:
		return sharedWith, sharedSize, nil, nil
	}
	packed, shared := newSized(*meta, *v, size), newSized(*meta, original, sharedSize)
	return nil, 0, partPerForm(packed, shared, packedFor, sharedWith, failures), nil
}

// pick adds all[i] to some of those before it. It allocates nothing until one is left out.
func pick(some, all []*backlog.Queue, i int) []*backlog.Queue {
	if len(some) == i {
		return all[: i+1 : i+1]
	}
	return append(some, all[i])
}

// A filterFailure is a queue whose filter has panicked.
type filterFailure struct {
	queue  *backlog.Queue
	sharer bool
	err    error
}

// An unfiltered value stands in a queue for one whose filter panicked. Nobody can say whether the handler
// wants it, so it becomes a dead letter when its turn comes.
type unfiltered struct {
	value any
	err   error
}

// partPerForm gives each form of a message a block of its own, so that a queue keeps alive, and is
// charged for, only its own.
func partPerForm(packed, shared sized, packedFor, sharedWith []*backlog.Queue, failures []filterFailure) (parts []backlog.Part) {
	add := func(form sized, to ...*backlog.Queue) {
		if len(to) > 0 {
			parts = append(parts, backlog.Part{Block: form.block(), To: to})
		}
	}
	add(packed, packedFor...)
	add(shared, sharedWith...)
	for _, f := range failures {
		form := packed
		if f.sharer {
			form = shared
		}
		form.Value = unfiltered{form.Value, f.err}
		add(form, f.queue)
	}
	return parts
}

// pack makes *v, which info is about, the bus's own: it encodes it if there is a codec, or else copies it.
func (b *Bus) pack(info *msgtype.Info, meta *message.Meta, v *any) (size int, err error) {
	if b.Codec == nil {
		return copyIn(info, meta, v)
	}
	encoded, err := b.Encode(info, *v)
	*v = encoded
	return len(encoded.Data), err
}

// Encode encodes v, which info is about, with the bus's codec.
func (b *Bus) Encode(info *msgtype.Info, v any) (body.Body, error) {
	if err := b.typeNames.Claim(info); err != nil {
		return body.Body{}, fmt.Errorf("%w: %w", errs.ErrBadValue, err)
	}
	return body.Encode(b.Codec, v)
}

// copyIn replaces *v with a deep copy, and returns its size. T is the type of info, or any.
func copyIn[T any](info *msgtype.Info, meta *message.Meta, v *T) (size int, err error) {
	if info.IsLive(meta) {
		return int(info.Type.Size()), nil
	}
	if boxed, ok := any(v).(*any); ok {
		*boxed, size, err = info.Plan.CopyAny(*boxed)
		return size, err
	}
	return deepcopy.Replace(info.Plan, v)
}

// shallowSize measures a value that others may be using, and so does not look into it.
func shallowSize[T any](info *msgtype.Info, v T) (int, error) {
	size := int(info.Base.Size())
	if info.Type.Kind() == reflect.Slice {
		size += reflect.ValueOf(v).Len() * int(info.Type.Elem().Size())
	}
	if size > deepcopy.MaxSize {
		return 0, fmt.Errorf("%w: it has %d bytes, and the limit is 64 MiB", deepcopy.ErrTooLarge, size)
	}
	return size, nil
}

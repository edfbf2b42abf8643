package mq

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/deepcopy"
)

// This file is the general way from a door to the backlogs. It serves what the direct way leaves
// out: publish middleware, observers, codecs, filters and shared values.

// stageKey finds, in a context, the batch that collects messages which have passed the middleware.
type stageKey struct{}

func (m *MQ) intercept(ctx context.Context, msg Message[any]) error {
	if m.hub.Refuses(ctx) {
		return ErrMQClosed
	}
	if err := introduce(&msg); err != nil {
		return err
	}
	if m.publishChain == nil {
		return m.submit(ctx, msg)
	}
	if ctx.Value(stageKey{}) != nil { // a middleware's own publish is no part of the batch
		ctx = context.WithValue(ctx, stageKey{}, nil)
	}
	return m.throughMiddleware(ctx, msg)
}

func (m *MQ) interceptBatch(ctx context.Context, msgs []Message[any]) error {
	var staged []Message[any]
	staging := context.WithValue(ctx, stageKey{}, &staged)
	for i, msg := range msgs {
		err := introduce(&msg)
		if err == nil && m.publishChain != nil {
			err = m.throughMiddleware(staging, msg)
		} else {
			staged = append(staged, msg)
		}
		if err != nil {
			return inBatchOf(len(msgs), i, err)
		}
	}
	return m.submit(ctx, staged...)
}

func (m *MQ) throughMiddleware(ctx context.Context, msg Message[any]) error {
	return guard(func() error { return m.publishChain(ctx, msg) })
}

// afterMiddleware is the innermost handler of the publish middleware.
func (m *MQ) afterMiddleware(ctx context.Context, msg Message[any]) error {
	if err := introduce(&msg); err != nil { // the value may be another by now
		return err
	}
	if staged, ok := ctx.Value(stageKey{}).(*[]Message[any]); ok {
		*staged = append(*staged, msg)
		return nil
	}
	return m.submit(ctx, msg)
}

// introduce checks a message and completes its description.
func introduce(msg *Message[any]) error {
	if msg.Value == nil {
		return errNilValue
	}
	if msg.Attempt = 1; msg.serial == 0 {
		msg.serial = serials.Add(1)
	}
	if err := checkTopic("topic", msg.Topic); err != nil {
		return err
	}
	return describe(kindOf(reflect.TypeOf(msg.Value)), &msg.Meta, msg.Value)
}

// A parcel is a message in the form in which backlogs keep it.
type parcel struct {
	Message[any]
	kind *kind
	size int64
}

func newParcel(meta Meta, k *kind, v any, size int) parcel {
	return parcel{Message[any]{meta, v}, k, int64(size + meta.size())}
}

// pack makes the value of p, which is of kind k, the bus's own: it encodes it if there is a codec,
// or else copies it.
func (m *MQ) pack(p *parcel, k *kind) (err error) {
	if m.codec != nil {
		e, err := encode(m.codec, p.Value)
		*p = e.parcel(p.Meta)
		return err
	}
	var size int
	p.Value, size, err = k.plan.CopyAny(p.Value)
	p.kind, p.size = k, int64(size+p.Meta.size())
	return err
}

// share wraps a value without a copy. Others may be using it, so only its surface is measured.
func share(msg Message[any]) parcel {
	v := reflect.ValueOf(msg.Value)
	k := kindOf(v.Type())
	size := int(k.base.Size())
	switch v.Kind() {
	case reflect.String:
		size += v.Len()
	case reflect.Slice:
		size += v.Len() * int(k.typ.Elem().Size())
	}
	return newParcel(msg.Meta, k, msg.Value, size)
}

func (p *parcel) batch() *backlog.Batch {
	b := newBlock[any](p.kind, true, 1)
	b.add(&p.Meta, &p.Value, p.size)
	return &b.Batch
}

// A consignment is a parcel and the backlogs that it is for.
type consignment struct {
	parcel
	to []*backlog.Queue
}

// A shipment is all that one publish sends. Its messages go out together or not at all.
type shipment struct {
	consignments []consignment
	messages     []shipped
	routed       int
	skipped      []*inbox
	queues       []*backlog.Queue // backs the consignments of copies
}

var shipments = sync.Pool{New: func() any { return new(shipment) }}

func (s *shipment) release() {
	if len(s.messages) > 1 { // a batch's room is not worth keeping
		return
	}
	clear(s.consignments)
	clear(s.messages)
	clear(s.queues)
	*s = shipment{consignments: s.consignments[:0], messages: s.messages[:0], queues: s.queues[:0]}
	shipments.Put(s)
}

type shipped struct {
	parcel
	routed bool
}

func (m *MQ) submit(ctx context.Context, msgs ...Message[any]) error {
	if m.telemetry != nil && len(msgs) > 0 {
		return m.dispatchMeasured(ctx, msgs)
	}
	return m.dispatch(ctx, msgs)
}

func (m *MQ) dispatch(ctx context.Context, msgs []Message[any]) error {
	if m.remote != nil {
		return m.remote.publish(ctx, msgs)
	}
	s := shipments.Get().(*shipment)
	defer s.release()
	for i := range msgs {
		if err := m.consign(s, &msgs[i]); err != nil {
			return inBatchOf(len(msgs), i, err)
		}
	}
	taken, err := m.ship(ctx, s)
	if err != nil {
		return err
	}
	if !taken && s.routed > 0 { // its takers have all ended meanwhile
		if err := m.needsRoute(&s.messages[0].Meta); err != nil {
			return err
		}
	}
	for _, in := range s.skipped {
		in.skipped.Add(1)
	}
	for i := range s.messages {
		msg, event := &s.messages[i], EventPublished
		if !taken || !msg.routed {
			m.unrouted.Add(1)
			event = EventUnrouted
		}
		m.emit(m.defaults.observers, Event{Kind: event, Meta: msg.Meta, value: msg.Value})
	}
	return nil
}

// consign adds a message to the shipment, in each form in which some backlog wants it.
func (m *MQ) consign(s *shipment, msg *Message[any]) error {
	rt, release, err := m.route(msg.Topic, reflect.TypeOf(msg.Value))
	if err != nil {
		return err
	}
	defer release()

	start := len(s.queues)
	var sharing []*backlog.Queue
	var refusals []refusal
	for _, q := range rt.to {
		switch wanted, err := inboxOf(q).wants(&msg.Meta); {
		case err != nil:
			refusals = append(refusals, refusal{q, err})
		case !wanted:
		case inboxOf(q).cfg.sharedValues && m.codec == nil:
			sharing = append(sharing, q)
		default:
			s.queues = append(s.queues, q)
		}
	}
	copying := s.queues[start:]
	routed := len(copying)+len(sharing)+len(refusals) > 0
	if !routed {
		if err := m.needsRoute(&msg.Meta); err != nil {
			return err
		}
	}

	s.messages = append(s.messages, shipped{routed: routed})
	own := &s.messages[len(s.messages)-1].parcel
	if own.Message = *msg; sharing != nil {
		if *own = share(*msg); own.size > deepcopy.MaxSize {
			return fmt.Errorf("%w: it has %d bytes, and the limit is 64 MiB", ErrTooLarge, own.size)
		}
		s.consignments = append(s.consignments, consignment{*own, sharing})
	}
	if len(copying) > 0 || refusals != nil || sharing == nil && m.intercepted {
		if err := m.pack(own, rt.kind); err != nil {
			return err
		}
	}
	if len(copying) > 0 {
		s.consignments = append(s.consignments, consignment{*own, copying})
	}
	for _, r := range refusals {
		s.consignments = append(s.consignments, consignment{own.refused(r.err), []*backlog.Queue{r.queue}})
	}
	s.skipped = append(s.skipped, rt.skipped...)
	if routed {
		s.routed++
	}
	return nil
}

// ship offers the whole shipment, and reports whether any backlog took it.
func (m *MQ) ship(ctx context.Context, s *shipment) (bool, error) {
	if len(s.consignments) == 0 {
		return false, nil
	}
	first := &s.consignments[0]
	if len(s.consignments) == 1 {
		return enqueue(ctx, m, first.to, first.kind, true, &first.Meta, &first.Value, first.size)
	}
	parts := make(map[*backlog.Queue][]*backlog.Batch)
	for i := range s.consignments {
		b := s.consignments[i].batch()
		for _, q := range s.consignments[i].to {
			parts[q] = append(parts[q], b)
		}
	}
	to := slices.SortedFunc(maps.Keys(parts), backlog.Compare)
	o := backlog.Offer{Total: s.routed, Due: dueAfter(first.delay())}
	for _, q := range to {
		o.Parts = append(o.Parts, parts[q])
	}
	return m.offer(ctx, to, &o)
}

// A refusal is a filter's panic.
type refusal struct {
	queue *backlog.Queue
	err   error
}

// refusedValue stands in a backlog for a value whose filter panicked. Nobody can say whether the
// handler wants it, so it becomes a dead letter when its turn comes.
type refusedValue struct {
	value any
	err   error
}

var refusedKind = kindOf(reflect.TypeFor[refusedValue]())

func (p parcel) refused(err error) parcel {
	p.kind, p.Value = refusedKind, refusedValue{p.Value, err}
	return p
}

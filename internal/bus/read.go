package bus

import (
	"fmt"
	"reflect"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/body"
	"github.com/mq/mq/internal/deepcopy"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/msgtype"
	"github.com/mq/mq/internal/wire"
)

// These stand in a queue in the place of a value.
var (
	bodyType       = reflect.TypeFor[body.Body]()
	unfilteredType = reflect.TypeFor[unfiltered]()
)

// A Value is a message's value on its way to a handler. One that needs only to be copied has not been yet,
// since whoever knows its type can do that without boxing it again.
type Value struct {
	reflect.Value
	plan *deepcopy.Plan // nil once it is the handler's own
}

// CopyTo sets *own to the handler's own copy of v, which has the type T or implements it.
func CopyTo[T any](own *T, v Value) (err error) {
	if v.plan != nil && v.Type() != reflect.TypeFor[T]() {
		if v.Value, err = v.plan.CopyValue(v.Value); err != nil {
			return err
		}
		v.plan = nil
	}
	if v.CanAddr() {
		*own = valueAs[T](v.Value)
	} else {
		*own = v.Interface().(T) // It is in a box already, so this allocates nothing, and copies less.
	}
	if v.plan != nil {
		_, err = deepcopy.Replace(v.plan, own)
	}
	return err
}

// valueAs returns v, which has the type T or implements it.
func valueAs[T any](v reflect.Value) T {
	value, ok := reflect.TypeAssert[T](v)
	if !ok { // A zero in its place would be acknowledged.
		panic(fmt.Sprintf("mq: a %v stands where a %v should", v.Type(), reflect.TypeFor[T]()))
	}
	return value
}

// A reader turns the values in a queue into a handler's own. It remembers how the last type got there.
type reader struct {
	*Subscription
	last     *msgtype.Info
	relation msgtype.Relation
}

// read returns the handler's value for a message, or else the verdict on it.
func (r *reader) read(at attempt) (Value, *backlog.Verdict) {
	var err error
	v, reason := at.data.value(at.index), ReasonUnconvertible
	switch t := v.Type(); t {
	case r.param.Type:
		return r.assign(v, r.param.Info, at), nil
	case bodyType:
		v, err = r.decode(valueAs[body.Body](v), at.data.meta(at.index).Type())
	case unfilteredType:
		err, reason = valueAs[unfiltered](v).err, ReasonFilterPanic
	default:
		if r.last == nil || r.last.Type != t {
			r.last = msgtype.Of(t)
			r.relation = r.param.Relate(r.last)
		}
		if r.relation == msgtype.Assignable {
			return r.assign(v, r.last, at), nil
		}
		v, err = r.convert(v, at)
	}
	if err != nil {
		return Value{}, &backlog.Verdict{Outcome: backlog.Dead, Err: err, Reason: reason}
	}
	return Value{Value: v}, nil
}

// assign returns v, which info is about, with the plan to copy it if it needs that.
func (r *reader) assign(v reflect.Value, info *msgtype.Info, at attempt) Value {
	if info.Flat || r.Settings.SharedValues || info.IsLive(at.data.meta(at.index)) {
		return Value{Value: v}
	}
	return Value{v, info.Plan.Again()}
}

// convert converts v, which has the reader's last type.
func (r *reader) convert(v reflect.Value, at attempt) (_ reflect.Value, err error) {
	from, to := r.last, r.param.Type
	live := from.IsLive(at.data.meta(at.index))
	switch {
	case r.relation == msgtype.Unrelated:
		return v, r.param.ErrOtherEvent(from.Label(), from.Type)
	case live && (r.relation == msgtype.Converted || r.relation == msgtype.PointedTo):
		return v, fmt.Errorf("a %v is a live object, which the bus never reads, and the handler takes %v; take the %[1]v itself", from.Type, to)
	case r.relation == msgtype.Converted:
		if v, err = wire.Convert(v, to); err != nil {
			err = fmt.Errorf("cannot convert %v to %v: %w", from.Type, to, err)
		}
	case !from.Flat && !live && !r.Settings.SharedValues:
		v, err = from.Plan.Again().CopyValue(v)
	}
	switch {
	case err != nil:
	case r.relation == msgtype.Addressed:
		v = msgtype.PointerTo(v).Convert(to) // It may be a declared pointer type.
	case r.relation == msgtype.PointedTo:
		v = v.Elem()
	}
	return v, err
}

func (r *reader) decode(encoded body.Body, name string) (reflect.Value, error) {
	p := &r.param
	t := p.Concrete(name)
	switch {
	case t == nil:
		return reflect.Value{}, fmt.Errorf("the handler takes the interface %v, and no type is known for %q; list it in WithTypes", p.Type, name)
	case !p.AnyType && !p.AnswersTo(name):
		return reflect.Value{}, p.ErrOtherEvent(name, encoded.From)
	}
	v, err := encoded.Decode(t)
	if err != nil {
		err = fmt.Errorf("cannot decode into %v: %w", t, err)
	}
	return v, err
}

// readAll goes through a claim of several in order. It calls give with messages that follow each other
// and share nothing once they are assigned, and refuse for one that the consumer cannot be given.
func readAll[T any](s *Subscription, c *backlog.Claim, give func(backlog.Ref, []message.Message[T]), refuse func(backlog.Ref, backlog.Verdict)) {
	var ref backlog.Ref
	var one []message.Message[T]
	values := reader{Subscription: s}
	for n := range c.Spans() {
		span := &c.Spans()[n]
		ref.Span, ref.Index = int32(n), int32(span.From())
		if b, ok := typedBlock[T](span.Data()); ok && b.info.Flat && span.Attempts() == 0 {
			give(ref, b.msgs[span.From():span.To()])
			ref = ref.Plus(span.To() - span.From())
			continue
		}
		for at := nextAttempt(span, span.From()); at.index < span.To(); at.index, ref = at.index+1, ref.Plus(1) {
			one = append(one[:0], message.Message[T]{Meta: *at.meta()})
			if v, unfit := values.read(at); unfit != nil {
				refuse(ref, *unfit)
			} else if err := CopyTo(&one[0].Value, v); err != nil {
				refuse(ref, backlog.Verdict{Outcome: backlog.Dead, Err: err, Reason: ReasonUnconvertible})
			} else {
				give(ref, one)
			}
		}
	}
}

// copyOut returns a value from a queue in a form that users may keep and change. The binding is nil for
// one that is only being published.
func (b *Binding) copyOut(stored any, meta *message.Meta) any {
	if encoded, ok := stored.(body.Body); ok {
		var likely reflect.Type
		if b != nil {
			likely = b.LikelyType(meta.Type())
		}
		return encoded.DecodeBestEffort(likely)
	}
	if stored == nil || b != nil && b.Settings.SharedValues {
		return stored
	}
	if info := msgtype.Of(reflect.TypeOf(stored)); !info.IsLive(meta) {
		if own, _, err := info.Plan.CopyAny(stored); err == nil {
			return own
		}
	}
	return stored
}

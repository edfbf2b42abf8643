package bus

import (
	"fmt"
	"reflect"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/body"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/msgtype"
	"github.com/mq/mq/internal/wire"
)

// These stand in a queue in the place of a value.
var (
	bodyType       = reflect.TypeFor[body.Body]()
	unfilteredType = reflect.TypeFor[unfiltered]()
)

// A reader turns the values in a queue into a handler's own. It remembers how the last type got there.
type reader struct {
	*Subscription
	last     *msgtype.Info
	relation msgtype.Relation
}

// read returns the handler's own value for a message, or else the verdict on it.
func (r *reader) read(at attempt) (reflect.Value, *backlog.Verdict) {
	var err error
	v, reason := at.data.value(at.index), ReasonUnconvertible
	switch t := v.Type(); {
	case r.last != nil && r.last.Type == t:
		v, err = r.convert(v, at)
	case t == bodyType:
		v, err = r.decode(valueAs[body.Body](v), at.data.meta(at.index).Type())
	case t == unfilteredType:
		err, reason = valueAs[unfiltered](v).err, ReasonFilterPanic
	default:
		r.last = msgtype.Of(t)
		r.relation = r.param.Relate(r.last)
		v, err = r.convert(v, at)
	}
	if err != nil {
		return v, &backlog.Verdict{Outcome: backlog.Dead, Err: err, Reason: reason}
	}
	return v, nil
}

// convert copies or converts v, which has the reader's last type.
func (r *reader) convert(v reflect.Value, at attempt) (_ reflect.Value, err error) {
	from, to := r.last, r.param.Type
	if from.Flat && r.relation == msgtype.Assignable {
		return v, nil
	}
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
		ref.Span, ref.Index = int32(n), int32(span.From)
		if b, ok := typedBlock[T](span.Data()); ok && b.info.Flat && span.Attempts() == 0 {
			give(ref, b.msgs[span.From:span.To])
			ref = ref.Plus(span.To - span.From)
			continue
		}
		for at := nextAttempt(span, span.From); at.index < span.To; at.index, ref = at.index+1, ref.Plus(1) {
			if v, unfit := values.read(at); unfit != nil {
				refuse(ref, *unfit)
			} else {
				one = append(one[:0], message.Message[T]{Meta: *at.meta(), Value: valueAs[T](v)})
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

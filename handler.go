package mq

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/guard"
	"github.com/mq/mq/internal/message"
)

// Handler handles or publishes one message, as middleware sees it.
type Handler func(context.Context, Message[any]) error

// Middleware wraps a Handler. It is called once per subscription, or once per bus for publishes.
type Middleware func(Handler) Handler

// Func makes a handler of plain values typed: the compiler checks it, and no call needs reflection.
//
//	m.Subscribe("orders.*.paid", mq.Func(ship))
func Func[T any](h func(context.Context, T) error) func(context.Context, Message[T]) error {
	if h == nil {
		return nil
	}
	return func(ctx context.Context, msg Message[T]) error { return h(ctx, msg.Value) }
}

// messageHandler implements bus.Handler.
type messageHandler[T any] func(context.Context, Message[T]) error

func (h messageHandler[T]) Call(ctx context.Context, meta *message.Meta, v bus.Value) error {
	var msg Message[T]
	msg.set(meta)
	if err := bus.CopyTo(&msg.Value, v); err != nil {
		return err
	}
	return h(ctx, msg)
}

// CallRun loads each message one call ahead, into two variables in turn. Passing on a struct that has only
// just been filled in stalls the processor, and would double the cost of a call.
func (h messageHandler[T]) CallRun(r bus.Run[T]) (err error) {
	var even, odd Message[T]
	even.load(r.At(r.Index()))
	for i := r.Index() + 1; ; i += 2 {
		odd.load(r.At(i))
		if err = r.Begin(&even.Value); err == nil {
			err = h(r.Context(), even)
		}
		if err != nil || !r.Next() {
			return err
		}
		even.load(r.At(i + 1))
		if err = r.Begin(&odd.Value); err == nil {
			err = h(r.Context(), odd)
		}
		if err != nil || !r.Next() {
			return err
		}
	}
}

// messageInvoker is the invoker of a handler that takes a Message.
type messageInvoker[T any] struct {
	bus.Typed[T]
	handler messageHandler[T]
}

func invokerOf[T any](h messageHandler[T]) bus.Invoker {
	return &messageInvoker[T]{bus.Typed[T]{Handler: h}, h}
}

// handle is the handler as middleware calls it, which keeps the Meta off the heap.
func (i *messageInvoker[T]) handle(ctx context.Context, msg Message[any]) error {
	return i.handler(ctx, Message[T]{msg.Meta, msg.Value.(T)})
}

// newInvoker returns the invoker of a handler that came as an any.
func newInvoker(s bus.Signature) (bus.Invoker, error) {
	mistake := ""
	switch t := s.Param; {
	case binderOf(t) != nil:
		return binderOf(t).bind(s.Func.Interface()), nil
	case t.Kind() == reflect.Pointer && binderOf(t.Elem()) != nil:
		mistake = "a pointer to a Message"
	case t.Kind() == reflect.Slice && binderOf(t.Elem()) != nil:
		mistake = "a batch, which needs Topic.SubscribeBatch"
	case t == reflect.TypeFor[Meta]():
		mistake = "which comes only within a Message, such as Message[any]"
	default:
		return s.Invoker(), nil
	}
	return nil, bus.BadHandler(fmt.Sprintf("takes %v, %s", s.Param, mistake))
}

// A binder is a Message of any type. Reflection cannot instantiate a generic function, but it can call a
// method of an instantiated type.
type binder interface {
	messageType() reflect.Type
	bind(handler any) bus.Invoker
}

// binderOf returns nil unless t is a Message. A struct that embeds one is not.
func binderOf(t reflect.Type) binder {
	if t.Kind() != reflect.Struct || t.NumField() != 2 || t.Field(0).Type != reflect.TypeFor[Meta]() {
		return nil
	}
	if b, ok := reflect.Zero(t).Interface().(binder); ok && b.messageType() == t {
		return b
	}
	return nil
}

func (Message[T]) messageType() reflect.Type { return reflect.TypeFor[Message[T]]() }

func (Message[T]) bind(handler any) bus.Invoker {
	switch f := handler.(type) {
	case func(context.Context, Message[T]):
		return invokerOf(func(ctx context.Context, msg Message[T]) error { f(ctx, msg); return nil })
	case func(Message[T]) error:
		return invokerOf(func(_ context.Context, msg Message[T]) error { return f(msg) })
	case func(Message[T]):
		return invokerOf(func(_ context.Context, msg Message[T]) error { f(msg); return nil })
	}
	return invokerOf(handler.(func(context.Context, Message[T]) error))
}

// batchHandler implements bus.BatchHandler.
type batchHandler[T any] func(context.Context, []Message[T]) error

func (h batchHandler[T]) Call(ctx context.Context, batch []Message[T]) error { return h(ctx, batch) }

func (batchHandler[T]) Failures(err error) (map[int]error, bool) {
	return errors.AsType[BatchError](err)
}

func (batchHandler[T]) Append(batch []Message[T], msgs []message.Message[T]) []Message[T] {
	added := batch[len(batch) : len(batch)+len(msgs)]
	for i := range msgs {
		added[i].load(&msgs[i])
	}
	return batch[:len(batch)+len(msgs)]
}

// filter implements bus.Filter.
type filter func(Meta) bool

func (f filter) Wants(meta message.Meta) bool {
	var own Meta
	own.set(&meta)
	return f(own)
}

// chain implements bus.Middleware. Its first is the outermost.
type chain []Middleware

// extend adds middleware to a chain, which may be nil.
func extend(to *bus.Middleware, more []Middleware) error {
	if before, _ := (*to).(chain); len(more) > 0 {
		*to = slices.Concat(before, more)
	}
	return check(!slices.ContainsFunc(more, func(m Middleware) bool { return m == nil }), "a middleware is nil")
}

func (c chain) wrap(h Handler) (Handler, error) {
	err := guard.Run(func() error {
		for _, wrap := range slices.Backward(c) {
			if h = wrap(h); h == nil {
				return errors.New("a middleware returned a nil Handler")
			}
		}
		return nil
	})
	return h, err
}

func (c chain) WrapHandler(inner bus.Invoker) (bus.Invoker, error) {
	want := inner.ValueType()
	takesMessage, _ := inner.(interface {
		handle(context.Context, Message[any]) error
	})
	outer, err := c.wrap(func(ctx context.Context, msg Message[any]) error {
		switch t := reflect.TypeOf(msg.Value); {
		case t == nil || t != want && (want.Kind() != reflect.Interface || !t.Implements(want)):
			return Reject(fmt.Errorf("middleware passed %T to a handler of %v", msg.Value, want))
		case takesMessage != nil:
			return takesMessage.handle(ctx, msg)
		}
		return inner.Call(ctx, nil, bus.Value{Value: reflect.ValueOf(msg.Value)})
	})
	return invokerOf(messageHandler[any](outer)), err
}

func (c chain) WrapPublish(inner bus.PublishFunc) (bus.PublishFunc, error) {
	outer, err := c.wrap(func(ctx context.Context, msg Message[any]) error {
		return inner(ctx, msg.Topic, msg.Key, *msg.attrs(), msg.Value)
	})
	return func(ctx context.Context, topic, key string, attrs message.Attributes, v any) error {
		var msg Message[any]
		msg.Topic, msg.Key, msg.Attempt, *msg.attrs(), msg.Value = topic, key, 1, attrs, v
		return publicError(guard.Run(func() error { return outer(ctx, msg) }))
	}, err
}

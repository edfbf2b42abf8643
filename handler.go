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

// This file lets the bus call users' functions that take this package's types, which it cannot name.

// Handler handles or publishes one message, as middleware sees it.
type Handler func(context.Context, Message[any]) error

// Middleware wraps a Handler. It is called once per subscription, or once per bus for publishes.
type Middleware func(Handler) Handler

// messageInvoker is the invoker of a handler that takes a Message.
type messageInvoker[T any] struct {
	bus.Func[T]
	handler func(context.Context, Message[T]) error
}

func invokerOf[T any](h func(context.Context, Message[T]) error) bus.Invoker {
	return messageInvoker[T]{func(ctx context.Context, meta *message.Meta, v T) error {
		return h(ctx, Message[T]{publicMeta(meta), v})
	}, h}
}

// handle is the handler as middleware calls it, which keeps the Meta off the heap.
func (i messageInvoker[T]) handle(ctx context.Context, msg Message[any]) error {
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
	for i := range msgs {
		batch = append(batch, Message[T]{publicMeta(&msgs[i].Meta), msgs[i].Value})
	}
	return batch
}

// filter implements bus.Filter.
type filter func(Meta) bool

func (f filter) Wants(meta message.Meta) bool { return f(publicMeta(&meta)) }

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
		return inner.Call(ctx, nil, reflect.ValueOf(msg.Value))
	})
	return invokerOf[any](outer), err
}

func (c chain) WrapPublish(inner bus.PublishFunc) (bus.PublishFunc, error) {
	outer, err := c.wrap(func(ctx context.Context, msg Message[any]) error {
		return inner(ctx, message.Message[any]{Meta: msg.internal(), Value: msg.Value})
	})
	return func(ctx context.Context, msg message.Message[any]) error {
		return publicError(guard.Run(func() error { return outer(ctx, Message[any]{publicMeta(&msg.Meta), msg.Value}) }))
	}, err
}

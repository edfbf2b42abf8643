package mq

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// Handler handles or publishes one message, as middleware sees it.
type Handler func(context.Context, Message[any]) error

// Middleware wraps a Handler. It is called once per subscription, or once per bus for publishes.
type Middleware func(Handler) Handler

// WithMiddleware wraps handlers of single messages, the first outermost, and a bus's outside a
// subscription's. It runs on every attempt and sees the handler's own copy of the value. Batch
// handlers and pullers refuse it, and go without their bus's.
func WithMiddleware(mw ...Middleware) DefaultOption {
	return setting("WithMiddleware", func(s *settings) error {
		s.middleware = slices.Concat(s.middleware, mw)
		s.stated |= statedMiddleware
		return checkMiddleware(mw)
	})
}

// WithPublishMiddleware wraps every publish, the first outermost. It sees the publisher's own value,
// and may pass on another, or another topic, key or headers. In a [Topic.PublishBatch] the inner
// handler only collects the message; all go out together afterwards.
func WithPublishMiddleware(mw ...Middleware) Option {
	return busOption{"WithPublishMiddleware", func(b *busSettings) error {
		b.publishMiddleware = append(b.publishMiddleware, mw...)
		return checkMiddleware(mw)
	}}
}

func checkMiddleware(mw []Middleware) error {
	return demand(!slices.ContainsFunc(mw, func(m Middleware) bool { return m == nil }), "a middleware is nil")
}

func chain(mw []Middleware, h Handler) (Handler, error) {
	err := guard(func() error {
		for _, wrap := range slices.Backward(mw) {
			if h = wrap(h); h == nil {
				return errors.New("a middleware returned a nil Handler")
			}
		}
		return nil
	})
	return h, err
}

// wrapCallee puts middleware around a handler.
func wrapCallee(inner callee, mw []Middleware) (callee, error) {
	want := inner.valueType()
	outer, err := chain(mw, func(ctx context.Context, msg Message[any]) error {
		if t := reflect.TypeOf(msg.Value); t == nil || t != want && (want.Kind() != reflect.Interface || !t.Implements(want)) {
			return Reject(fmt.Errorf("middleware passed %T to a handler of %v", msg.Value, want))
		}
		return inner.callBoxed(ctx, msg)
	})
	return typedHandler[any](outer), err
}

package mq

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/deepcopy"
)

// A callee is a handler of single messages, whatever its shape.
type callee interface {
	valueType() reflect.Type
	// call passes it v, which has its value type or implements it.
	call(ctx context.Context, meta *Meta, v reflect.Value) error
	// callBoxed is call as a Handler, which keeps the Meta off the heap.
	callBoxed(ctx context.Context, msg Message[any]) error
	// runDirect takes a run of first attempts straight from its block, up to the first error. It
	// reports false, having done nothing, if the block is not of its own type.
	runDirect(ctx *handlerContext, c *backlog.Claim) (bool, error)
}

func badHandler(problem string) error {
	return fmt.Errorf("%w: the handler %s; write func(T), func(T) error, func(context.Context, T) or "+
		"func(context.Context, T) error, where T is the value's type or mq.Message[T]", ErrBadSubscription, problem)
}

type typedHandler[T any] func(context.Context, Message[T]) error

func (typedHandler[T]) valueType() reflect.Type { return reflect.TypeFor[T]() }

func (h typedHandler[T]) call(ctx context.Context, meta *Meta, v reflect.Value) error {
	return h(ctx, Message[T]{*meta, valueAs[T](v)})
}

func (h typedHandler[T]) callBoxed(ctx context.Context, msg Message[any]) error {
	return h(ctx, Message[T]{msg.Meta, msg.Value.(T)})
}

// valueAs returns v, which has the type T or implements it.
func valueAs[T any](v reflect.Value) T {
	value, ok := reflect.TypeAssert[T](v)
	if !ok { // a zero in its place would be acknowledged
		panic(fmt.Sprintf("mq: a %v stands where a %v should", v.Type(), reflect.TypeFor[T]()))
	}
	return value
}

// typedBlock returns p if it holds values of type T, unboxed.
func typedBlock[T any](p backlog.Payload) (*block[T], bool) {
	b, ok := p.(*block[T])
	return b, ok && b.kind != nil
}

func (h typedHandler[T]) runDirect(ctx *handlerContext, c *backlog.Claim) (bool, error) {
	b, ok := typedBlock[T](c.First().Payload())
	if !ok || b.kind.writer && !b.kind.flat { // whether to copy a writer is for each message to say
		return false, nil
	}
	msgs, watched := b.msgs[c.Index():c.First().To], ctx.cfg.ctx
	copies := !b.kind.flat && !ctx.cfg.sharedValues
	if !copies && watched == nil {
		for i := range msgs {
			if err := h(ctx, msgs[i]); err != nil || !c.Next() {
				return true, err
			}
		}
	}
	for _, msg := range msgs {
		if ended(watched) {
			return true, errCancelled
		}
		var err error
		if copies {
			_, err = deepcopy.Replace(b.kind.plan.Again(), &msg.Value)
		}
		if err == nil {
			err = h(ctx, msg)
		}
		if err != nil || !c.Next() {
			return true, err
		}
	}
	return true, nil
}

// binder makes a typed callee of a handler that came as an any. Reflection cannot instantiate a
// generic function, but it can call a method of an instantiated type.
type binder interface {
	messageType() reflect.Type
	bind(handler any) callee
}

func (Message[T]) messageType() reflect.Type { return reflect.TypeFor[Message[T]]() }

func (Message[T]) bind(handler any) callee { return bind[T](handler) }

// bind returns nil unless handler takes a T, or a Message of it.
func bind[T any](handler any) callee {
	var h typedHandler[T]
	switch f := handler.(type) {
	case func(context.Context, Message[T]) error:
		h = f
	case func(context.Context, Message[T]):
		h = func(ctx context.Context, msg Message[T]) error { f(ctx, msg); return nil }
	case func(Message[T]) error:
		h = func(_ context.Context, msg Message[T]) error { return f(msg) }
	case func(Message[T]):
		h = func(_ context.Context, msg Message[T]) error { f(msg); return nil }
	case func(context.Context, T) error:
		h = func(ctx context.Context, msg Message[T]) error { return f(ctx, msg.Value) }
	case func(context.Context, T):
		h = func(ctx context.Context, msg Message[T]) error { f(ctx, msg.Value); return nil }
	case func(T) error:
		h = func(_ context.Context, msg Message[T]) error { return f(msg.Value) }
	case func(T):
		h = func(_ context.Context, msg Message[T]) error { f(msg.Value); return nil }
	default:
		return nil
	}
	return h
}

// commonBinders spare handlers of these types the cost of a reflected call.
var commonBinders = map[reflect.Type]binder{
	anyType:                Message[any]{},
	bytesType:              Message[[]byte]{},
	stringType:             Message[string]{},
	reflect.TypeFor[int](): Message[int]{},
}

var (
	binderType  = reflect.TypeFor[binder]()
	contextType = reflect.TypeFor[context.Context]()
	errorType   = reflect.TypeFor[error]()
	metaType    = reflect.TypeFor[Meta]()
)

// newCallee checks the shape of a handler.
func newCallee(handler any) (callee, error) {
	fn := reflect.ValueOf(handler)
	switch {
	case handler == nil || fn.Kind() == reflect.Func && fn.IsNil():
		return nil, badHandler("is nil")
	case fn.Kind() != reflect.Func:
		return nil, badHandler(fmt.Sprintf("is of type %T, not a function", handler))
	}
	t := fn.Type()
	wantsContext := t.NumIn() > 0 && t.In(0) == contextType
	if t.IsVariadic() || t.NumIn() != 1 && !wantsContext || t.NumIn() != 2 && wantsContext ||
		t.NumOut() > 1 || t.NumOut() == 1 && t.Out(0) != errorType {
		return nil, badHandler(fmt.Sprintf("is a %v", t))
	}
	arg := t.In(t.NumIn() - 1)
	if mistake := mistakenArgument(arg); mistake != "" {
		return nil, badHandler(fmt.Sprintf("takes %v, %s", arg, mistake))
	}
	if t.Name() != "" { // a declared function type matches no case of a type switch
		fn = fn.Convert(reflect.FuncOf(slices.Collect(t.Ins()), slices.Collect(t.Outs()), false))
	}
	b := commonBinders[arg]
	if b == nil {
		b = exactMessage(arg)
	}
	if b != nil {
		return b.bind(fn.Interface()), nil
	}
	return &reflectedHandler{fn, arg, wantsContext}, nil
}

// mistakenArgument says what is wrong with a parameter type that looks right, or returns "".
func mistakenArgument(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Pointer && exactMessage(t.Elem()) != nil:
		return "a pointer to a Message"
	case t.Kind() == reflect.Slice && exactMessage(t.Elem()) != nil:
		return "a batch, which needs Topic.SubscribeBatch"
	case t == metaType:
		return "which comes only within a Message, such as Message[any]"
	}
	return ""
}

// exactMessage returns the binder of t, or nil unless t is a Message. One that embeds a Message is not.
func exactMessage(t reflect.Type) binder {
	if t.Kind() != reflect.Struct || t.NumField() != 2 || !t.Implements(binderType) {
		return nil
	}
	if b := reflect.Zero(t).Interface().(binder); t.Field(0).Type == metaType && b.messageType() == t {
		return b
	}
	return nil
}

type reflectedHandler struct {
	fn           reflect.Value
	arg          reflect.Type
	wantsContext bool
}

func (h *reflectedHandler) valueType() reflect.Type { return h.arg }

// runDirect needs no reflection for values from a Topic, whose block knows their type.
func (h *reflectedHandler) runDirect(ctx *handlerContext, c *backlog.Claim) (bool, error) {
	if typed := payloadOf(c.First().Payload()).bind(h.fn.Interface()); typed != nil {
		return typed.runDirect(ctx, c)
	}
	return false, nil
}

func (h *reflectedHandler) callBoxed(ctx context.Context, msg Message[any]) error {
	return h.call(ctx, nil, reflect.ValueOf(msg.Value))
}

func (h *reflectedHandler) call(ctx context.Context, _ *Meta, v reflect.Value) error {
	var results []reflect.Value
	if h.wantsContext {
		results = h.fn.Call([]reflect.Value{reflectContext(ctx), v})
	} else {
		results = h.fn.Call([]reflect.Value{v})
	}
	if len(results) == 0 || results[0].IsNil() {
		return nil
	}
	return results[0].Interface().(error)
}

// reflectContext returns ctx as a value of the interface type, for which Call checks no methods.
func reflectContext(ctx context.Context) reflect.Value {
	if own, ok := ctx.(*callContext); ok {
		return reflect.ValueOf(&own.self).Elem()
	}
	boxed := ctx
	return reflect.ValueOf(&boxed).Elem()
}

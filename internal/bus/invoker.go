package bus

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/deepcopy"
	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/message"
)

// An Invoker calls a handler of single messages, whatever its signature.
type Invoker interface {
	// ValueType returns the type of the values that it takes.
	ValueType() reflect.Type
	// Call passes it v, which has that type or implements it. It only reads meta, which may be nil
	// unless the handler takes a Message.
	Call(ctx context.Context, meta *message.Meta, v reflect.Value) error
	// runDirect takes a run of first attempts straight from its block, up to the first error. It
	// reports false, having done nothing, if the block is not of its own type.
	runDirect(ctx *handlerContext, c *backlog.Claim) (bool, error)
}

// A Func is the Invoker of a handler whose type is known to the compiler.
type Func[T any] func(context.Context, *message.Meta, T) error

// ValueType implements Invoker.
func (Func[T]) ValueType() reflect.Type { return reflect.TypeFor[T]() }

// Call implements Invoker.
func (f Func[T]) Call(ctx context.Context, meta *message.Meta, v reflect.Value) error {
	return f(ctx, meta, valueAs[T](v))
}

// valueAs returns v, which has the type T or implements it.
func valueAs[T any](v reflect.Value) T {
	value, ok := reflect.TypeAssert[T](v)
	if !ok { // A zero in its place would be acknowledged.
		panic(fmt.Sprintf("mq: a %v stands where a %v should", v.Type(), reflect.TypeFor[T]()))
	}
	return value
}

func (f Func[T]) runDirect(ctx *handlerContext, c *backlog.Claim) (bool, error) {
	b, ok := typedBlock[T](c.First().Data())
	if !ok || b.info.Writer && !b.info.Flat { // Whether to copy a writer is for each message to say.
		return false, nil
	}
	msgs, watched := b.msgs[c.Index():c.First().To], ctx.Settings.Context
	copies := !b.info.Flat && !ctx.Settings.SharedValues
	if !copies && watched == nil {
		for i := range msgs {
			if err := f(ctx, &msgs[i].Meta, msgs[i].Value); err != nil || !c.Next() {
				return true, err
			}
		}
	}
	for i := range msgs {
		if ended(watched) {
			return true, errCancelled
		}
		var err error
		v := msgs[i].Value
		if copies {
			_, err = deepcopy.Replace(b.info.Plan.Again(), &v)
		}
		if err == nil {
			err = f(ctx, &msgs[i].Meta, v)
		}
		if err != nil || !c.Next() {
			return true, err
		}
	}
	return true, nil
}

// bind returns nil unless handler takes a T.
func bind[T any](handler any) Invoker {
	switch f := handler.(type) {
	case func(context.Context, T) error:
		return Func[T](func(ctx context.Context, _ *message.Meta, v T) error { return f(ctx, v) })
	case func(context.Context, T):
		return Func[T](func(ctx context.Context, _ *message.Meta, v T) error { f(ctx, v); return nil })
	case func(T) error:
		return Func[T](func(_ context.Context, _ *message.Meta, v T) error { return f(v) })
	case func(T):
		return Func[T](func(_ context.Context, _ *message.Meta, v T) error { f(v); return nil })
	}
	return nil
}

// commonTypes spare their handlers the cost of a reflected call.
var commonTypes = map[reflect.Type]func(handler any) Invoker{
	reflect.TypeFor[any]():    bind[any],
	reflect.TypeFor[[]byte](): bind[[]byte],
	reflect.TypeFor[string](): bind[string],
	reflect.TypeFor[int]():    bind[int],
}

// A Signature is a handler that came as an any, and has been found to have a valid form.
type Signature struct {
	Func         reflect.Value // of a type without a name, which a type switch can match
	Param        reflect.Type  // its last
	TakesContext bool
}

// BadHandler says what is wrong with a handler, and what would be right.
func BadHandler(problem string) error {
	return fmt.Errorf("%w: the handler %s; write func(T), func(T) error, func(context.Context, T) or "+
		"func(context.Context, T) error, where T is the value's type or mq.Message[T]", errs.ErrBadSubscription, problem)
}

// SignatureOf checks the form of a handler.
func SignatureOf(handler any) (Signature, error) {
	fn := reflect.ValueOf(handler)
	switch {
	case handler == nil || fn.Kind() == reflect.Func && fn.IsNil():
		return Signature{}, BadHandler("is nil")
	case fn.Kind() != reflect.Func:
		return Signature{}, BadHandler(fmt.Sprintf("is of type %T, not a function", handler))
	}
	t := fn.Type()
	takesContext := t.NumIn() > 0 && t.In(0) == reflect.TypeFor[context.Context]()
	if t.IsVariadic() || t.NumIn() != 1 && !takesContext || t.NumIn() != 2 && takesContext ||
		t.NumOut() > 1 || t.NumOut() == 1 && t.Out(0) != reflect.TypeFor[error]() {
		return Signature{}, BadHandler(fmt.Sprintf("is a %v", t))
	}
	if t.Name() != "" {
		fn = fn.Convert(reflect.FuncOf(slices.Collect(t.Ins()), slices.Collect(t.Outs()), false))
	}
	return Signature{fn, t.In(t.NumIn() - 1), takesContext}, nil
}

// Invoker returns the Invoker of a handler that takes a plain value.
func (s Signature) Invoker() Invoker {
	if bind := commonTypes[s.Param]; bind != nil {
		return bind(s.Func.Interface())
	}
	return (*reflected)(new(s))
}

// reflected is the Invoker of a handler whose type is known only at run time.
type reflected Signature

func (r *reflected) ValueType() reflect.Type { return r.Param }

// runDirect needs no reflection for values from a Topic, whose block knows their type.
func (r *reflected) runDirect(ctx *handlerContext, c *backlog.Claim) (bool, error) {
	if typed := dataOf(c.First().Data()).bind(r.Func.Interface()); typed != nil {
		return typed.runDirect(ctx, c)
	}
	return false, nil
}

func (r *reflected) Call(ctx context.Context, _ *message.Meta, v reflect.Value) error {
	var results []reflect.Value
	if r.TakesContext {
		results = r.Func.Call([]reflect.Value{reflectContext(ctx), v})
	} else {
		results = r.Func.Call([]reflect.Value{v})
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

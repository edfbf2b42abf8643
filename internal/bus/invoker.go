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
	"github.com/mq/mq/internal/pointerfunc"
)

// An Invoker calls a handler of single messages, whatever its signature.
type Invoker interface {
	// ValueType returns the type of the values that it takes.
	ValueType() reflect.Type
	// Call passes it v, which has that type or implements it. It only reads meta, which may be nil
	// unless the handler takes a Message.
	Call(ctx context.Context, meta *message.Meta, v Value) error
	// runDirect takes a run of first attempts straight from its block, up to the first error. It
	// reports false, having done nothing, if the block is not of its own type.
	runDirect(ctx *handlerContext, c *backlog.Claim) (bool, error)
}

// A Handler is a handler of single messages whose type is known to the compiler.
type Handler[T any] interface {
	// Call is that of an Invoker.
	Call(ctx context.Context, meta *message.Meta, v Value) error
	// CallRun calls it for the messages of a run in turn, up to the first error.
	CallRun(Run[T]) error
}

// A Run is first attempts that a Handler takes straight from their block, starting at Index. It has four
// words, so that it stays in registers.
type Run[T any] struct {
	*backlog.Claim
	ctx   *handlerContext
	block *block[T]
	plan  *deepcopy.Plan // nil if Begin has nothing to do
}

// Context returns the context for every call.
func (r Run[T]) Context() context.Context { return r.ctx }

// At returns message i of the block, or past the end the last. It is only to be read.
func (r Run[T]) At(i int) *message.Message[T] { return &r.block.msgs[min(i, len(r.block.msgs)-1)] }

// Begin comes before each call. It makes *v, which was assigned the message's value, the handler's own.
func (r Run[T]) Begin(v *T) error {
	if r.plan == nil {
		return nil
	}
	return r.begin(v)
}

func (r Run[T]) begin(v *T) (err error) {
	if ended(r.ctx.Settings.Context) {
		return errCancelled
	}
	if !r.ctx.Settings.SharedValues {
		_, err = deepcopy.Replace(r.plan, v)
	}
	return err
}

// Typed is the Invoker of a Handler.
type Typed[T any] struct{ Handler[T] }

// ValueType implements Invoker.
func (Typed[T]) ValueType() reflect.Type { return reflect.TypeFor[T]() }

func (t Typed[T]) runDirect(ctx *handlerContext, c *backlog.Claim) (bool, error) {
	b, ok := typedBlock[T](c.First().Data())
	if !ok || b.info.Writer && !b.info.Flat { // Whether to copy a writer is for each message to say.
		return false, nil
	}
	r := Run[T]{Claim: c, ctx: ctx, block: b}
	if !b.info.Flat && !ctx.Settings.SharedValues || ctx.Settings.Context != nil {
		r.plan = b.info.Plan.Again()
	}
	return true, t.CallRun(r)
}

// A valueHandler is a Handler that takes no Message.
type valueHandler[T any] func(context.Context, T) error

func (h valueHandler[T]) Call(ctx context.Context, _ *message.Meta, v Value) error {
	var own T
	if err := CopyTo(&own, v); err != nil {
		return err
	}
	return h(ctx, own)
}

func (h valueHandler[T]) CallRun(r Run[T]) (err error) {
	for i, more := r.Index(), true; more; i, more = i+1, err == nil && r.Next() {
		v := r.At(i).Value
		if err = r.Begin(&v); err == nil {
			err = h(r.Context(), v)
		}
	}
	return err
}

// asValueHandler returns nil unless handler takes a T.
func asValueHandler[T any](handler any) valueHandler[T] {
	switch f := handler.(type) {
	case func(context.Context, T) error:
		return f
	case func(context.Context, T):
		return func(ctx context.Context, v T) error { f(ctx, v); return nil }
	case func(T) error:
		return func(_ context.Context, v T) error { return f(v) }
	case func(T):
		return func(_ context.Context, v T) error { f(v); return nil }
	}
	return nil
}

func bind[T any](handler any) Invoker { return Typed[T]{asValueHandler[T](handler)} }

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
	r := &reflected{Signature: s}
	if s.Param.Kind() == reflect.Pointer {
		r.takesPointer = pointerfunc.Of(s.Func)
	}
	return r
}

// reflected is the Invoker of a handler whose type is known only at run time.
type reflected struct {
	Signature
	takesPointer pointerfunc.Func // nil unless it does
}

func (r *reflected) ValueType() reflect.Type { return r.Param }

// runDirect needs no reflection for values from a Topic, whose block knows their type.
func (r *reflected) runDirect(ctx *handlerContext, c *backlog.Claim) (bool, error) {
	return dataOf(c.First().Data()).runDirect(r.Func.Interface(), ctx, c)
}

func (*block[T]) runDirect(handler any, ctx *handlerContext, c *backlog.Claim) (bool, error) {
	if h := asValueHandler[T](handler); h != nil {
		return Typed[T]{h}.runDirect(ctx, c)
	}
	return false, nil
}

func (r *reflected) Call(ctx context.Context, _ *message.Meta, value Value) (err error) {
	v := value.Value
	switch {
	case value.plan == nil:
	case r.takesPointer != nil || v.Type() != r.Param:
		v, err = value.plan.CopyValue(v)
	default: // The call copies its arguments, so the variable serves again.
		variable := value.plan.Variable()
		defer variable.Release()
		v, err = variable.Copy(v)
	}
	switch {
	case err != nil:
		return err
	case r.takesPointer != nil && v.Type() == r.Param:
		return r.takesPointer(ctx, v.UnsafePointer())
	}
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

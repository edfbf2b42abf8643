// Package pointerfunc calls a handler that takes a pointer, of a type known only at run time, without
// reflection. It assumes one thing of the compiler: that all pointers are passed alike.
package pointerfunc

import (
	"context"
	"reflect"
	"unsafe"
)

// A Func takes a pointer of the type that the handler takes. Any other would corrupt memory.
type Func func(context.Context, unsafe.Pointer) error

// Of returns the Func for a func([context.Context,] *T) [error].
func Of(handler reflect.Value) Func {
	variable := reflect.New(handler.Type())
	variable.Elem().Set(handler)
	at, takesContext, fails := variable.UnsafePointer(), handler.Type().NumIn() == 2, handler.Type().NumOut() == 1
	switch {
	case takesContext && fails:
		return *(*Func)(at)
	case takesContext:
		f := *(*func(context.Context, unsafe.Pointer))(at)
		return func(ctx context.Context, p unsafe.Pointer) error { f(ctx, p); return nil }
	case fails:
		f := *(*func(unsafe.Pointer) error)(at)
		return func(_ context.Context, p unsafe.Pointer) error { return f(p) }
	}
	f := *(*func(unsafe.Pointer))(at)
	return func(_ context.Context, p unsafe.Pointer) error { f(p); return nil }
}

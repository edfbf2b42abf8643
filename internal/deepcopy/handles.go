package deepcopy

import (
	"context"
	"reflect"
	"slices"
	"strings"
)

// A handle refers to something that is not the value's data, and is passed as it is. These are
// handles wherever they are:
//
//   - channels, functions and unsafe pointers;
//   - the types in handleTypes, and pointers to those in handleTargets;
//   - pointers to network connections and listeners, to C's types and to the runtime's own memory.
//
// These are handles inside a value, though copied when they are the value itself:
//
//   - what an interface holds, if it implements one of handleInterfaces;
//   - pointers to a lock, or to a struct that holds one, unless they lead back to the value.
//
// The lists give a type by its package and name, or all of a package's types by its path.
var (
	handleTypes = []string{
		"unique.Handle", // equal by address
		"reflect.Value",
		// These two keep a string or a slice as a pointer to its first element.
		"log/slog.Value",
		"go.opentelemetry.io/otel/log.Value",
	}
	handleTargets = []string{
		"time.Location", "time.Timer", "time.Ticker",
		"os.File", "os.Process", "os.Root",
		"log/slog.Logger", "regexp.Regexp",
		"context", "reflect.rtype", "internal/abi",
		"errors.errorString", // sentinels are told apart by address
		"crypto/elliptic",    // and so are curves
		"google.golang.org/protobuf/internal/filedesc", "google.golang.org/protobuf/internal/impl",
	}
	handleInterfaces = []reflect.Type{
		reflect.TypeFor[error](),
		reflect.TypeFor[context.Context](),
		reflect.TypeFor[reflect.Type](),
	}

	// locks start afresh in a copy, but for their exported fields. A sync.Once and a sync.Map
	// hold a lock, and keep the rest of their state.
	locks = []string{
		"sync.Mutex", "sync.RWMutex", "sync.WaitGroup", "sync.Cond", "sync.Pool",
		"internal/sync.Mutex",
	}
)

func isAlwaysHandle(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return true
	case reflect.Pointer:
		return isListed(t.Elem(), handleTargets...) || isSocket(t.Elem()) || isForeign(t)
	default:
		return isListed(t, handleTypes...)
	}
}

func isNestedHandle(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Interface:
		return isHandleInInterface(t)
	case reflect.Pointer:
		return holdsLock(t.Elem())
	default:
		return false
	}
}

func isHandleInInterface(t reflect.Type) bool {
	return slices.ContainsFunc(handleInterfaces, t.Implements)
}

func isSocket(t reflect.Type) bool {
	if t.PkgPath() != "net" || t.Kind() != reflect.Struct {
		return false
	}
	_, ok := t.FieldByName("fd")
	return ok
}

// isForeign reports whether pointers of type t lead out of Go's heap. An interface boxes those
// that the compiler knows to.
func isForeign(t reflect.Type) bool {
	return !isPointerShaped(t) || strings.HasPrefix(t.Elem().Name(), "_Ctype_")
}

func holdsLock(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return t.Len() > 0 && holdsLock(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if holdsLock(f.Type) {
				return true
			}
		}
		return isListed(t, locks...)
	default:
		return false
	}
}

// startsAfresh reports whether field f of t is zero in a copy.
func startsAfresh(t reflect.Type, f reflect.StructField) bool {
	if isListed(t, "strings.Builder") {
		return f.Name == "addr" // its own address, which its next write records again
	}
	return isListed(t, locks...) && !f.IsExported()
}

// fieldType returns the type of field f of t. An atomic.Pointer[T] keeps its *T as an unsafe
// pointer, and names the type in a first field of [0]*T.
func fieldType(t reflect.Type, f reflect.StructField) reflect.Type {
	if f.Type.Kind() == reflect.UnsafePointer && isListed(t, "sync/atomic.Pointer") {
		return t.Field(0).Type.Elem()
	}
	return f.Type
}

func isListed(t reflect.Type, list ...string) bool {
	name, _, _ := strings.Cut(t.Name(), "[") // without type arguments
	return slices.Contains(list, t.PkgPath()) || slices.Contains(list, t.PkgPath()+"."+name)
}

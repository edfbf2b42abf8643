package deepcopy

import (
	"context"
	"reflect"
	"slices"
	"strings"
)

// A live object is something that a value refers to, and that is not its data. It is never read, and
// is passed as it is at any depth. These are live:
//
//   - channels, functions and unsafe pointers;
//   - errors;
//   - pointers to what is made for concurrent use: see isSynchronized;
//   - whatever is held in an interface type that has Write or Close;
//   - the types in liveTypes, and pointers to those in liveTargets;
//   - pointers to network connections and listeners, to C's types and to the runtime's own memory;
//   - inside a value, what an interface holds if it implements one of liveInterfaces.
//
// The lists give a type by its package and name, or all of a package's types by its path.
var (
	liveTypes = []string{
		"unique.Handle", // equal by address
		"reflect.Value",
		// These two keep a string or a slice as a pointer to its first element.
		"log/slog.Value",
		"go.opentelemetry.io/otel/log.Value",
	}
	liveTargets = []string{
		"time.Location", "time.Timer", "time.Ticker",
		"os.File", "os.Process", "os.Root",
		"log/slog.Logger", "regexp.Regexp",
		"context", "reflect.rtype", "internal/abi",
		// Their packages tell these apart by address.
		"crypto/elliptic", "crypto/ecdh.nistCurve", "image/color.modelFunc", "go/types",
		"google.golang.org/protobuf/internal/filedesc", protobufImpl,
	}
	liveInterfaces = []reflect.Type{
		reflect.TypeFor[context.Context](),
		reflect.TypeFor[reflect.Type](),
	}

	// mutexes guard the fields beside them. A Locker and a Cond refer to one.
	mutexes = []string{"sync.Mutex", "sync.RWMutex", "sync.Locker", "sync.Cond"}

	// locks start afresh in a copy, but for their exported fields. A sync.Once and a sync.Map
	// hold a lock, and keep the rest of their state.
	locks = []string{
		"sync.Mutex", "sync.RWMutex", "sync.WaitGroup", "sync.Cond", "sync.Pool",
		"internal/sync.Mutex",
	}
)

// IsLive reports whether values of type t are passed as they are, and must not be read: other
// goroutines may be writing to what they refer to.
func IsLive(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return true
	case reflect.Interface:
		return isError(t) || WritesOrCloses(t) || isLiveInInterface(t) || describesProtobuf(t)
	case reflect.Pointer:
		target := t.Elem()
		return isError(t) || isListed(target, liveTargets...) || isSynchronized(target) || isSocket(target) || isForeign(t)
	default:
		return isListed(t, liveTypes...) || isError(t) && !isPlain(t)
	}
}

// WritesOrCloses reports whether t has a method named Write or Close.
func WritesOrCloses(t reflect.Type) bool {
	_, writes := t.MethodByName("Write")
	_, closes := t.MethodByName("Close")
	return writes || closes
}

func isError(t reflect.Type) bool { return t.Implements(reflect.TypeFor[error]()) }

// isPlain reports whether a t is made of numbers and strings, so that nobody could tell it from a copy.
func isPlain(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Struct:
		return !hasField(t, func(f reflect.StructField) bool { return !isPlain(f.Type) })
	case reflect.Array:
		return isPlain(t.Elem())
	default:
		return t.Kind() <= reflect.Complex128 || t.Kind() == reflect.String
	}
}

func hasField(t reflect.Type, is func(reflect.StructField) bool) bool {
	return slices.ContainsFunc(slices.Collect(t.Fields()), is)
}

func isLiveInInterface(t reflect.Type) bool {
	return slices.ContainsFunc(liveInterfaces, t.Implements)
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

// isSynchronized reports whether a t is, or holds by value, a type of sync or sync/atomic, or has a
// mutex in some other way.
func isSynchronized(t reflect.Type) bool {
	return holds(t, func(f reflect.Type) bool { return isListed(f, "sync", "sync/atomic") }) || hasMutex(t, nil)
}

// holds reports whether t, or a part of it by value, is of a wanted type. An array of none, with
// which generated code marks its types for vet, holds nothing.
func holds(t reflect.Type, wanted func(reflect.Type) bool) bool {
	switch {
	case wanted(t):
		return true
	case t.Kind() == reflect.Array:
		return t.Len() > 0 && holds(t.Elem(), wanted)
	}
	return t.Kind() == reflect.Struct && hasField(t, func(f reflect.StructField) bool { return holds(f.Type, wanted) })
}

// hasMutex reports whether a t has a mutex by value, by pointer, or through a pointer that it
// embeds. Outer lists the types that embed t, since those may form a cycle.
func hasMutex(t reflect.Type, outer []reflect.Type) bool {
	return !slices.Contains(outer, t) && holds(t, func(part reflect.Type) bool {
		if part.Kind() == reflect.Pointer {
			return isListed(part.Elem(), mutexes...)
		}
		return isListed(part, mutexes...) || part.Kind() == reflect.Struct && hasField(part, func(f reflect.StructField) bool {
			return f.Anonymous && f.Type.Kind() == reflect.Pointer && hasMutex(f.Type.Elem(), append(outer, t))
		})
	})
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

// Package guard turns panics in users' code into errors.
package guard

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/mq/mq/internal/stackmark"
)

// A Panic is a recovered panic, or a call of runtime.Goexit. Users see it as an mq.PanicError, which
// has the same fields.
type Panic struct {
	Value any // nil for Goexit
	Stack []byte
}

// NewPanic describes what recover has returned, with the stack of its caller.
func NewPanic(value any) *Panic { return &Panic{Value: value, Stack: stackmark.Trace()} }

func (p *Panic) Error() string {
	if p.Value == nil {
		return "runtime.Goexit was called"
	}
	return fmt.Sprint("panic: ", p.Value)
}

// Unwrap returns the panic's value if that is an error.
func (p *Panic) Unwrap() error {
	err, _ := p.Value.(error)
	return err
}

// As lets errors.As find an *mq.PanicError.
func (p *Panic) As(target any) bool {
	into := reflect.ValueOf(target).Elem()
	if !isPublic(into.Type()) {
		return false
	}
	into.Set(reflect.ValueOf(p).Convert(into.Type()))
	return true
}

// Is lets errors.Is find what As has given out.
func (p *Panic) Is(target error) bool { return p != nil && Of(target) == p }

// Of returns err if it is itself a Panic, under either name, or else nil.
func Of(err error) *Panic {
	if !IsPanic(err) {
		return nil
	}
	return reflect.ValueOf(err).Convert(ownType).Interface().(*Panic)
}

// IsPanic reports whether err itself is a Panic, under either name. One that a handler has wrapped is
// its own error.
func IsPanic(err error) bool {
	t := reflect.TypeOf(err)
	return t == ownType || t != nil && isPublic(t)
}

var (
	ownType       = reflect.TypeFor[*Panic]()
	publicPackage = strings.TrimSuffix(ownType.Elem().PkgPath(), "/internal/guard")
)

// isPublic reports whether t is *mq.PanicError, which this package cannot import. The fields would not
// tell, since users' own errors may have the same.
func isPublic(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer && t.Elem().PkgPath() == publicPackage && t.Elem().Name() == "PanicError"
}

// Run runs users' code, and returns its panic as a *Panic.
func Run(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = NewPanic(value)
		}
	}()
	return f()
}

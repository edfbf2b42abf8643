// Package guard turns panics in users' code into errors.
package guard

import (
	"fmt"
	"reflect"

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

// As lets errors.As find an *mq.PanicError, which this package cannot name.
func (p *Panic) As(target any) bool {
	self, into := reflect.ValueOf(p), reflect.ValueOf(target).Elem()
	if into.Kind() != reflect.Pointer || !self.CanConvert(into.Type()) {
		return false
	}
	into.Set(self.Convert(into.Type()))
	return true
}

// IsPanic reports whether err itself is a Panic, under either name. One that a handler has wrapped is
// its own error.
func IsPanic(err error) bool {
	t, own := reflect.TypeOf(err), reflect.TypeFor[*Panic]()
	// The size spares most errors the slow test.
	return t != nil && t.Kind() == reflect.Pointer && t.Elem().Size() == own.Elem().Size() && t.ConvertibleTo(own)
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

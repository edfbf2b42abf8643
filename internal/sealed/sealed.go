// Package sealed lets a type of package mq carry a field that this module's other packages can reach,
// and users can neither reach nor see in its documentation.
package sealed

// A Field is to be embedded under an unexported alias. It has no exported name to promote.
type Field[T any] struct{ value T }

func (f *Field[T]) address() *T { return &f.value }

// A Holder is a pointer to a Field, or to a struct that embeds one.
type Holder[T any] interface{ address() *T }

// New returns a field that holds value.
func New[T any](value T) Field[T] { return Field[T]{value} }

// Get returns what a field holds.
func Get[T any](f *Field[T]) *T { return &f.value }

// Of returns what the field of a holder holds.
func Of[T any](h Holder[T]) *T { return h.address() }

package wire

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A pathError tells where in a value its cause arose. It gains a step at each level it passes.
type pathError struct {
	steps []string // innermost first
	cause error
}

// pathEnds is how many steps are shown at each end of a long path.
const pathEnds = 6

func (e *pathError) Error() string {
	steps := slices.Clone(e.steps)
	slices.Reverse(steps)
	if len(steps) > 2*pathEnds {
		steps = slices.Replace(steps, pathEnds, len(steps)-pathEnds, " … ")
	}
	return strings.Join(steps, "") + ": " + e.cause.Error()
}

func (e *pathError) Unwrap() error { return e.cause }

func within(err error, step string) error {
	path, ok := err.(*pathError) //nolint:errorlint // A wrapped path belongs to another value.
	if !ok {
		path = &pathError{cause: err}
	}
	path.steps = append(path.steps, step)
	return path
}

func inField(err error, f *field) error { return within(err, "."+f.goName) }

func atIndex(err error, i int) error { return within(err, fmt.Sprintf("[%d]", i)) }

// atKey shows only strings and integers, since printing other keys could run users' code or recurse.
func atKey(err error, key reflect.Value) error {
	if key.Kind() == reflect.Interface {
		key = key.Elem()
	}
	switch {
	case key.Kind() == reflect.String:
		return within(err, fmt.Sprintf("[%.40q]", key.String()))
	case key.CanInt():
		return within(err, fmt.Sprintf("[%d]", key.Int()))
	case key.CanUint():
		return within(err, fmt.Sprintf("[%d]", key.Uint()))
	}
	return within(err, "[…]")
}

// rooted starts the path of err, if there is one, with the type of the whole value.
func rooted(err error, t reflect.Type) error {
	if err == nil {
		return nil
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() == reflect.Struct && t.Name() == "" {
		return within(err, "struct")
	}
	return within(err, t.String())
}

// guarded runs a method of the user's type t, and turns its panic into an error.
func guarded(t reflect.Type, role string, call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the %s of %s panicked: %v", role, t, cause)
		}
	}()
	if err := call(); err != nil {
		return fmt.Errorf("the %s of %s failed: %w", role, t, err)
	}
	return nil
}

package wire

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/mq/mq/internal/deepcopy"
)

// maxDecoded bounds the memory of a decoded value. It exceeds the limit on what is encoded, because
// a value grows when it is decoded into interfaces or wider numbers.
const maxDecoded = 4 * deepcopy.MaxSize

// maxPooled is the size of the largest buffer that is kept for the next value.
const maxPooled = 1 << 20

// These estimate the memory that decoded values take.
const (
	anySize     = 16
	sliceSize   = 24
	mapOverhead = 48
	mapGroup    = 8 // a map that is not empty has room for at least this many entries
)

var errDecodesTooBig = fmt.Errorf("%w: more than %d MiB once decoded", deepcopy.ErrTooLarge, maxDecoded>>20)

// A walk is the state of one pass over a value or a body: where it is, and what it may still use.
// As in encoding/json, the first error ends it with a panic, which run turns back into that error.
type walk struct {
	*format
	path  []step // one for each array, map or struct that is open
	room  int    // bytes of memory left
	spent error  // for when there is none
}

// A step is the member that a walk is at: a field, the entry of a key, or else an element.
type step struct {
	field *field
	key   reflect.Value
	name  string // a key that is known to be a string
	index int    // from 1, so that the zero step is between members
}

// A failure is the panic that ends a walk.
type failure struct{ err error }

func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func failf(format string, args ...any) { must(fmt.Errorf(format, args...)) }

// start begins a walk at the given depth.
func (w *walk) start(f *format, depth, room int, spent error) {
	w.format, w.path, w.room, w.spent = f, slices.Grow(w.path[:0], depth)[:depth], room, spent
}

// run calls do, and returns its failure with the path to it from a value of the root type.
func (w *walk) run(root reflect.Type, do func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = fmt.Errorf("%s: %w", describe(root, w.path), cause.err)
			w.path = nil
		default:
			panic(cause)
		}
	}()
	do()
	return nil
}

func describe(root reflect.Type, path []step) string {
	const shown = 6 // steps at each end
	steps := []string{pointee(root).String()}
	if strings.HasPrefix(steps[0], "struct {") {
		steps[0] = "struct"
	}
	for _, s := range path {
		steps = append(steps, s.String())
	}
	if len(steps) > 2*shown {
		steps = slices.Replace(steps, shown, len(steps)-shown, " … ")
	}
	return strings.Join(steps, "")
}

// String shows only keys that are strings or integers, since others could run users' code or recurse.
func (s step) String() string {
	key := s.key
	if key.Kind() == reflect.Interface {
		key = key.Elem()
	}
	switch {
	case s.field != nil:
		return s.field.path
	case s.index > 0:
		return fmt.Sprintf("[%d]", s.index-1)
	case s.name != "":
		return fmt.Sprintf("[%.40q]", s.name)
	case key.Kind() == reflect.String:
		return fmt.Sprintf("[%.40q]", key.String())
	case key.CanInt():
		return fmt.Sprintf("[%d]", key.Int())
	case key.CanUint():
		return fmt.Sprintf("[%d]", key.Uint())
	case s.key.IsValid():
		return "[key]"
	}
	return ""
}

func (w *walk) enter() {
	if len(w.path) == deepcopy.MaxDepth {
		must(errTooDeep)
	}
	w.path = append(w.path, step{})
}

var errTooDeep = fmt.Errorf("%w, or a cycle", deepcopy.ErrTooDeep)

// at returns the last step of the path.
func (w *walk) at() *step { return &w.path[len(w.path)-1] }

func (w *walk) leave() { w.path = w.path[:len(w.path)-1] }

// spend accounts for n values of the given size, before they are made.
func (w *walk) spend(n, size int) {
	cost := uint64(n) * uint64(size)
	if cost > uint64(w.room) || n > 0 && size > 0 && max(n, size) > w.room { // the product may have overflowed
		must(w.spent)
	}
	w.room -= int(cost)
}

// spendOnMap accounts for what a map takes besides its entries. It holds large ones by pointer.
func (w *walk) spendOnMap(entrySize int, empty bool) {
	if w.spend(1, mapOverhead); !empty {
		w.spend(mapGroup, min(entrySize, 128))
	}
}

// deref returns what the pointer v points at, which it allocates if v is nil.
func (w *walk) deref(v reflect.Value) reflect.Value {
	if v.IsNil() {
		w.spend(1, int(v.Type().Elem().Size()))
		v.Set(reflect.New(v.Type().Elem()))
	}
	return v.Elem()
}

var errPanicked = errors.New("panicked")

// guard runs users' code, and turns its panic into an error that wraps errPanicked.
func guard(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errPanicked, cause)
		}
	}()
	return call()
}

// callMethod runs a method of the user's type t, and ends the walk if that fails or panics.
func callMethod(t reflect.Type, role string, call func() error) {
	if err := guard(call); errors.Is(err, errPanicked) {
		failf("the %s of %s %w", role, t, err)
	} else if err != nil {
		failf("the %s of %s failed: %w", role, t, err)
	}
}

// Package deepcopy copies values so that the copy and the original share nothing mutable.
//
// A copy starts as an assignment. A plan, compiled once per type, then finds each pointer, slice,
// map and interface in it, unexported ones too, and replaces what that refers to with a copy.
// The original is only read, and none of its methods is called. What is not data, such as a
// channel or an open file, is passed as it is: handles.go has the rules.
//
// If a type is recursive, or holds an interface or a map keyed by pointers, what a value refers
// to twice is copied once, so cycles and aliasing survive. In other types each reference gets a
// copy of its own.
package deepcopy

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"
)

const (
	// MaxSize is the most bytes a value may have: its own and all that it refers to, with the
	// contents of strings but not of handles.
	MaxSize = 64 << 20

	// MaxDepth is the most levels a value may have. Each node of a list is a level, as is each
	// slice or map within another. Of several ways to a part, the shortest counts.
	MaxDepth = 10_000

	// trialSize is how much of a value is copied on trust. A larger one is measured first, so
	// that refusing it takes little memory.
	trialSize = 2 << 20
)

// ErrTooLarge is wrapped by the error for a value past [MaxSize] or [MaxDepth].
var ErrTooLarge = errors.New("mq: value too large")

var (
	errSize      = fmt.Errorf("%w: more than %d MiB", ErrTooLarge, MaxSize>>20)
	errDepth     = fmt.Errorf("%w: more than %d levels deep", ErrTooLarge, MaxDepth)
	errWrongPlan = errors.New("deepcopy: the plan is for another type")
)

// A Plan copies values of one type. It is safe for concurrent use.
type Plan struct {
	size    int
	strings []uintptr // as in node
	trivial bool      // a copy has only to add up the strings

	value  entry // for a value in a variable
	boxed  entry // for the data word of an interface that holds a value
	nested *node // for that word, where the interface is part of another value
}

// An entry is where a copy starts.
type entry struct {
	node  *node
	size  int  // bytes counted before the first step
	level int  // 1, or 0 if the value only refers to its first level
	graph bool // references are tracked
}

var (
	plans       sync.Map                  // reflect.Type to *Plan
	recentPlans [512]atomic.Pointer[Plan] // in front of plans, by a hash of the type
)

// For returns the plan for values of type t.
func For(t reflect.Type) *Plan {
	word := typeWord(t)
	recent := &recentPlans[uintptr(word)>>5%uintptr(len(recentPlans))]
	if p := recent.Load(); p != nil && p.value.node.typeWord == word {
		return p
	}
	cached, ok := plans.Load(t)
	if !ok {
		cached, _ = plans.LoadOrStore(t, compile(t))
	}
	p := cached.(*Plan)
	recent.Store(p)
	return p
}

// Flat reports whether assigning a value copies it: it holds no lock and refers to nothing
// mutable but handles.
func (p *Plan) Flat() bool { return p.value.node.flat }

// Replace sets *v to a copy of itself, and returns its size in bytes. p must be the plan for T, and
// nothing may write to what *v refers to meanwhile.
func Replace[T any](p *Plan, v *T) (int, error) {
	if p.trivial {
		if size := p.size + textSize(p.strings, unsafe.Pointer(v)); size <= MaxSize {
			return size, nil
		}
	}
	if reflect.TypeFor[T]() != p.value.node.typ {
		return 0, errWrongPlan
	}
	return replaceFrom(&p.value, v)
}

// CopyAny copies a value in an interface, whose dynamic type must be the plan's. A flat
// value is returned as it is.
func (p *Plan) CopyAny(v any) (any, int, error) {
	words := unpack(v)
	if words.typ != p.value.node.typeWord {
		return nil, 0, errWrongPlan
	}
	if p.trivial {
		if size := p.size + textSize(p.strings, words.data); size <= MaxSize {
			return v, size, nil
		}
	}
	size, err := replaceFrom(&p.boxed, &words.data)
	if err != nil {
		return nil, 0, err
	}
	return pack(words.typ, words.data), size, nil
}

// CopyValue copies a reflected value, which must not come from an unexported field. The
// result is for reading, or for passing to a call: that of a flat value is v itself.
func (p *Plan) CopyValue(v reflect.Value) (reflect.Value, error) {
	var boxed any
	if n := p.value.node; v.CanAddr() && v.Type() == n.typ && !n.pointerShaped {
		boxed = pack(n.typeWord, unsafe.Pointer(v.UnsafeAddr())) // Interface would allocate
	} else {
		boxed = v.Interface()
	}
	copied, _, err := p.CopyAny(boxed)
	if err == nil && p.Flat() {
		return v, nil
	}
	return reflect.ValueOf(copied), err
}

// replaceFrom sets *v to a copy of itself, or to zero if it is too large.
func replaceFrom[T any](e *entry, v *T) (int, error) {
	original := *v
	size, err := e.walk(unsafe.Pointer(v), trialSize, copying)
	if err == nil {
		return size, nil
	}
	*v = original
	if _, err = e.walk(unsafe.Pointer(v), MaxSize, measuring); err != nil {
		*v = *new(T)
		return 0, err
	}
	return e.walk(unsafe.Pointer(v), MaxSize, copying)
}

// The purposes of a walk.
const copying, measuring = false, true

// walk detaches or measures the value at p, and returns its size.
func (e *entry) walk(p unsafe.Pointer, limit int, measuring bool) (int, error) {
	c := copier{limit: limit, measuring: measuring, tracking: e.graph, level: e.level}
	if c.count(e.size) {
		c.detach(e.node, p)
	}
	if c.graph != nil {
		c.drain()
	}
	return c.size, c.err
}

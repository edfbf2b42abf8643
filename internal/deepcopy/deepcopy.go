// Package deepcopy copies values so that the copy and the original share nothing mutable.
//
// A copy starts as an assignment. A plan, compiled once per type, then finds each pointer, slice,
// map and interface in it, unexported ones too, and replaces what that refers to with a copy.
// The original is only read, and none of its methods is called. What is not data, such as a
// channel or an open file, is passed as it is: live.go has the rules.
//
// If a type is recursive, or holds an interface or a map keyed by pointers, what a value refers
// to twice is copied once, so cycles and aliasing survive. In other types each reference gets a
// copy of its own.
//
// A copy is quicker to copy than its original was, since it is known to be within the limits, and
// mostly to be a tree: see [Plan.Again].
package deepcopy

import (
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"unsafe"

	"github.com/mq/mq/internal/typecache"
)

const (
	// MaxSize is the most bytes a value may have: its own and all that it refers to, with the
	// contents of strings but not of live objects.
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

// The errors for a value past each limit.
var (
	ErrTooBig  = fmt.Errorf("%w: more than %d MiB", ErrTooLarge, MaxSize>>20)
	ErrTooDeep = fmt.Errorf("%w: more than %d levels deep", ErrTooLarge, MaxDepth)
)

var errWrongPlan = errors.New("deepcopy: the plan is for another type")

// A Plan copies values of one type. It is safe for concurrent use.
type Plan struct {
	size    int
	strings []uintptr // as in node
	trivial bool      // a copy has only to add up the strings

	value  entry // for a value in a variable
	boxed  entry // for the data word of an interface that holds a value
	nested *node // for that word, where the interface is part of another value
	again  *Plan
}

// An entry is where a copy starts.
type entry struct {
	node  *node
	size  int  // bytes counted before the first step
	level int  // 1, or 0 if the value only refers to its first level
	graph bool // a value could refer to something twice
	own   bool // the value is a copy that this package made

	// aliased is set once a value of the plan has been seen to refer to something twice. Until
	// then, all the copies that it has made are trees.
	aliased *atomic.Bool
}

var plans typecache.Cache[*Plan]

// For returns the plan for values of type t.
func For(t reflect.Type) *Plan { return plans.Get(t, compile) }

// Flat reports whether assigning a value copies it: it holds no lock and refers to nothing
// mutable but live objects.
func (p *Plan) Flat() bool { return p.value.node.flat }

// Again returns a quicker plan for copying the copies that p has made, whole and unchanged. It
// relies on what p found out about them: given any other value, it may copy twice what that refers
// to twice. The sizes that it returns mean nothing.
func (p *Plan) Again() *Plan { return p.again }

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

// A Variable holds one copy at a time, for a caller that passes it on by value, and so needs no new box.
type Variable struct {
	plan  *Plan
	value reflect.Value
}

// Variable returns a variable of the plan's type, which the caller has to release.
func (p *Plan) Variable() *Variable {
	v, ok := p.value.node.variables.Get().(*Variable)
	if !ok {
		v = &Variable{value: reflect.New(p.value.node.typ).Elem()}
	}
	v.plan = p
	return v
}

// Copy sets the variable to a copy of from, which must be one that this package has made, and returns it.
func (v *Variable) Copy(from reflect.Value) (reflect.Value, error) {
	v.value.Set(from)
	e := &v.plan.value
	return v.value, e.walk(&copier{limit: MaxSize, tracking: e.aliased.Load(), own: true}, unsafe.Pointer(v.value.UnsafeAddr()))
}

// Release ends the use of the variable.
func (v *Variable) Release() {
	v.value.SetZero()
	v.plan.value.node.variables.Put(v)
}

// replaceFrom sets *v to a copy of itself, or to zero if it is too large.
func replaceFrom[T any](e *entry, v *T) (int, error) {
	original := *v
	trial := copier{limit: trialSize, tracking: e.graph}
	if e.own {
		trial = copier{limit: MaxSize, tracking: e.aliased.Load(), own: true}
	}
	if e.walk(&trial, unsafe.Pointer(v)) == nil {
		return trial.size, nil
	}
	*v = original
	whole := copier{limit: MaxSize, tracking: e.graph}
	err := e.measure(unsafe.Pointer(v))
	if err == nil {
		err = e.walk(&whole, unsafe.Pointer(v))
	}
	if err != nil {
		*v = *new(T)
		return 0, err
	}
	return whole.size, nil
}

// measure checks the value at p against the limits. Taking a graph for a tree is quick, and can
// only overstate its size and depth.
func (e *entry) measure(p unsafe.Pointer) error {
	tracking := e.aliased.Load()
	err := e.walk(&copier{limit: MaxSize, measuring: true, tracking: tracking}, p)
	if err != nil && e.graph && !tracking {
		return e.walk(&copier{limit: MaxSize, measuring: true, tracking: true}, p)
	}
	return err
}

// walk takes c over the value at p.
func (e *entry) walk(c *copier, p unsafe.Pointer) error {
	c.level = e.level
	if c.count(e.size) {
		c.detach(e.node, p)
	}
	if c.graph != nil {
		c.drain()
		if c.graph.aliased && !e.aliased.Load() {
			e.aliased.Store(true)
		}
		c.graph.release()
	}
	return c.err
}

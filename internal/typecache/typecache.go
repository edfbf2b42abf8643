// Package typecache keeps what has been worked out about each Go type.
package typecache

import (
	"reflect"
	"sync"
	"sync/atomic"
)

// A Cache has one V for each type. It is safe for concurrent use, and its zero value is empty.
type Cache[V any] struct {
	all    sync.Map                      // reflect.Type to *entry[V]
	recent [512]atomic.Pointer[entry[V]] // by the type's address, which is several times quicker
}

type entry[V any] struct {
	address uintptr
	value   V
}

// Get returns the value for t, which it computes if there is none. Of values that are computed at
// the same time, all callers get the same one.
func (c *Cache[V]) Get(t reflect.Type, compute func(reflect.Type) V) V {
	address := reflect.ValueOf(t).Pointer() // unique while all holds the type
	slot := &c.recent[address>>5%uintptr(len(c.recent))]
	if e := slot.Load(); e != nil && e.address == address {
		return e.value
	}
	e, ok := c.all.Load(t)
	if !ok {
		e, _ = c.all.LoadOrStore(t, &entry[V]{address, compute(t)})
	}
	slot.Store(e.(*entry[V]))
	return e.(*entry[V]).value
}

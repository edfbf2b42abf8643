package matcher

import (
	"sync/atomic"
)

// A node stands for the first words of one or more patterns. It fills one cache line.
//
// Match reads nodes without a lock, so all that it reads is either atomic or fixed before the
// node is attached. The same goes for entries and buckets.
type node[V comparable] struct {
	parent    *node[V]
	word      string       // empty in a wildcard's node
	hash      uint32       // of the words that lead here
	literals  atomic.Int32 // how many children the edge table holds
	one, some atomic.Pointer[node[V]]
	values    valueList[V] // of the pattern that ends here
}

// takesWord reports whether n has a child that matches exactly one word.
func (n *node[V]) takesWord() bool {
	return n.literals.Load() > 0 || n.one.Load() != nil
}

func (n *node[V]) isUnused() bool {
	return !n.takesWord() && n.some.Load() == nil && n.values.newest.Load() == nil
}

// A valueList is a set that keeps its order. It is linked from newest to oldest, so a reader
// never meets an entry added after it began, and so never meets a value twice.
type valueList[V comparable] struct {
	newest atomic.Pointer[entry[V]]
	index  *entryIndex[V] // nil until a writer finds the list long
}

type entry[V comparable] struct {
	value V
	older atomic.Pointer[entry[V]] // stays set after removal, for a reader that stands here
	newer *entry[V]
}

type entryIndex[V comparable] struct {
	entries map[V]*entry[V]
	peak    int // a map keeps the memory of its largest size
}

// shortList is the most entries that a writer scans without building an index.
const shortList = 8

func (l *valueList[V]) add(v V) bool {
	if l.find(v) != nil {
		return false
	}
	e := &entry[V]{value: v}
	if older := l.newest.Load(); older != nil {
		e.older.Store(older)
		older.newer = e
	}
	l.newest.Store(e)
	if l.index != nil {
		l.index.add(e)
	}
	return true
}

func (l *valueList[V]) remove(v V) bool {
	e := l.find(v)
	if e == nil {
		return false
	}
	older := e.older.Load()
	if older != nil {
		older.newer = e.newer
	}
	if e.newer != nil {
		e.newer.older.Store(older)
	} else {
		l.newest.Store(older)
	}
	if l.index != nil {
		delete(l.index.entries, v)
		if len(l.index.entries) <= l.index.peak/4 {
			l.index = nil // find builds a smaller one if it needs to
		}
	}
	return true
}

func (l *valueList[V]) find(v V) *entry[V] {
	if l.index == nil {
		e := l.newest.Load()
		for range shortList {
			if e == nil || e.value == v {
				return e
			}
			e = e.older.Load()
		}
		l.buildIndex()
	}
	return l.index.entries[v]
}

func (l *valueList[V]) buildIndex() {
	index := &entryIndex[V]{entries: map[V]*entry[V]{}}
	for e := l.newest.Load(); e != nil; e = e.older.Load() {
		index.add(e)
	}
	l.index = index
}

func (x *entryIndex[V]) add(e *entry[V]) {
	x.entries[e.value] = e
	x.peak = max(x.peak, len(x.entries))
}

package matcher

import "sync/atomic"

// An entry is one of a node's values. Readers go from the newest to the oldest, so they never meet
// an entry added after they began, and so never meet a value twice.
type entry[V comparable] struct {
	value V
	older atomic.Pointer[entry[V]] // stays set after removal, for a reader that stands here
	newer *entry[V]
}

// An entryIndex finds the entries of a node that has many.
type entryIndex[V comparable] struct {
	entries map[V]*entry[V]
	peak    int // a map keeps the memory of its largest size
}

// fewEntries is the most that a writer scans before it builds an index.
const fewEntries = 8

func (n *node[V]) addValue(v V) bool {
	found, index := n.findValue(v)
	if found != nil {
		return false
	}
	e := &entry[V]{value: v}
	if older := n.newest.Load(); older != nil {
		e.older.Store(older)
		older.newer = e
	}
	n.newest.Store(e)
	if index != nil {
		index.add(e)
	}
	return true
}

func (n *node[V]) removeValue(v V) bool {
	e, index := n.findValue(v)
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
		n.newest.Store(older)
	}
	if index != nil {
		delete(index.entries, v)
		if len(index.entries) <= index.peak/4 {
			n.rare.index = nil // findValue builds a smaller one if it needs to
		}
	}
	return true
}

// findValue returns v's entry and n's index. Either may be nil.
func (n *node[V]) findValue(v V) (*entry[V], *entryIndex[V]) {
	if n.rare == nil || n.rare.index == nil {
		e := n.newest.Load()
		for range fewEntries {
			if e == nil || e.value == v {
				return e, nil
			}
			e = e.older.Load()
		}
		n.needRare().index = newEntryIndex(n.newest.Load())
	}
	return n.rare.index.entries[v], n.rare.index
}

func newEntryIndex[V comparable](newest *entry[V]) *entryIndex[V] {
	x := &entryIndex[V]{entries: map[V]*entry[V]{}}
	for e := newest; e != nil; e = e.older.Load() {
		x.add(e)
	}
	return x
}

func (x *entryIndex[V]) add(e *entry[V]) {
	x.entries[e.value] = e
	x.peak = max(x.peak, len(x.entries))
}

package deepcopy

import (
	"sync"
	"unsafe"
)

// An origin names a piece of the original: length variables of a node's type, or a map.
type origin struct {
	address unsafe.Pointer
	node    *node
	length  int
}

// wholeMap is the length in the origin of a map.
const wholeMap = -1

// is compares types and not nodes, since a type can have several.
func (o origin) is(other origin) bool {
	return o.address == other.address && o.length == other.length && o.node.typeWord == other.node.typeWord
}

// flat reports whether the piece has no level below it.
func (o origin) flat() bool {
	if o.length == wholeMap {
		return o.node.key.flat && o.node.elem.flat
	}
	return o.node.flat
}

// A piece is an origin and its copy.
type piece struct {
	origin
	copy  unsafe.Pointer
	level int // 0 if there is nothing left to fill
}

// A graph records the pieces of a value that have been copied, and is the queue of those to
// fill. Going breadth first keeps the stack short, and makes a value's depth independent of the
// order in which its maps are iterated.
type graph struct {
	pieces []piece
	// slots is a hash table, at most half full, of 1 + the index of each piece. It is quicker
	// and smaller than a Go map.
	slots []int32
}

const (
	firstSlots   = 16
	pooledPieces = 1 << 16 // a larger graph is not kept for reuse
)

var graphs = sync.Pool{New: func() any { return &graph{slots: make([]int32, firstSlots)} }}

// copyOf returns the copy made of o, or nil.
func (c *copier) copyOf(o origin) unsafe.Pointer {
	if c.graph == nil {
		return nil
	}
	if i := *c.graph.slot(o); i > 0 {
		return c.graph.pieces[i-1].copy
	}
	return nil
}

// slot returns the slot that has o, or else the empty one where it belongs.
func (g *graph) slot(o origin) *int32 {
	const scatter = 0x9e3779b97f4a7c15 // 2^64 over the golden ratio
	hash := (uint64(uintptr(o.address)) ^ uint64(o.length)<<32) * scatter
	for i := hash >> 32; ; i++ {
		slot := &g.slots[i&uint64(len(g.slots)-1)]
		if *slot == 0 || g.pieces[*slot-1].is(o) {
			return slot
		}
	}
}

// add records p, unless its origin has a copy already.
func (g *graph) add(p piece) {
	slot := g.slot(p.origin)
	if *slot != 0 {
		return
	}
	g.pieces = append(g.pieces, p)
	*slot = int32(len(g.pieces))
	if 2*len(g.pieces) > len(g.slots) {
		g.resize(4 * len(g.slots))
	}
}

func (g *graph) resize(slots int) {
	g.slots = append(g.slots[:0], make([]int32, slots)...)
	for i := range g.pieces {
		*g.slot(g.pieces[i].origin) = int32(i + 1)
	}
}

// track queues dst as the copy of o, and records its anchors as the copies of o's.
func (c *copier) track(o origin, dst unsafe.Pointer) {
	if c.graph == nil {
		c.graph = graphs.Get().(*graph)
	}
	c.graph.add(piece{o, dst, c.level + 1})
	if len(o.node.anchors) == 0 {
		return
	}
	for i := range o.length {
		src, dst := o.node.index(o.address, i), o.node.index(dst, i)
		for _, a := range o.node.anchors {
			inner := origin{unsafe.Add(src, a.offset), a.node, 1}
			c.graph.add(piece{origin: inner, copy: unsafe.Add(dst, a.offset)})
		}
	}
}

// drain fills the queued pieces, and those that they add, and gives up the graph.
func (c *copier) drain() {
	g := c.graph
	for i := 0; i < len(g.pieces) && c.err == nil; i++ {
		switch p := g.pieces[i]; {
		case p.level > MaxDepth && !p.flat():
			c.err = errDepth
		case p.level > 0:
			c.level = p.level
			c.fill(p.origin, p.copy)
		}
	}
	if len(g.pieces) <= pooledPieces {
		clear(g.pieces)
		g.pieces = g.pieces[:0]
		g.resize(firstSlots)
		graphs.Put(g)
	}
}

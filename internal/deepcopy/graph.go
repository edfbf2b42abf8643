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

// flat reports whether the piece has no level below it.
func (o origin) flat() bool {
	if o.length == wholeMap {
		return o.node.key.flat && o.node.elem.flat
	}
	return o.node.flat
}

// A link is 1 + the index of a piece, or 0 for none.
type link = int32

// A piece is an origin and its copy.
type piece struct {
	origin
	copy  unsafe.Pointer
	level int32 // 0 if there is nothing left to fill
	next  link  // in its bucket
}

// A graph records the pieces of a value that have been copied, and is the queue of those to
// fill. Going breadth first keeps the stack short, and makes a value's depth independent of the
// order in which its maps are iterated.
type graph struct {
	pieces []piece
	// buckets is a hash table of the pieces, as long as there is room for them. It is quicker and
	// smaller than a Go map.
	buckets []link
	aliased bool // a piece has been met twice
}

const (
	firstPieces  = 64
	pooledPieces = 1 << 16 // more room is kept for reuse only while it is being used
)

var graphs = sync.Pool{New: func() any {
	g := new(graph)
	g.resize(firstPieces)
	return g
}}

// bucket scatters pages of memory over the table, but keeps each in order. Neighbours in a value
// were mostly allocated together, so a large table still suits the processor's cache.
func (g *graph) bucket(o origin) *link {
	const scatter = 0x9e3779b97f4a7c15 // 2^64 over the golden ratio
	address := uint64(uintptr(o.address))
	hash := (address>>12^uint64(o.length)<<32)*scatter>>32 + address>>4
	return &g.buckets[hash&uint64(len(g.buckets)-1)]
}

func (g *graph) find(o origin) *piece {
	for i := *g.bucket(o); i > 0; i = g.pieces[i-1].next {
		if p := &g.pieces[i-1]; p.origin == o {
			return p
		}
	}
	return nil
}

func (g *graph) copyOf(o origin) unsafe.Pointer {
	p := g.find(o)
	if p == nil {
		return nil
	}
	g.aliased = true
	return p.copy
}

func (g *graph) add(o origin, dst unsafe.Pointer, level int32) {
	if len(g.pieces) == len(g.buckets) {
		g.resize(2 * len(g.buckets))
	}
	g.pieces = g.pieces[:len(g.pieces)+1]
	p, bucket := &g.pieces[len(g.pieces)-1], g.bucket(o)
	p.origin, p.copy, p.level, p.next = o, dst, level, *bucket // quicker than to append a whole piece
	*bucket = link(len(g.pieces))
}

func (g *graph) resize(room int) {
	old := g.pieces
	g.pieces, g.buckets = make([]piece, 0, room), make([]link, room)
	for _, p := range old {
		g.add(p.origin, p.copy, p.level)
	}
}

func (g *graph) release() {
	if len(g.buckets) > max(pooledPieces, 16*len(g.pieces)) {
		return
	}
	for i := range g.pieces {
		*g.bucket(g.pieces[i].origin) = 0
	}
	clear(g.pieces)
	g.pieces, g.aliased = g.pieces[:0], false
	graphs.Put(g)
}

// copyOf returns the copy made of o, or nil.
func (c *copier) copyOf(o origin) unsafe.Pointer {
	if c.graph == nil {
		return nil
	}
	return c.graph.copyOf(o)
}

// track queues dst as the copy of o, and records its anchors as the copies of o's.
func (c *copier) track(o origin, dst unsafe.Pointer) {
	if c.graph == nil {
		c.graph = graphs.Get().(*graph)
	}
	g := c.graph
	g.add(o, dst, int32(c.level+1))
	if len(o.node.anchors) == 0 {
		return
	}
	for i := range o.length {
		src, dst := o.node.index(o.address, i), o.node.index(dst, i)
		for _, a := range o.node.anchors {
			if inner := (origin{unsafe.Add(src, a.offset), a.node, 1}); inner != o && g.find(inner) == nil {
				g.add(inner, unsafe.Add(dst, a.offset), 0)
			}
		}
	}
}

// drain fills the queued pieces, and those that they add.
func (c *copier) drain() {
	g := c.graph
	for i := 0; i < len(g.pieces) && c.err == nil; i++ {
		if p := &g.pieces[i]; p.level > 0 {
			c.level = int(p.level)
			c.fill(p.origin, p.copy)
		}
	}
}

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
	index  map[origin]unsafe.Pointer // of the pieces after the first few
}

const (
	scannedPieces = 16      // so few are found sooner without hashing
	pooledPieces  = 1 << 14 // a larger graph is not kept for reuse
)

var graphs = sync.Pool{New: func() any { return &graph{index: map[origin]unsafe.Pointer{}} }}

// copyOf returns the copy made of o, or nil.
func (c *copier) copyOf(o origin) unsafe.Pointer {
	if c.graph == nil {
		return nil
	}
	return c.graph.find(o)
}

func (g *graph) find(o origin) unsafe.Pointer {
	for i := range min(len(g.pieces), scannedPieces) {
		if p := &g.pieces[i]; p.origin == o {
			return p.copy
		}
	}
	if len(g.pieces) <= scannedPieces {
		return nil
	}
	return g.index[o]
}

func (g *graph) add(p piece) {
	if len(g.pieces) >= scannedPieces {
		g.index[p.origin] = p.copy
	}
	g.pieces = append(g.pieces, p)
}

// track records dst as the copy of o, and queues it.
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
			if inner != o && c.graph.find(inner) == nil {
				c.graph.add(piece{origin: inner, copy: unsafe.Add(dst, a.offset)})
			}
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
		clear(g.index)
		clear(g.pieces)
		g.pieces = g.pieces[:0]
		graphs.Put(g)
	}
}

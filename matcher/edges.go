package matcher

import (
	"math/bits"
	"sync/atomic"
)

// An edgeTable finds a node by its parent and its word. One table serves the whole trie, which
// takes a fraction of the memory of a map in each node. It has one writer and any number of
// readers: a node never moves within an array of buckets, and resizing fills a new array.
type edgeTable[V comparable] struct {
	buckets atomic.Pointer[buckets[V]] // nil while the table is empty
	count   int
}

// buckets is a hash table whose length is a power of two. A node whose own bucket is full goes
// to the next that has room.
type buckets[V comparable] []bucket[V]

// A bucket fills one cache line.
type bucket[V comparable] struct {
	// Byte i of control is the tag of nodes[i], or zero if that slot is free, so a lookup reads
	// hardly any node but the right one. The top byte counts the nodes that overflowed from here.
	control atomic.Uint64
	nodes   [bucketSlots]atomic.Pointer[node[V]]
}

const (
	bucketSlots = 7
	maxLoad     = 5 // nodes per bucket, on average, above which the table doubles
	minLoad     = 1 // and below which it halves

	slotMarks   = highBits >> 8
	oneOverflow = 0x01_00000000000000
	maxOverflow = 0xff_00000000000000 // a count that gets here stays, which only lengthens lookups
)

func hashEdge(parent, word uint32) uint32 {
	return bits.RotateLeft32(parent*(goldenRatio>>32), 15) + word
}

// tag is never zero, and uses the bits of the hash that choosing a bucket does not.
func tag(hash uint32) uint64 { return uint64(hash>>25) | 0x80 }

func (t *edgeTable[V]) load() buckets[V] {
	if b := t.buckets.Load(); b != nil {
		return *b
	}
	return nil
}

func (t *edgeTable[V]) add(n *node[V]) {
	t.count++
	if size := len(t.load()); t.count > size*maxLoad {
		t.resize(max(1, size*2))
	}
	t.load().insert(n)
}

func (t *edgeTable[V]) remove(n *node[V]) {
	t.count--
	t.load().delete(n)
	if size := len(t.load()); t.count == 0 {
		t.buckets.Store(nil)
	} else if t.count < size*minLoad {
		t.resize(size / 2)
	}
}

func (t *edgeTable[V]) resize(size int) {
	old, resized := t.load(), make(buckets[V], size)
	for i := range old {
		for slot := range bucketSlots {
			if n := old[i].nodes[slot].Load(); n != nil {
				resized.insert(n)
			}
		}
	}
	t.buckets.Store(&resized)
}

// probe returns the i'th bucket in which to look for hash.
func (bs buckets[V]) probe(hash uint32, i int) *bucket[V] {
	return &bs[(int(hash)+i)&(len(bs)-1)]
}

func (bs buckets[V]) find(parent *node[V], w *word) *node[V] {
	hash := hashEdge(parent.hash, w.hash)
	for i := range bs {
		b := bs.probe(hash, i)
		control := b.control.Load()
		for hits := zeroBytes(control^tag(hash)*lowBits) & slotMarks; hits != 0; hits &= hits - 1 {
			if n := b.nodes[firstByte(hits)].Load(); n != nil && n.isChild(parent, w) {
				return n
			}
		}
		if control < oneOverflow {
			break
		}
	}
	return nil
}

func (bs buckets[V]) insert(n *node[V]) {
	for i := 0; ; i++ {
		b := bs.probe(n.hash, i)
		control := b.control.Load()
		if free := ^control & slotMarks; free != 0 {
			slot := firstByte(free)
			b.nodes[slot].Store(n)
			b.control.Store(control | tag(n.hash)<<(8*slot))
			return
		}
		if control < maxOverflow {
			b.control.Store(control + oneOverflow)
		}
	}
}

// delete retraces the steps of insert, and undoes them.
func (bs buckets[V]) delete(n *node[V]) {
	for i := 0; ; i++ {
		b := bs.probe(n.hash, i)
		control := b.control.Load()
		for slot := range bucketSlots {
			if b.nodes[slot].Load() == n {
				b.nodes[slot].Store(nil)
				b.control.Store(control &^ (0xff << (8 * slot)))
				return
			}
		}
		if control < maxOverflow {
			b.control.Store(control - oneOverflow)
		}
	}
}

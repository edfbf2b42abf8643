package matcher

import (
	"hash/maphash"
	"math/bits"
	"slices"
)

// scanLimit is the longest list that is quicker to scan than to index.
const scanLimit = 32

// A listIndex speeds up searching a list that only grows. Unlike a map it holds no element, and
// reusing it for a short list costs nothing extra for having once served a long one.
type listIndex[T comparable] struct {
	slots   []uint32 // a hash table of positions in the list, plus one; zero is free
	indexed int      // how much of the list is in slots
}

// contains reports whether v is in list, which must begin with the list of the last call.
func (x *listIndex[T]) contains(list []T, v T) bool {
	if len(list) <= scanLimit {
		return slices.Contains(list, v)
	}
	if 2*len(list) > len(x.slots) {
		x.reset()
		size := 4 << bits.Len(uint(len(list)))
		x.slots = slices.Grow(x.slots, size)[:size]
		clear(x.slots)
	}
	for ; x.indexed < len(list); x.indexed++ {
		*x.slot(list, list[x.indexed]) = uint32(x.indexed + 1)
	}
	return *x.slot(list, v) != 0
}

// slot returns the slot that holds v's position, or the free one that would.
func (x *listIndex[T]) slot(list []T, v T) *uint32 {
	for i := maphash.Comparable(seed, v); ; i++ {
		if slot := &x.slots[i&uint64(len(x.slots)-1)]; *slot == 0 || list[*slot-1] == v {
			return slot
		}
	}
}

func (x *listIndex[T]) reset() { x.slots, x.indexed = x.slots[:0], 0 }

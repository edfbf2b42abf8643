package backlog

import (
	"container/heap"
	"math/rand/v2"
	"sync"
	"time"
)

// keptSlots is the most slots that an empty heap keeps for its next use.
const keptSlots = 16

// deque is a ring of spans whose length is a power of two. While empty it has one slot at most.
type deque struct {
	ring        []Span
	n           int
	head, slots int32 // slots is what the spans' blocks have room for
	single      *[1]Span
}

// A short burst takes its ring from a pool.
type shortRing = [16]Span

var shortRings = sync.Pool{New: func() any { return new(shortRing) }}

func (d *deque) at(i int) *Span { return &d.ring[(int(d.head)+i)&(len(d.ring)-1)] }

func (d *deque) pushBack(s Span) {
	d.makeRoom()
	*d.at(d.n) = s
	d.n, d.slots = d.n+1, d.slots+int32(cap(s.block.ends))
}

func (d *deque) pushFront(s Span) {
	d.makeRoom()
	d.head = (d.head - 1) & int32(len(d.ring)-1)
	d.ring[d.head] = s
	d.n, d.slots = d.n+1, d.slots+int32(cap(s.block.ends))
}

func (d *deque) popFront() Span {
	s := d.ring[d.head]
	d.ring[d.head] = Span{}
	d.slots -= int32(cap(s.block.ends))
	d.head = (d.head + 1) & int32(len(d.ring)-1)
	if d.n--; d.n == 0 && len(d.ring) > 1 {
		if len(d.ring) == len(shortRing{}) {
			shortRings.Put((*shortRing)(d.ring))
		}
		d.ring, d.head = d.single[:], 0
	}
	return s
}

func (d *deque) makeRoom() {
	if d.n == len(d.ring) {
		d.grow()
	}
}

func (d *deque) grow() {
	var ring []Span
	switch d.n {
	case 0:
		d.single = new([1]Span)
		ring = d.single[:]
	case 1:
		ring = shortRings.Get().(*shortRing)[:]
	default:
		ring = make([]Span, 2*d.n)
	}
	n := copy(ring, d.ring[d.head:])
	copy(ring[n:], d.ring[:d.head])
	clear(d.ring)
	d.ring, d.head = ring, 0
}

// A held message waits outside the FIFO, in exactly one heap, and has a block to itself.
type held struct {
	Span
	due     time.Time // zero unless it still has to pass through the timers
	delayed bool      // it joins the FIFO when due, and has no lane until then
	round   uint64    // in which a retry that is due has its turn
	lane    *lane
	heap    *messageHeap
	index   [2]int // in heap, and in the queue's byAge
}

type ordering uint8

const (
	bySeq ordering = iota
	byDue
	byRound
	byAge // as bySeq, for a heap that indexes messages which are in another heap too
)

// messageHeap is a heap of held messages.
type messageHeap struct {
	items []*held
	order ordering
	seed  uint64 // if set, the order is by rank
}

func (p *messageHeap) top() *held     { return p.items[0] }
func (p *messageHeap) add(h *held)    { heap.Push(p, h) }
func (p *messageHeap) remove(h *held) { heap.Remove(p, *p.indexOf(h)) }

func (p *messageHeap) indexOf(h *held) *int {
	if p.order == byAge {
		return &h.index[1]
	}
	return &h.index[0]
}

func (p *messageHeap) Len() int { return len(p.items) }

func (p *messageHeap) Less(i, j int) bool {
	a, b := p.items[i], p.items[j]
	if p.order == byDue && !a.due.Equal(b.due) {
		return a.due.Before(b.due)
	}
	if p.order == byRound && a.round != b.round {
		return a.round < b.round
	}
	if p.seed != 0 {
		return p.rank(a) < p.rank(b)
	}
	return a.seq < b.seq
}

// rank is a random number that depends only on the heap's seed and the message.
func (p *messageHeap) rank(h *held) uint64 {
	var random rand.PCG
	random.Seed(p.seed, h.seq)
	return random.Uint64()
}

func (p *messageHeap) reorder(seed uint64) {
	p.seed = seed
	heap.Init(p)
}

func (p *messageHeap) Swap(i, j int) {
	p.items[i], p.items[j] = p.items[j], p.items[i]
	*p.indexOf(p.items[i]), *p.indexOf(p.items[j]) = i, j
}

func (p *messageHeap) Push(x any) {
	h := x.(*held)
	*p.indexOf(h) = len(p.items)
	p.items = append(p.items, h)
}

func (p *messageHeap) Pop() any {
	last := len(p.items) - 1
	h := p.items[last]
	p.items[last] = nil
	if p.items = p.items[:last]; last == 0 && cap(p.items) > keptSlots {
		p.items = nil
	}
	return h
}

package backlog

import (
	"container/heap"
	"math/rand/v2"
	"sync"
	"time"
)

// keptSlots is the most slots that an empty pile keeps for its next use.
const keptSlots = 16

// deque is a ring of spans whose length is a power of two. While empty it has one slot at most.
type deque struct {
	ring    []Span
	head, n int
	slots   int // that the spans' batches have
	single  *[1]Span
}

// A short burst borrows its ring.
type shortRing = [16]Span

var shortRings = sync.Pool{New: func() any { return new(shortRing) }}

func (d *deque) at(i int) *Span { return &d.ring[(d.head+i)&(len(d.ring)-1)] }

func (d *deque) pushBack(s Span) {
	d.makeRoom()
	*d.at(d.n) = s
	d.n, d.slots = d.n+1, d.slots+cap(s.batch.ends)
}

func (d *deque) pushFront(s Span) {
	d.makeRoom()
	d.head = (d.head - 1) & (len(d.ring) - 1)
	d.ring[d.head] = s
	d.n, d.slots = d.n+1, d.slots+cap(s.batch.ends)
}

func (d *deque) popFront() Span {
	s := d.ring[d.head]
	d.ring[d.head] = Span{}
	d.slots -= cap(s.batch.ends)
	d.head = (d.head + 1) & (len(d.ring) - 1)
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

// A held message waits outside the FIFO, in exactly one pile.
type held struct {
	Span
	due     time.Time // zero unless it still has to pass through the timers
	delayed bool      // it joins the FIFO when due, and has no lane until then
	round   uint64    // in which a retry that is due has its turn
	lane    *lane
	pile    *pile
	index   [2]int // in pile, and in the queue's elders
}

type ordering uint8

const (
	bySeq ordering = iota
	byDue
	byRound
	byAge // as bySeq, for a pile that indexes messages which are in another pile too
)

// pile is a heap of held messages.
type pile struct {
	items []*held
	order ordering
	salt  uint64 // if set, the order is by lot
}

func (p *pile) top() *held     { return p.items[0] }
func (p *pile) add(h *held)    { heap.Push(p, h) }
func (p *pile) remove(h *held) { heap.Remove(p, *p.indexOf(h)) }

func (p *pile) indexOf(h *held) *int {
	if p.order == byAge {
		return &h.index[1]
	}
	return &h.index[0]
}

func (p *pile) Len() int { return len(p.items) }

func (p *pile) Less(i, j int) bool {
	a, b := p.items[i], p.items[j]
	if p.order == byDue && !a.due.Equal(b.due) {
		return a.due.Before(b.due)
	}
	if p.order == byRound && a.round != b.round {
		return a.round < b.round
	}
	if p.salt != 0 {
		return p.lot(a) < p.lot(b)
	}
	return a.seq < b.seq
}

// lot is a random number that depends only on the pile's salt and the message.
func (p *pile) lot(h *held) uint64 {
	var random rand.PCG
	random.Seed(p.salt, h.seq)
	return random.Uint64()
}

func (p *pile) reorder(salt uint64) {
	p.salt = salt
	heap.Init(p)
}

func (p *pile) Swap(i, j int) {
	p.items[i], p.items[j] = p.items[j], p.items[i]
	*p.indexOf(p.items[i]), *p.indexOf(p.items[j]) = i, j
}

func (p *pile) Push(x any) {
	h := x.(*held)
	*p.indexOf(h) = len(p.items)
	p.items = append(p.items, h)
}

func (p *pile) Pop() any {
	last := len(p.items) - 1
	h := p.items[last]
	p.items[last] = nil
	if p.items = p.items[:last]; last == 0 && cap(p.items) > keptSlots {
		p.items = nil
	}
	return h
}

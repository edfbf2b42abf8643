package broker

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"github.com/mq/mq/amqptest/internal/wire"
)

// entry is a message's place in one queue.
type entry struct {
	message  *Message
	arrival  uint64
	lastPut  uint64    // numbers its latest arrival or return
	expires  time.Time // zero for never
	returns  int64     // how often it was requeued
	failures int64     // how often a quorum queue saw it rejected or abandoned
}

func (e *entry) size() int64     { return int64(len(e.message.Body)) }
func (e *entry) priority() uint8 { return wire.Or(e.message.Priority) }
func (e *entry) expired() bool   { return !e.expires.IsZero() && !time.Now().Before(e.expires) }

// backlog orders a queue's ready messages, new and requeued. Only a non-empty one may be
// peeked at or popped.
type backlog interface {
	Len() int
	push(*entry)
	peek() *entry
	pop() *entry
	clone() backlog
}

func newBacklog(s settings) backlog {
	switch {
	case s.strictPriority:
		return &heapBacklog{compare: compareStrictly}
	case s.Type == Quorum:
		return &quorumBacklog{}
	}
	// In a classic queue a requeued message regains its place.
	return &heapBacklog{compare: func(x, y *entry) int {
		return cmp.Or(cmp.Compare(min(y.priority(), s.maxPriority), min(x.priority(), s.maxPriority)), cmp.Compare(x.arrival, y.arrival))
	}}
}

// compareStrictly is the order of a quorum queue in 4.3: requeued messages as they came back, and
// then the rest by priority and arrival.
func compareStrictly(x, y *entry) int {
	const highest = 31
	rank := func(e *entry) int {
		switch {
		case e.returns > 0:
			return highest + 1
		case e.message.Priority == nil:
			return highestNormalPriority
		}
		return min(int(e.priority()), highest)
	}
	return cmp.Or(rank(y)-rank(x), cmp.Compare(x.lastPut, y.lastPut))
}

// heapBacklog serves first the entry that compares lowest.
type heapBacklog struct {
	entries []*entry
	compare func(x, y *entry) int
}

func (b *heapBacklog) push(e *entry) { heap.Push(b, e) }
func (b *heapBacklog) peek() *entry  { return b.entries[0] }
func (b *heapBacklog) pop() *entry   { return heap.Pop(b).(*entry) }

func (b *heapBacklog) clone() backlog {
	return &heapBacklog{slices.Clone(b.entries), b.compare}
}

func (b *heapBacklog) Len() int      { return len(b.entries) }
func (b *heapBacklog) Swap(i, j int) { b.entries[i], b.entries[j] = b.entries[j], b.entries[i] }
func (b *heapBacklog) Push(e any)    { b.entries = append(b.entries, e.(*entry)) }

func (b *heapBacklog) Less(i, j int) bool { return b.compare(b.entries[i], b.entries[j]) < 0 }

func (b *heapBacklog) Pop() any {
	last := len(b.entries) - 1
	e := b.entries[last]
	b.entries = slices.Delete(b.entries, last, last+1)
	return e
}

// quorumBacklog is that of 4.2. It serves requeued messages first, in the order they came back. Of
// the rest, those of high priority go first, except that every third turn is for the oldest of all.
type quorumBacklog struct {
	returned, high, normal []*entry
	turns                  int
}

const highestNormalPriority = 4

func (b *quorumBacklog) Len() int     { return len(b.returned) + len(b.high) + len(b.normal) }
func (b *quorumBacklog) peek() *entry { return (*b.next())[0] }

func (b *quorumBacklog) push(e *entry) {
	switch {
	case e.returns > 0:
		b.returned = append(b.returned, e)
	case e.priority() > highestNormalPriority:
		b.high = append(b.high, e)
	default:
		b.normal = append(b.normal, e)
	}
}

func (b *quorumBacklog) pop() *entry {
	fifo := b.next()
	if fifo != &b.returned {
		b.turns++
	}
	e := (*fifo)[0]
	(*fifo)[0], *fifo = nil, (*fifo)[1:]
	return e
}

func (b *quorumBacklog) next() *[]*entry {
	switch {
	case len(b.returned) > 0:
		return &b.returned
	case len(b.high) == 0,
		len(b.normal) > 0 && b.turns%3 == 2 && b.normal[0].arrival < b.high[0].arrival:
		return &b.normal
	}
	return &b.high
}

func (b *quorumBacklog) clone() backlog {
	return &quorumBacklog{slices.Clone(b.returned), slices.Clone(b.high), slices.Clone(b.normal), b.turns}
}

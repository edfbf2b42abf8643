package backlog

import (
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// MaxBlock is the most messages that an open block grows to.
	MaxBlock = 1024
	// MaxBlockBytes bounds an open block, and with it what a slow reader pins beyond its backlog.
	MaxBlockBytes = 256 << 10
	// WideSlot is the size of a slot past which a block's unused room is too much to overlook.
	WideSlot = MaxBlockBytes / MaxBlock
)

// BlockData holds the messages of one block.
type BlockData interface {
	// Key returns the key of message i, or "" if it has none.
	Key(i int) string
	// Detach returns a new block that holds only message i, with the given size.
	Detach(i int, size int64) *Block
	// Recycle is called once no queue refers to the block any more.
	Recycle()
}

// A Block is the engine's record of a sequence of messages, which all the queues that take them share. It
// counts their references, so that the data can be reused.
//
// While it is open, publishers append to it under mu, and its queues learn of that only as they seal it.
// Once sealed it never changes, and is read with no lock.
type Block struct {
	Data BlockData

	ends  []int64 // ends[i] is the size of messages 0 to i together
	bytes int64
	slot  int // the bytes that Data takes for each message that it has room for
	keyed bool
	// delayed says that its messages count against the budget for delays.
	delayed bool
	// Late says that a feed's delayed message was published during the shutdown. Like any such it is handed
	// back, or a handler that sets its own next run would hold the shutdown up.
	Late bool
	refs atomic.Int32

	mu        sync.Mutex
	open      bool // implies that it is the last block of every queue in to, with room in all
	to        []*Queue
	limit     int
	byteLimit int64

	single [1]int64 // backs ends in a block of one
}

// Init ties a new block to its data, which has room for capacity messages of slot bytes.
func (b *Block) Init(data BlockData, capacity, slot int) {
	b.Data, b.ends, b.slot = data, b.single[:0], slot
	if capacity > 1 {
		b.ends = make([]int64, 0, capacity)
	}
}

// Add records a message that the caller has appended to the data.
func (b *Block) Add(size int64, keyed bool) {
	b.bytes += size
	b.ends = append(b.ends, b.bytes)
	b.keyed = b.keyed || keyed
}

// Join returns the open block of exactly these queues, locked, if it has room for a message of the
// given size. The caller may then add one, which is thereby accepted, and must call Leave.
func Join(to []*Queue, size int64) *Block {
	b := to[0].tail.Load()
	if b == nil {
		return nil
	}
	// b may have been sealed, even recycled, since the load; open and to vouch for it anew.
	b.mu.Lock()
	if b.open && len(b.ends) < b.limit && b.bytes+size <= b.byteLimit && slices.Equal(b.to, to) {
		return b
	}
	b.mu.Unlock()
	return nil
}

// Leave ends a Join.
func (b *Block) Leave() { b.mu.Unlock() }

// Forecast guesses how many messages of the given size a new block for these queues will collect.
// For many queues it guesses high, since room in a block costs less than locking them all again.
func Forecast(to []*Queue, size int64) int {
	n := int64(max(int(to[0].forecast.Load()), min(len(to)/16, MaxBlock)))
	if n*size > MaxBlockBytes {
		n = MaxBlockBytes / size
	}
	return int(n)
}

func (b *Block) openTo(to []*Queue, r amount) {
	b.mu.Lock()
	b.open, b.to = true, append(b.to, to...)
	b.limit = min(cap(b.ends), len(b.ends)+r.count)
	b.byteLimit = min(MaxBlockBytes, b.bytes+r.bytes)
	b.mu.Unlock()
}

// seal ends the block's growth, and reports whether this call did so.
func (b *Block) seal() bool {
	b.mu.Lock()
	wasOpen := b.open
	b.open = false
	b.mu.Unlock()
	return wasOpen
}

func (b *Block) release() {
	if b.refs.Add(-1) == 0 {
		clear(b.to)
		b.to, b.ends, b.bytes, b.keyed, b.delayed, b.Late = b.to[:0], b.ends[:0], 0, false, false, false
		b.Data.Recycle()
	}
}

// Discard recycles a block that no queue has taken.
func (b *Block) Discard() {
	b.refs.Add(1)
	b.release()
}

// Footprint returns about how much memory a block that is not open keeps alive.
func (b *Block) Footprint() int64 { return b.bytes + int64(cap(b.ends)*b.slot) }

// Size returns the bytes of message i.
func (b *Block) Size(i int) int64 { return b.size(i, i+1) }

// size returns the bytes of messages from to to, the last excluded.
func (b *Block) size(from, to int) int64 {
	if from == to {
		return 0
	}
	if from == 0 {
		return b.ends[to-1]
	}
	return b.ends[to-1] - b.ends[from-1]
}

// A Span is some messages that follow each other in a block. It owns one reference to the block. It has
// four words, so that it stays in registers.
type Span struct {
	bounds
	block *Block
	seq   uint64   // of the first message, in its queue
	past  *history // nil until a message has been tried
}

type bounds struct{ from, to int32 }

func between(from, to int) bounds { return bounds{int32(from), int32(to)} }

// From returns the index of the first message.
func (b bounds) From() int { return int(b.from) }

// To returns the index after the last message.
func (b bounds) To() int { return int(b.to) }

func (b bounds) len() int { return int(b.to - b.from) }

type history struct {
	attempts int
	err      error
	due      time.Time // set only as a delayed message leaves the queue
}

// Data returns what the span's indexes refer to.
func (s *Span) Data() BlockData { return s.block.Data }

// Attempts returns how many attempts each of the span's messages has used.
func (s *Span) Attempts() int {
	if s.past == nil {
		return 0
	}
	return s.past.attempts
}

func (s *Span) load() amount { return amount{s.len(), s.block.size(s.From(), s.To())} }

func count(spans []Span) (n int) {
	for i := range spans {
		n += spans[i].len()
	}
	return n
}

// fitting returns how many leading messages fit into r.
func (s *Span) fitting(r amount) int {
	n := min(s.len(), r.count)
	if s.block.size(s.From(), s.From()+n) <= r.bytes {
		return n
	}
	return sort.Search(n, func(i int) bool { return s.block.size(s.From(), s.From()+i+1) > r.bytes })
}

// skip moves the start of the span n messages on.
func (s *Span) skip(n int) {
	s.from += int32(n)
	s.seq += uint64(n)
}

// split takes the first n messages off the span and returns them.
func (s *Span) split(n int) Span {
	s.block.refs.Add(1)
	head := *s
	head.to = head.from + int32(n)
	s.skip(n)
	return head
}

// one returns a view of message i, which owns no reference.
func (s *Span) one(i int) Span {
	return Span{bounds: between(i, i+1), block: s.block, seq: s.seq + uint64(i-s.From()), past: s.past}
}

// each yields a view of each of the span's messages.
func (s Span) each(yield func(Span) bool) {
	for i := s.From(); i < s.To() && yield(s.one(i)); {
		i++
	}
}

// detach returns the span's first message in a form that outlives the span and pins no other.
func (s *Span) detach() Span {
	own := Span{bounds: between(0, 1), block: s.block, seq: s.seq, past: s.past}
	if cap(s.block.ends) > 1 {
		own.block = s.block.Data.Detach(s.From(), s.block.Size(s.From()))
		own.block.delayed = s.block.delayed
	}
	own.block.refs.Add(1)
	return own
}

// An Entry is a message that has left its queue. Its block is never recycled.
type Entry struct {
	Data     BlockData
	Index    int
	Attempts int // used so far
	Size     int64
	Err      error     // of the last failed one
	Due      time.Time // of a delayed message that is handed back early
}

func (s *Span) entry() Entry {
	it := Entry{Data: s.block.Data, Index: s.From(), Size: s.load().bytes}
	if s.past != nil {
		it.Attempts, it.Err, it.Due = s.past.attempts, s.past.err, s.past.due
	}
	return it
}

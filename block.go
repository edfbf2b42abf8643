package mq

import (
	"math/bits"
	"reflect"
	"sync"

	"github.com/mq/mq/internal/backlog"
)

// A block holds the messages of one batch, as they were published. Handlers only ever see copies.
// Its values have the type T or, if that is any, whatever types.
type block[T any] struct {
	backlog.Batch
	msgs []Message[T]
	kind *kind      // of T; nil for any
	home *sync.Pool // nil if it is too large to keep

	serial, lastSerial uint64 // a range of its own, so that publishers share no counter
}

func isBox[T any]() bool {
	_, ok := any((*T)(nil)).(*any)
	return ok
}

// payload is a block, whatever its T.
type payload interface {
	meta(i int) *Meta
	value(i int) reflect.Value
	bind(handler any) callee
}

func payloadOf(p backlog.Payload) payload { return p.(payload) }

// blockPool keeps blocks with room for 1, 4, 16, 64, 256 and 1,024 messages.
type blockPool [6]sync.Pool

var boxBlocks blockPool

// fillsPerRange is how often a block can be filled from one range of serials.
const fillsPerRange = 64

// newBlock returns an empty block with room for at least n messages. Unless T is any, k is its kind.
func newBlock[T any](k *kind, n int) *block[T] {
	pool := &boxBlocks
	if isBox[T]() {
		k = nil
	} else {
		pool = &k.blocks
	}
	var b *block[T]
	var home *sync.Pool
	if n <= backlog.MaxBatch {
		class := (bits.Len(uint(max(n, 1)-1)) + 1) / 2
		home, n = &pool[class], 1<<(2*class)
		b, _ = home.Get().(*block[T])
	}
	if b == nil {
		b = allocateBlock[T](k, n)
		b.home = home
	}
	return b.reserveSerials()
}

// allocateBlock returns a block with room for exactly n messages, which no pool will keep.
func allocateBlock[T any](k *kind, n int) *block[T] {
	b := &block[T]{msgs: make([]Message[T], 0, n), kind: k}
	b.Init(b, n, slotSize[T]())
	return b
}

func slotSize[T any]() int { return int(reflect.TypeFor[Message[T]]().Size()) }

// maxOpenSlots returns the largest size of block that messages of T can fill while it is open.
func maxOpenSlots[T any]() int {
	n := backlog.MaxBatch
	for n > 1 && n*slotSize[T]() > backlog.MaxBatchBytes {
		n /= 4
	}
	return n
}

// parts returns a full block as parts of an offer. A large one is cut up, since a single message in a
// slow call keeps its whole block alive, and so is one with much room to spare.
func (b *block[T]) parts(to []*backlog.Queue) (parts []backlog.Part) {
	slot, n := slotSize[T](), len(b.msgs)
	if n == 1 || b.Footprint() <= 4*backlog.MaxBatchBytes && (slot <= backlog.WideSlot || cap(b.msgs) <= n*5/4) {
		return []backlog.Part{{Batch: &b.Batch, To: to}}
	}
	for from, end := 0, 0; from < n; from = end {
		for bytes := int64(0); end < n && bytes < backlog.MaxBatchBytes; end++ {
			bytes += b.Size(end) + int64(slot)
		}
		part := allocateBlock[T](b.kind, end-from)
		for i := from; i < end; i++ {
			part.add(&b.msgs[i].Meta, &b.msgs[i].Value, b.Size(i))
		}
		parts = append(parts, backlog.Part{Batch: &part.Batch, To: to})
	}
	b.Discard()
	return parts
}

// reserveSerials sees to it that the block has an id for each message that it has room for.
func (b *block[T]) reserveSerials() *block[T] {
	n := cap(b.msgs)
	if b.lastSerial-b.serial < uint64(n) {
		b.lastSerial = serials.Add(uint64(n) * fillsPerRange)
		b.serial = b.lastSerial - uint64(n)*fillsPerRange
	}
	return b
}

// add appends a message of the given size, and gives it an id if it has none.
func (b *block[T]) add(meta *Meta, v *T, size int64) {
	n := len(b.msgs)
	b.msgs = b.msgs[:n+1]
	// Field by field: wide loads of what the publisher has only just stored would stall.
	msg := &b.msgs[n]
	msg.Topic, msg.Key, msg.Attempt, msg.typeName, msg.notes = meta.Topic, meta.Key, 1, meta.typeName, meta.notes
	msg.Value = *v
	if msg.serial = meta.serial; msg.serial == 0 {
		b.serial++
		msg.serial = b.serial
	}
	b.Add(size, meta.Key != "")
}

func (b *block[T]) meta(i int) *Meta      { return &b.msgs[i].Meta }
func (*block[T]) bind(handler any) callee { return bind[T](handler) }
func (b *block[T]) Key(i int) string      { return b.msgs[i].Key }

func (b *block[T]) value(i int) reflect.Value {
	if b.kind == nil {
		return reflect.ValueOf(b.msgs[i].Value)
	}
	return reflect.ValueOf(&b.msgs[i].Value).Elem()
}

func (b *block[T]) Detach(i int, size int64) *backlog.Batch {
	own := newBlock[T](b.kind, 1)
	own.add(&b.msgs[i].Meta, &b.msgs[i].Value, size)
	return &own.Batch
}

func (b *block[T]) Recycle() {
	if b.home != nil {
		clear(b.msgs)
		b.msgs = b.msgs[:0]
		b.home.Put(b)
	}
}

// A parcel is a message in the form in which backlogs keep it, and its size there.
type parcel struct {
	Message[any]
	size int64
}

func newParcel(meta Meta, v any, size int) parcel {
	return parcel{Message[any]{meta, v}, int64(size + meta.size())}
}

func (p *parcel) batch() *backlog.Batch {
	b := newBlock[any](nil, 1)
	b.add(&p.Meta, &p.Value, p.size)
	return &b.Batch
}

package bus

import (
	"math/bits"
	"reflect"
	"sync"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/msgtype"
)

// A block holds messages as they were published, once for all the queues that take them. Handlers only
// ever see copies. Its values have the type T or, if that is any, whatever types.
//
// It grows only under the lock of its Block, and is read only once that is sealed.
type block[T any] struct {
	backlog.Block
	msgs []message.Message[T]
	info *msgtype.Info // of T; nil for any
	pool *sync.Pool    // nil if it is too large to keep

	serial, lastSerial uint64 // a range of its own, so that publishers share no counter
}

func isAny[T any]() bool {
	_, ok := any((*T)(nil)).(*any)
	return ok
}

// blockData is a block, whatever its T.
type blockData interface {
	meta(i int) *message.Meta
	value(i int) reflect.Value
	// runDirect is that of an Invoker, for a function that may take the block's type.
	runDirect(handler any, ctx *handlerContext, c *backlog.Claim) (bool, error)
}

func dataOf(d backlog.BlockData) blockData { return d.(blockData) }

// typedBlock returns d if it holds values of type T, unboxed.
func typedBlock[T any](d backlog.BlockData) (*block[T], bool) {
	b, ok := d.(*block[T])
	return b, ok && b.info != nil
}

var anyInfo = msgtype.Of(reflect.TypeFor[any]())

// newBlock returns an empty block with room for at least n messages. Unless T is any, info is about it.
// Pooled blocks have room for 1, 4, 16, 64, 256 or 1,024.
func newBlock[T any](info *msgtype.Info, n int) *block[T] {
	pools := &anyInfo.Blocks
	if isAny[T]() {
		info = nil
	} else {
		pools = &info.Blocks
	}
	var b *block[T]
	var pool *sync.Pool
	if n <= backlog.MaxBlock {
		class := (bits.Len(uint(max(n, 1)-1)) + 1) / 2
		pool, n = &pools[class], 1<<(2*class)
		b, _ = pool.Get().(*block[T])
	}
	if b == nil {
		b = allocateBlock[T](info, n)
		b.pool = pool
	}
	return b.reserveSerials()
}

// allocateBlock returns a block with room for exactly n messages, which no pool will keep.
func allocateBlock[T any](info *msgtype.Info, n int) *block[T] {
	b := &block[T]{msgs: make([]message.Message[T], 0, n), info: info}
	b.Init(b, n, slotSize[T]())
	return b
}

func slotSize[T any]() int { return int(reflect.TypeFor[message.Message[T]]().Size()) }

// maxOpenSlots returns the largest size of block that messages of T can fill while it is open.
func maxOpenSlots[T any]() int {
	n := backlog.MaxBlock
	for n > 1 && n*slotSize[T]() > backlog.MaxBlockBytes {
		n /= 4
	}
	return n
}

// parts returns a full block as parts of an admission. A large one is cut up, since a single message in a
// slow call keeps its whole block alive, and so is one with much unused room.
func (b *block[T]) parts(to []*backlog.Queue) (parts []backlog.Part) {
	slot, n := slotSize[T](), len(b.msgs)
	if n == 1 || b.Footprint() <= 4*backlog.MaxBlockBytes && (slot <= backlog.WideSlot || cap(b.msgs) <= n*5/4) {
		return []backlog.Part{{Block: &b.Block, To: to}}
	}
	for from, end := 0, 0; from < n; from = end {
		for bytes := int64(0); end < n && bytes < backlog.MaxBlockBytes; end++ {
			bytes += b.Size(end) + int64(slot)
		}
		part := allocateBlock[T](b.info, end-from)
		for i := from; i < end; i++ {
			part.add(&b.msgs[i].Meta, &b.msgs[i].Value, b.Size(i))
		}
		parts = append(parts, backlog.Part{Block: &part.Block, To: to})
	}
	b.Discard()
	return parts
}

// fillsPerRange is how often a block can be filled from one range of serials.
const fillsPerRange = 64

// reserveSerials sees to it that the block has an id for each message that it has room for.
func (b *block[T]) reserveSerials() *block[T] {
	if n := uint64(cap(b.msgs)); b.lastSerial-b.serial < n {
		b.lastSerial = message.ReserveSerials(n * fillsPerRange)
		b.serial = b.lastSerial - n*fillsPerRange
	}
	return b
}

// add appends a message of the given size, and gives it an id if it has none.
func (b *block[T]) add(meta *message.Meta, v *T, size int64) {
	n := len(b.msgs)
	b.msgs = b.msgs[:n+1]
	msg := &b.msgs[n]
	msg.Topic, msg.Key, msg.Attempt, msg.Value = meta.Topic, meta.Key, 1, *v
	if msg.CopyFrom(&meta.Attributes); msg.Serial == 0 {
		b.serial++
		msg.Serial = b.serial
	}
	b.Add(size, meta.Key != "")
}

func (b *block[T]) meta(i int) *message.Meta { return &b.msgs[i].Meta }

func (b *block[T]) value(i int) reflect.Value {
	if b.info == nil {
		return reflect.ValueOf(b.msgs[i].Value)
	}
	return reflect.ValueOf(&b.msgs[i].Value).Elem()
}

// Key implements backlog.BlockData.
func (b *block[T]) Key(i int) string { return b.msgs[i].Key }

// Detach implements backlog.BlockData.
func (b *block[T]) Detach(i int, size int64) *backlog.Block {
	own := newBlock[T](b.info, 1)
	own.add(&b.msgs[i].Meta, &b.msgs[i].Value, size)
	return &own.Block
}

// Recycle implements backlog.BlockData.
func (b *block[T]) Recycle() {
	if b.pool != nil {
		clear(b.msgs)
		b.msgs = b.msgs[:0]
		b.pool.Put(b)
	}
}

// sized is a message in the form in which queues keep it, and its size there.
type sized struct {
	message.Message[any]
	size int64
}

func newSized(meta message.Meta, v any, valueSize int) sized {
	return sized{message.Message[any]{Meta: meta, Value: v}, int64(valueSize + meta.Size())}
}

// block returns a block that holds only this message.
func (s *sized) block() *backlog.Block {
	b := newBlock[any](nil, 1)
	b.add(&s.Meta, &s.Value, s.size)
	return &b.Block
}

// An attempt is one message of a block, and which attempt at it this is.
type attempt struct {
	data   blockData
	index  int
	number int
}

// lastAttempt returns the message of an entry, with the attempts that it has had.
func lastAttempt(e backlog.Entry) attempt { return attempt{dataOf(e.Data), e.Index, e.Attempts} }

// nextAttempt returns the attempt that a claim makes at a message of a span.
func nextAttempt(span *backlog.Span, index int) attempt {
	return attempt{dataOf(span.Data()), index, span.Attempts() + 1}
}

func attemptAt(c *backlog.Claim, ref backlog.Ref) attempt {
	return nextAttempt(&c.Spans()[ref.Span], int(ref.Index))
}

// meta returns the message's description, which is only to be read.
func (a attempt) meta() *message.Meta {
	meta := a.data.meta(a.index)
	if meta.Attempt != a.number {
		meta = new(*meta)
		meta.Attempt = a.number
	}
	return meta
}

// stored returns the value as it was prepared.
func (a attempt) stored() any {
	v := a.data.value(a.index).Interface()
	if u, ok := v.(unfiltered); ok {
		return u.value
	}
	return v
}

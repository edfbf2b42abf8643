package backlog

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/mq/mq/internal/elastic"
	"github.com/mq/mq/internal/stackmark"
)

// Overflow says what a full queue does with one more message.
type Overflow uint8

// The overflow policies.
const (
	Block Overflow = iota
	DropOldest
	DropNewest
	Evict
)

// Config fixes a queue's behaviour.
type Config struct {
	Messages     int
	Bytes        int64
	Overflow     Overflow
	Strict       bool // all messages share one lane
	FailKey      bool // a dead letter takes the later messages of its key with it
	KeepNoLetter bool
}

// Owner is the code that a queue works for.
type Owner interface {
	// Stored and Removed track the dead letters that the queue keeps. The queue is locked, so
	// they must not call it, block, or run users' code.
	Stored(*Letter)
	Removed(*Letter)
	// Releasing reports, on the same terms, whether stored letters are about to be released.
	Releasing() bool
	// Notify reports what has happened. No lock is held, and the hub does not count as idle.
	Notify(Notice)
}

// A Notice tells an owner of something that it did not do itself.
type Notice struct {
	Kind   NoticeKind
	Item   Item    // of Dropped
	Letter *Letter // of Buried

	done func() // of a consumer, which is told instead of the owner
}

// NoticeKind says what a Notice is about.
type NoticeKind uint8

// The kinds of notice.
const (
	Dropped   NoticeKind = iota
	Buried               // a message became a dead letter
	Evicted              // the queue overflowed and was dropped
	QueueDone            // the queue is empty and takes no more
)

type queueState uint8

const (
	accepting queueState = iota
	retired              // takes nothing new, delivers what it has
	dropped              // delivers nothing either
	finished
)

// A Queue is one bounded backlog, served by any number of consumers.
type Queue struct {
	Owner Owner

	id  uint64
	hub *Hub
	cfg *Config

	older, newer *Queue // under hub.mu
	nextInLine   *Queue // under the crew's lock

	tail     atomic.Pointer[Batch] // the last span's batch, while that may still grow
	forecast atomic.Int32
	evicted  atomic.Bool

	mu        sync.Mutex
	state     queueState
	busy      bool // counted in hub.busy
	seeking   bool // a worker is on its way to look for a claim
	permit    bool // a shuffler allows one claim
	lastRoute uint32
	lastLen   int32
	nextSeq   uint64
	used      room // by every unsettled message and stored letter
	fresh     room // by the FIFO
	dead      room // by stored letters
	fifo      deque
	aside     *aside // nil until a message has had to wait

	consumers []*Consumer
	turn      int // the consumer to try first
	slots     int // calls that unpaused consumers could start now
	pushers   int // unpaused consumers with handlers
	pullers   int // unpaused consumers without
	workers   int
	claims    *Claim // all that are unsettled
	run       *Claim // the one claim whose keys have no lanes

	line    *line // nil unless a publisher waits
	notices []Notice
	counts  Counts
}

// aside is the part of a queue that holds messages outside its FIFO.
type aside struct {
	lanes  elastic.Map[string, *lane]
	stride int    // the most keys to check for one run
	takes  uint64 // numbers the claims, so that a lane knows the one being built
	ready  pile
	timers pile
	elders pile // every held message, under DropOldest

	timer       *time.Timer
	armedFor    time.Time
	gatherUntil time.Time // when a short batch stops waiting for more
	gathered    bool      // that time has come
	withdrawn   uint64    // messages before this seq are not tried again
	demand      *demand
}

func (q *Queue) setAside() *aside {
	if q.aside == nil {
		q.aside = &aside{timers: pile{order: byDue}, elders: pile{order: byAge}}
	}
	return q.aside
}

// Compare orders queues as Join and Offer need them.
func Compare(a, b *Queue) int { return int(int64(a.id - b.id)) }

func (q *Queue) unsettled() int { return q.used.count - q.dead.count }
func (q *Queue) hasReady() bool { return q.aside != nil && q.aside.ready.Len() > 0 }

// hasWork reports whether a consumer might find a message to start.
func (q *Queue) hasWork() bool {
	return q.fifo.n > 0 || q.hasReady() || q.run != nil && q.run.spans[0].len() > 1
}

// push appends a span to the FIFO, which must have no open tail.
func (q *Queue) push(s Span) {
	s.seq = q.nextSeq
	q.nextSeq += uint64(s.len())
	q.fresh = q.fresh.plus(s.load())
	q.fifo.pushBack(s)
}

// cut takes the first n messages off the FIFO.
func (q *Queue) cut(n int) Span {
	var s Span
	if head := q.fifo.at(0); n < head.len() {
		s = head.split(n)
	} else {
		s = q.fifo.popFront()
	}
	q.fresh = q.fresh.minus(s.load())
	return s
}

// closeTail seals the open batch, and accounts for the messages that joined it.
func (q *Queue) closeTail() {
	b := q.tail.Load()
	if b == nil {
		return
	}
	q.tail.Store(nil)
	first := b.seal()
	s := q.fifo.at(q.fifo.n - 1)
	joined := room{len(b.ends) - s.To, b.size(s.To, len(b.ends))}
	s.To, q.lastLen = len(b.ends), int32(len(b.ends))
	q.nextSeq += uint64(joined.count)
	q.fresh, q.used = q.fresh.plus(joined), q.used.plus(joined)
	q.counts.Accepted += uint64(joined.count)
	if first {
		q.counts.Published += uint64(joined.count)
	}
}

// sync brings the queue's books up to date with what happens outside its lock.
func (q *Queue) sync() {
	q.closeTail()
	q.trim()
}

func (q *Queue) notify(n Notice) {
	if q.notices == nil {
		q.notices = make([]Notice, 0, 2)
	}
	q.notices = append(q.notices, n)
}

// unlock ends every change to a queue: it starts what the change made possible, and tells the owner.
func (q *Queue) unlock() {
	if notices := q.release(); notices != nil {
		q.report(notices)
	}
}

// release is unlock for a caller that holds other locks. It must report any notices after them.
func (q *Queue) release() []Notice {
	if q.line != nil && q.run != nil && q.run.open > 1 && !q.admitsFirst() {
		q.trim() // a run frees its room only as it ends
	}
	q.dispatch()
	if q.aside != nil {
		q.armTimer()
		if q.aside.demand != nil {
			q.answerDemand()
		}
	}
	if q.line != nil {
		q.callNext()
	}
	if q.state != accepting {
		q.finishIfEmpty()
	}
	notices := q.notices
	if notices != nil {
		q.notices = nil
		q.hub.busy.Add(1)
	}
	if busy := q.isBusy(); busy != q.busy {
		q.busy = busy
		if busy {
			q.hub.busy.Add(1)
		} else {
			q.hub.rest()
		}
	}
	q.mu.Unlock()
	return notices
}

// isBusy reports whether Wait, or a shutdown that has begun, has to wait for this queue even though
// no worker does, whose goroutine would count instead.
func (q *Queue) isBusy() bool {
	switch {
	case q.workers > 0 || q.unsettled() == 0 || q.stepped():
		return false
	case q.hub.phase.Load() == running:
		return q.claims != nil || q.pushers+q.pullers > 0
	default:
		return q.pushers > 0 && q.aside != nil && !q.aside.armedFor.IsZero()
	}
}

// report hands notices to the owner, as a handler of this queue would.
func (q *Queue) report(notices []Notice) {
	defer func() {
		if len(notices) > 0 { // the owner ran code that called Goexit
			go q.report(notices)
			return
		}
		q.hub.rest()
	}()
	stackmark.Run(q.hub.mark, func() {
		for len(notices) > 0 {
			n := notices[0]
			notices = notices[1:]
			if n.done != nil {
				n.done()
			} else {
				q.Owner.Notify(n)
			}
		}
	})
}

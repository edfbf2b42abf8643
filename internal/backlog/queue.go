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
	Wait Overflow = iota
	DropOldest
	DropNewest
	Evict
)

// Config fixes a queue's behaviour.
type Config struct {
	Messages       int
	Bytes          int64
	Overflow       Overflow
	Strict         bool // all messages share one lane
	FailKey        bool // a dead letter takes the later messages of its key with it
	DiscardLetters bool
	LetterLimit    int // if positive, so many letters are kept, the newest, and outside the capacity
	Limit          int // if positive, the queue retires once it has taken so many new messages
}

// Owner is the code that a queue works for.
type Owner interface {
	// Stored and Removed track the dead letters that the queue keeps. The queue is locked, so
	// they must not call it, block, or run users' code.
	Stored(*DeadLetter)
	Removed(*DeadLetter)
	// Releasing reports, on the same terms, whether stored letters are about to be released.
	Releasing() bool
	// Notify reports what has happened. No lock is held, and the scheduler does not count as idle.
	Notify(Notice)
}

// A Notice tells an owner of something that it did not do itself.
type Notice struct {
	Kind   NoticeKind
	Entry  Entry       // of Dropped
	Letter *DeadLetter // of DeadLettered
	Count  int         // messages of Emptied, and percent of Filling

	// These are the engine's own, and do not reach the owner.
	done func() // of a consumer
	lane *lane  // to go on, now that its dead letter has been reported
}

// NoticeKind says what a Notice is about.
type NoticeKind uint8

// The kinds of notice.
const (
	Dropped      NoticeKind = iota
	DeadLettered            // a message became a dead letter
	Evicted                 // the queue overflowed and was dropped
	Emptied                 // messages were dropped because the queue was
	Filling                 // stored letters have come to fill a share of the capacity
	LimitReached            // the queue has reached its limit, and is retired
	QueueDone               // the queue is empty and takes no more
)

type queueState uint8

const (
	accepting queueState = iota
	retired              // takes nothing new, delivers what it has
	dropped              // delivers nothing either
	finished
)

// A Queue is one bounded backlog, served by any number of consumers. Each of its messages is in exactly one
// place: the FIFO, a claim, a heap of parked, or its stored letters.
//
// Everything from mu down is under mu. Every change ends in unlock, which starts what has become possible and
// reports to the owner after letting go. An idle queue has no goroutine, no timer and no buffer, since a
// program may have a million of them.
type Queue struct {
	Owner Owner

	id        uint64
	scheduler *Scheduler
	cfg       *Config

	older, newer *Queue // under scheduler.mu
	nextToRun    *Queue // under the pool's lock

	tail     atomic.Pointer[Block] // the last span's block, while that may still grow
	forecast atomic.Int32          // how many messages its next block should have room for
	evicted  atomic.Bool

	mu        sync.Mutex
	state     queueState
	busy      bool    // counted in scheduler.busy
	seeking   bool    // a worker is on its way to look for a claim
	permit    bool    // a shuffler allows one claim
	pool      uint8   // where it asks for workers: the pool of its last publisher
	lastRoute uint32  // a hash of the queues that its last block went to
	lastLen   int32   // the messages in that block
	nextSeq   uint64  // orders its messages by age
	budget    budget  // of undelayed messages
	fresh     amount  // the load of the FIFO
	fifo      deque   // the messages that nobody has looked at yet
	parked    *parked // nil until a message has had to wait

	consumers []*Consumer
	free      ring   // unpaused consumers whose handlers could start a call now
	receivers ring   // unpaused consumers that wait in Take
	pinned    int32  // about how many bytes the leases keep alive
	pushers   int32  // unpaused consumers with handlers
	pullers   int32  // unpaused consumers without
	workers   int32  // goroutines that serve it, or are on their way
	claims    *Claim // all that are unsettled
	run       *Claim // the one claim whose keys have no lanes

	leaseTimer *timer   // for the first end of a lease; nil until there has been one
	notices    []Notice // to be reported at the next unlock
	counts     Counts
}

// parked is the part of a queue that holds messages outside its FIFO, under the same lock. Most queues never
// need it.
type parked struct {
	lanes  elastic.Map[string, *lane]
	stride int            // the most keys to check for one run
	takes  uint64         // numbers the batches, so that a lane knows the one being built
	ready  messageHeap    // messages that could start, other than retries, oldest first
	due    messageHeap    // retries that could start, by their round and then oldest first
	timers messageHeap    // retries and delayed messages that are not due yet
	late   messageHeap    // delayed messages that came during a shutdown, to be handed back
	byAge  [2]messageHeap // under DropOldest, every held message of each budget

	round   uint64 // of the retry that was taken last
	newTurn bool   // a retry was taken last, so a new message goes next

	delays   budget
	letters  letterState
	admitted int // new messages, under Config.Limit

	timer       timer     // for all that is due here
	gatherUntil time.Time // when a short batch stops waiting for more
	gathered    bool      // that time has come
	withdrawn   uint64    // messages before this seq are not tried again
	prefetch    *prefetch // nil unless a feeder waits

	maxAbsence time.Duration // if positive, how long the pullers may stay away; see Abandon
	abandonAt  time.Time     // zero while one is there
}

func (q *Queue) ensureParked() *parked {
	if q.parked == nil {
		q.parked = &parked{due: messageHeap{order: byRound}, timers: messageHeap{order: byDue}, byAge: [2]messageHeap{{order: byAge}, {order: byAge}}}
		q.parked.timer.fire = q.wake
	}
	return q.parked
}

func (a *parked) byAgeOf(delayed bool) *messageHeap {
	if delayed {
		return &a.byAge[1]
	}
	return &a.byAge[0]
}

// Compare orders queues as Join and Admit need them.
func Compare(a, b *Queue) int { return int(int64(a.id - b.id)) }

// hasReady reports whether a held message could start.
func (q *Queue) hasReady() bool {
	return q.parked != nil && q.parked.ready.Len()+q.parked.due.Len() > 0
}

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

// closeTail seals the open block, and accounts for the messages that joined it.
func (q *Queue) closeTail() {
	b := q.tail.Load()
	if b == nil {
		return
	}
	q.tail.Store(nil)
	first := b.seal()
	s := q.fifo.at(q.fifo.n - 1)
	joined := amount{len(b.ends) - s.To(), b.size(s.To(), len(b.ends))}
	s.to, q.lastLen = int32(len(b.ends)), int32(len(b.ends))
	q.nextSeq += uint64(joined.count)
	q.fresh, q.budget.used = q.fresh.plus(joined), q.budget.used.plus(joined)
	q.counts.Accepted += uint64(joined.count)
	if first {
		q.counts.Published += uint64(joined.count)
	}
}

// sync brings the queue's counts up to date with what happens outside its lock.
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
	if q.run != nil && q.run.open > 1 && q.isAwaited() {
		q.trim() // a run frees its room only as it ends
	}
	q.dispatch()
	if q.parked != nil {
		q.watchPullers()
		q.armTimer()
		if q.parked.prefetch != nil {
			q.answerPrefetch()
		}
	}
	if q.leaseTimer != nil && q.claims == nil && !q.hasWork() {
		q.leaseTimer.set(time.Time{})
	}
	for l := range q.lines {
		l.review()
	}
	if q.state != accepting {
		q.finishIfEmpty()
	}
	notices := q.notices
	if notices != nil {
		q.notices = nil
		q.scheduler.busy.Add(1)
	}
	if busy := q.isBusy(); busy != q.busy {
		q.busy = busy
		if busy {
			q.scheduler.busy.Add(1)
		} else {
			q.scheduler.doneBusy()
		}
	}
	q.mu.Unlock()
	return notices
}

// isBusy reports whether Wait, or a shutdown that has begun, has to wait for this queue even though
// no worker does, whose goroutine would count instead.
func (q *Queue) isBusy() bool {
	switch {
	case q.workers > 0 || q.unsettled() == 0 || q.shuffled() || q.parked != nil && q.parked.maxAbsence > 0:
		return false
	case q.scheduler.phase.Load() == running:
		return q.claims != nil || q.pushers+q.pullers > 0
	default:
		return q.pushers > 0 && q.parked != nil && !q.parked.timer.at.IsZero()
	}
}

// report hands notices to the owner, as a handler of this queue would.
func (q *Queue) report(notices []Notice) {
	defer func() {
		if len(notices) > 0 { // the owner ran code that called Goexit
			go q.report(notices)
			return
		}
		q.scheduler.doneBusy()
	}()
	stackmark.Run(q.scheduler.mark, func() {
		for len(notices) > 0 {
			n := notices[0]
			notices = notices[1:]
			switch {
			case n.done != nil:
				n.done()
			case n.lane != nil:
				q.reopen(n.lane)
			default:
				q.Owner.Notify(n)
			}
		}
	})
}

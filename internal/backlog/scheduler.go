package backlog

import (
	"context"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mq/mq/internal/stackmark"
)

// The phases of a scheduler.
const (
	running  = iota
	draining // only handlers may publish
	closed
)

// A Scheduler is the queues of one bus, the workers that serve them, and the phase of its shutdown. It knows
// when all are idle by one counter, so that Wait need not visit them. The zero value is ready to use.
type Scheduler struct {
	phase    atomic.Int32
	halted   atomic.Bool               // the shutdown lets no further claim be taken
	deadline atomic.Pointer[time.Time] // of the shutdown
	shuffler atomic.Pointer[shuffler]
	pools    []workerPool // made with the first queue
	_        [64]byte     // every publish reads the above, and many write the below

	busy    atomic.Int64 // workers, reports in progress, and queues that wait for a timer or a Take
	awaited atomic.Bool  // idle is set
	tickets atomic.Uint64
	feeders atomic.Int32 // calls of RunAsHandler

	waits     graph // how many handlers are waiting for room there
	overfills graph // the last ticket as of which one has used its extra room there

	mu       sync.Mutex // guards the rest, and the links between queues
	mark     uint64     // on the stack during a report
	lastID   uint64
	newest   *Queue
	past     Counts // of the queues that were forgotten
	idle     chan struct{}
	stopping chan struct{} // closed once a shutdown begins; made with the first queue
}

// marks is shared by all schedulers, since one's handler may call another.
var marks atomic.Uint64

// Add starts q, a zero Queue but for its Owner. It reports false once the scheduler has closed.
func (h *Scheduler) Add(q *Queue, cfg *Config) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.phase.Load() == closed {
		return false
	}
	h.lastID++
	if h.mark == 0 {
		h.mark, h.stopping = marks.Add(1), make(chan struct{})
		h.pools = slices.Repeat([]workerPool{{scheduler: h}}, min(runtime.GOMAXPROCS(0), math.MaxUint8))
	}
	q.id, q.scheduler, q.cfg = h.lastID, h, cfg
	if q.older = h.newest; q.older != nil {
		q.older.newer = q
	}
	h.newest = q
	return true
}

// NextID returns the ID that the next Add will give.
func (h *Scheduler) NextID() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lastID + 1
}

// ID numbers the queues of a scheduler from 1.
func (q *Queue) ID() uint64 { return q.id }

// Forget removes a queue, after its QueueDone notice.
func (h *Scheduler) Forget(q *Queue) {
	h.overfills.remove(q)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.past.add(q.counts) // final by now
	if q.newer != nil {
		q.newer.older = q.older
	} else {
		h.newest = q.older
	}
	if q.older != nil {
		q.older.newer = q.newer
	}
	q.older, q.newer = nil, nil
}

// Queues returns the scheduler's queues, oldest first, and the counts of those that it has forgotten.
func (h *Scheduler) Queues() (queues []*Queue, past Counts) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for q := h.newest; q != nil; q = q.older {
		queues = append(queues, q)
	}
	slices.Reverse(queues)
	return queues, h.past
}

// Running reports whether no shutdown has begun.
func (h *Scheduler) Running() bool { return h.phase.Load() == running }

// Closed reports whether a shutdown has stopped waiting, and so has ended the queues or is about to.
func (h *Scheduler) Closed() bool { return h.phase.Load() == closed }

// Refuses reports whether a shutdown keeps the caller from publishing.
func (h *Scheduler) Refuses(ctx context.Context) bool {
	phase := h.phase.Load()
	return phase == closed || phase == draining && h.Caller(ctx) == nil
}

// CallerKey is the context key under which a handler's context gives its *Queue, for as long
// as its call lasts.
type CallerKey struct{ Scheduler *Scheduler }

// Caller returns the queue whose handler is making this call, or nil. Unless ctx tells, it has to
// walk the stack.
func (h *Scheduler) Caller(ctx context.Context) *Queue {
	if q, ok := ctx.Value(CallerKey{h}).(*Queue); ok {
		return q
	}
	if h.busy.Load() == 0 && h.feeders.Load() == 0 { // no goroutine has a mark
		return nil
	}
	var caller *Queue
	for _, mark := range stackmark.Find() {
		for i := range h.pools {
			if q := h.pools[i].queueOf(mark); q != nil {
				return q
			}
		}
		h.mu.Lock()
		if mark == h.mark {
			caller = &someQueue
		}
		h.mu.Unlock()
	}
	return caller
}

// someQueue stands for the caller in a report outside any worker.
var someQueue Queue

// doneBusy ends one count of busy.
func (h *Scheduler) doneBusy() {
	if h.busy.Add(-1) == 0 && h.awaited.Load() {
		h.wakeWaiting()
	}
}

func (h *Scheduler) isIdle() bool { return h.busy.Load() == 0 || h.phase.Load() == closed }

func (h *Scheduler) wakeWaiting() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.idle != nil {
		close(h.idle)
		h.idle = nil
		h.awaited.Store(false)
	}
}

// Wait returns once no queue is busy, or the scheduler has closed, or ctx ends.
func (h *Scheduler) Wait(ctx context.Context) error {
	if s := h.shuffler.Load(); s != nil {
		return s.run(ctx, h)
	}
	return h.awaitIdle(ctx)
}

func (h *Scheduler) awaitIdle(ctx context.Context) error {
	for !h.isIdle() {
		idle := h.nextIdle()
		if h.isIdle() {
			break
		}
		select {
		case <-idle:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Drain begins a shutdown. From then on only handlers may publish, and Wait does not wait for what
// no handler will have started by the deadline, which is zero if there is none.
func (h *Scheduler) Drain(deadline time.Time) {
	h.mu.Lock()
	if known := h.deadline.Load(); !deadline.IsZero() && (known == nil || deadline.Before(*known)) {
		h.deadline.Store(&deadline)
	}
	if h.phase.CompareAndSwap(running, draining) && h.stopping != nil {
		close(h.stopping)
	}
	h.mu.Unlock()

	queues, _ := h.Queues()
	for _, q := range queues {
		q.mu.Lock()
		q.closeTail()
		q.wakeAll()
		q.unlock()
	}
}

// Halt lets no further call start, and waits for those that began after the scheduler was last idle, as
// on a late Resume. They would otherwise be handed back while they run.
func (h *Scheduler) Halt(ctx context.Context) error {
	h.halted.Store(true)
	return h.awaitIdle(ctx)
}

func (h *Scheduler) closesBefore(t time.Time) bool {
	deadline := h.deadline.Load()
	return deadline != nil && t.After(*deadline)
}

// Leftovers is what one queue had not settled, in key order.
type Leftovers struct {
	Queue *Queue
	spans []Span
}

// Len returns how many messages there are.
func (l Leftovers) Len() int { return count(l.spans) }

// Entries yields the messages.
func (l Leftovers) Entries(yield func(Entry) bool) {
	for _, s := range l.spans {
		for one := range s.each {
			if !yield(one.entry()) {
				return
			}
		}
	}
}

// Abort ends the shutdown that Drain began: no further call starts. It returns every queue.
func (h *Scheduler) Abort() []Leftovers {
	h.phase.Store(closed)
	defer h.wakeWaiting()
	queues, _ := h.Queues()
	all := make([]Leftovers, len(queues))
	for i, q := range queues {
		all[i] = Leftovers{q, q.abort()}
	}
	return all
}

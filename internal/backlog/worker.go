package backlog

import (
	"math"
	"runtime"

	"github.com/mq/mq/internal/stackmark"
)

// A worker is a goroutine that serves one queue after another, until none wants it. In each it
// takes claims for whichever consumer's turn it is.
type worker struct {
	Claim
	serving bool // it is counted among the workers of Claim.q
	handled bool // the claim awaits settling, not its handler
	// settledFor still counts the last claim, until the notices from it have been reported.
	settledFor *Consumer
	seeker     bool // it is the worker that Queue.seeking stands for

	pool         *workerPool
	mark         uint64  // on its stack
	older, newer *worker // in the pool
	start, loop  func()  // bound once, so that starting allocates nothing
}

func (w *worker) main() {
	returned := false
	defer func() {
		if !returned { // After Goexit, a new goroutine goes on where this one stopped.
			go w.start()
		}
	}()
	if w.serving || w.arrive() {
		growStack(0)
		stackmark.Run(w.mark, w.loop)
	}
	returned = true

	h := w.pool.scheduler
	w.pool = nil
	idleWorkers.Put(w)
	h.doneBusy()
}

// growStack makes the runtime enlarge a new goroutine's stack while there is one frame to move. It
// would cost several times as much from within the first handler.
//
//go:noinline
func growStack(i int) byte {
	if i == 0 {
		return 0
	}
	var frame [4 << 10]byte
	return frame[i]
}

func (w *worker) work() {
	for w.serving || w.arrive() {
		w.serve()
	}
}

func (w *worker) arrive() bool {
	w.serving = w.pool.assign(w)
	w.seeker = w.serving
	return w.serving
}

// serve handles claims until the queue has none for it.
func (w *worker) serve() {
	for q := w.q; w.serving; q.unlock() {
		if w.consumer != nil && !w.handled {
			w.handled = true
			w.consumer.Handler.Handle(&w.Claim)
		}
		q.mu.Lock()
		if w.handled {
			w.handled, w.settledFor = false, w.consumer
			if q.settle(&w.Claim); q.notices != nil {
				continue
			}
		}
		stepsBack := false
		if w.settledFor != nil {
			w.settledFor.addClaims(-1)
			w.settledFor = nil
			stepsBack = w.pool.late.Load() && q.shouldStepBack()
		}
		w.serving = !stepsBack && w.seek()
		if !w.serving {
			q.workers--
		}
		w.stopSeeking()
	}
}

// shouldStepBack reports whether a queue that has had a turn should go to the end of the run queue. That
// is when all it has left is an open block, which meanwhile goes on filling for all its queues.
func (q *Queue) shouldStepBack() bool {
	return q.fifo.n == 1 && q.tail.Load() != nil && q.notices == nil && !q.hasReady()
}

// seek looks for a claim. It may unlock the queue meanwhile.
func (w *worker) seek() bool {
	q := w.q
	for {
		if q.notices != nil {
			w.startSeeking() // or a second worker would start, and overtake the notices
			q.unlock()
			q.mu.Lock()
			continue
		}
		if !q.hasWork() {
			return false
		}
		c := q.nextConsumer()
		if c == nil {
			return false
		}
		if q.run != nil && !q.hasReady() {
			if q.run.advancing() {
				if !w.startSeeking() {
					return false
				}
				w.yield()
				continue
			}
			q.ensureParked().stride = 1
		}
		if q.take(&w.Claim, c, q.mostFor(c)) {
			return true
		}
		w.consumer = nil
	}
}

// startSeeking makes w the queue's seeker, and reports false if another worker is.
func (w *worker) startSeeking() bool {
	if !w.q.seeking {
		w.q.seeking, w.seeker = true, true
	}
	return w.seeker
}

func (w *worker) stopSeeking() {
	if w.seeker {
		w.q.seeking, w.seeker = false, false
	}
}

func (w *worker) yield() {
	w.q.unlock()
	runtime.Gosched()
	w.q.mu.Lock()
}

// advancing watches a run for a moment. Calls that end that quickly cost less than it would to
// share them out, so a second worker only stands by until one of them takes longer.
func (c *Claim) advancing() bool {
	const looks = 256
	at := c.cursor.Load()
	for range looks {
		if now := c.cursor.Load(); now != at || now == int64(c.first.To()) {
			return true
		}
	}
	return false
}

// mostFor returns how much c may claim at once.
func (q *Queue) mostFor(c *Consumer) amount {
	switch {
	case c.Batching != nil:
		return amount{c.Batching.Count, c.Batching.Bytes}
	case q.isAwaited():
		return amount{1, unlimited} // a longer run would be trimmed at once
	default:
		return amount{math.MaxInt32, unlimited}
	}
}

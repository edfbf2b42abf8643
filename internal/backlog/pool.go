package backlog

import (
	"sync"
	"sync/atomic"

	"github.com/mq/mq/internal/process"
)

// A workerPool is some of a scheduler's goroutines, and the run queue of the queues that want one, all under
// mu. There is one for each processor, so that publishers on different ones share no lock.
//
// While the run queue is not empty, a worker is always starting. One that takes a queue and leaves others
// behind starts the next. So quick handlers share a goroutine, while one that blocks holds nobody up.
type workerPool struct {
	scheduler *Scheduler

	mu          sync.Mutex
	first, last *Queue             // linked by nextToRun
	starting    int                // workers that are on their way to the run queue
	working     *worker            // all that are alive
	byMark      map[uint64]*worker // the same; nil until it is needed, and again once there are none

	late       atomic.Bool  // a worker is starting, and has not reached the run queue yet
	bytesAhead atomic.Int64 // bytes admitted meanwhile
	_          [64]byte     // keeps the next pool off its cache line
}

// Publishers run only so far ahead of a consumer that is short of a processor. Within that distance,
// messages are still in the processor's cache when they are handled.
const (
	maxBytesAhead = 2 * MaxBlockBytes
	// What a message and a block take of the cache, roughly, beside the size of their values.
	messageFootprint, blockFootprint = 128, 256
)

// maxYielding lets a worker and the one that it has started both stay, so that the next message needs no new goroutine.
const maxYielding = 2

// request has a worker come to q, which is locked.
func (c *workerPool) request(q *Queue) {
	c.mu.Lock()
	if c.last == nil {
		c.first = q
	} else {
		c.last.nextToRun = q
	}
	c.last = q
	if c.starting == 0 {
		c.startWorker()
	}
	c.mu.Unlock()
}

var idleWorkers sync.Pool

func (c *workerPool) startWorker() {
	w, _ := idleWorkers.Get().(*worker)
	if w == nil {
		w = &worker{mark: marks.Add(1)}
		w.start, w.loop = w.main, w.work
	}
	w.pool, w.older = c, c.working
	if w.older != nil {
		w.older.newer = w
	}
	c.working = w
	if c.byMark != nil {
		c.byMark[w.mark] = w
	}
	c.addStarting(1)
	c.scheduler.busy.Add(1)
	go w.start()
}

func (c *workerPool) addStarting(n int) {
	if c.starting += n; c.starting <= 1 {
		c.late.Store(c.starting > 0)
	}
}

// assign gives w the next of the run queue, or takes it out of the pool and reports false. A worker
// that has just been busy first lets others run once, since more is often about to come.
func (c *workerPool) assign(w *worker) bool {
	c.mu.Lock()
	if w.q != nil && c.first == nil && c.starting < maxYielding && process.MayYield(1) {
		w.q = nil
		c.addStarting(1)
		c.mu.Unlock()
		process.Yield()
		c.mu.Lock()
	}
	if w.q == nil {
		c.addStarting(-1)
	}
	q := c.nextQueue()
	w.q = q
	switch {
	case q == nil:
		c.remove(w)
	case c.first != nil && c.starting == 0:
		c.startWorker()
	}
	c.mu.Unlock()
	return q != nil
}

// nextQueue takes the first out of the run queue, or returns nil.
func (c *workerPool) nextQueue() *Queue {
	q := c.first
	if q == nil {
		return nil
	}
	c.first, q.nextToRun = q.nextToRun, nil
	if c.first == nil {
		c.last = nil
	}
	return q
}

func (c *workerPool) remove(w *worker) {
	if w.newer != nil {
		w.newer.older = w.older
	} else {
		c.working = w.older
	}
	if w.older != nil {
		w.older.newer = w.newer
	}
	w.older, w.newer = nil, nil
	if delete(c.byMark, w.mark); c.working == nil {
		c.byMark = nil
	}
}

// queueOf returns the queue that the worker with this mark is serving, or nil.
func (c *workerPool) queueOf(mark uint64) *Queue {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byMark == nil && c.working != nil {
		c.byMark = make(map[uint64]*worker)
		for w := c.working; w != nil; w = w.older {
			c.byMark[w.mark] = w
		}
	}
	if w := c.byMark[mark]; w != nil {
		return w.q
	}
	return nil
}

// pace is called by a publisher that has made room for a block of that load, and holds no lock.
// Nothing shows whether a puller is short of a processor, so one always counts as being.
func (c *workerPool) pace(load amount, pulled bool) {
	footprint := blockFootprint + int64(load.count)*messageFootprint + load.bytes
	if (pulled || c.late.Load()) && c.bytesAhead.Add(footprint) > maxBytesAhead {
		c.bytesAhead.Store(0)
		if process.MayYield(MaxBlock) {
			process.Yield()
		}
	}
}

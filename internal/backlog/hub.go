package backlog

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mq/mq/internal/stackmark"
)

// The phases of a hub.
const (
	running  = iota
	draining // only handlers may publish
	closed
)

// A Hub is the queues of one bus. The zero value is ready to use.
type Hub struct {
	phase    atomic.Int32
	deadline atomic.Pointer[time.Time] // of the shutdown
	shuffler atomic.Pointer[shuffler]
	_        [64]byte // every publish reads the above, and many write the below

	busy    atomic.Int64 // queues with work to do, and reports in progress
	awaited atomic.Bool  // idle is set
	tickets atomic.Uint64

	mu     sync.Mutex
	queues map[uint64]*Queue
	past   Counts // of the queues that were forgotten
	idle   chan struct{}
}

// queueIDs is shared by all hubs, since ids mark workers' stacks.
var queueIDs atomic.Uint64

// Add starts q, a zero Queue but for its Owner. It reports false once a shutdown has begun.
func (h *Hub) Add(q *Queue, cfg *Config) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.phase.Load() != running {
		return false
	}
	q.id, q.hub, q.cfg = queueIDs.Add(1), h, cfg
	if h.queues == nil {
		h.queues = make(map[uint64]*Queue)
	}
	h.queues[q.id] = q
	return true
}

// Forget removes a queue, after its QueueDone notice.
func (h *Hub) Forget(q *Queue) {
	counts := q.Stats().Counts
	h.mu.Lock()
	defer h.mu.Unlock()
	h.past.add(counts)
	if delete(h.queues, q.id); len(h.queues) == 0 {
		h.queues = nil // a map never shrinks
	}
}

// Queues returns the hub's queues, oldest first, and the counts of those that it has forgotten.
func (h *Hub) Queues() ([]*Queue, Counts) {
	h.mu.Lock()
	queues, past := slices.Collect(maps.Values(h.queues)), h.past
	h.mu.Unlock()
	slices.SortFunc(queues, Compare)
	return queues, past
}

// Running reports whether no shutdown has begun.
func (h *Hub) Running() bool { return h.phase.Load() == running }

// Refuses reports whether a shutdown keeps the caller from publishing.
func (h *Hub) Refuses(ctx context.Context) bool {
	phase := h.phase.Load()
	return phase == closed || phase == draining && h.Caller(ctx) == nil
}

// CallerKey is the context key under which a handler's context gives its *Queue.
type CallerKey struct{ Hub *Hub }

// Caller returns the queue whose handler is making this call, or nil. Unless ctx tells, it has to
// walk the stack.
func (h *Hub) Caller(ctx context.Context) *Queue {
	if q, ok := ctx.Value(CallerKey{h}).(*Queue); ok {
		return q
	}
	marks := stackmark.Find()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, id := range marks {
		if q := h.queues[id]; q != nil {
			return q
		}
	}
	return nil
}

// rest ends one count of busy.
func (h *Hub) rest() {
	if h.busy.Add(-1) == 0 && h.awaited.Load() {
		h.wakeWaiting()
	}
}

func (h *Hub) isIdle() bool { return h.busy.Load() == 0 || h.phase.Load() == closed }

func (h *Hub) wakeWaiting() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.idle != nil {
		close(h.idle)
		h.idle = nil
		h.awaited.Store(false)
	}
}

// Wait returns once no queue is busy, or the hub has closed, or ctx ends.
func (h *Hub) Wait(ctx context.Context) error {
	if s := h.shuffler.Load(); s != nil {
		return s.run(ctx, h)
	}
	return h.awaitIdle(ctx)
}

func (h *Hub) awaitIdle(ctx context.Context) error {
	for !h.isIdle() {
		h.mu.Lock()
		if h.idle == nil {
			h.idle = make(chan struct{})
			h.awaited.Store(true)
		}
		idle := h.idle
		h.mu.Unlock()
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
func (h *Hub) Drain(deadline time.Time) {
	h.mu.Lock()
	if known := h.deadline.Load(); !deadline.IsZero() && (known == nil || deadline.Before(*known)) {
		h.deadline.Store(&deadline)
	}
	h.phase.CompareAndSwap(running, draining)
	h.mu.Unlock()

	queues, _ := h.Queues()
	for _, q := range queues {
		q.mu.Lock()
		q.closeTail()
		q.callAll()
		for _, c := range q.consumers {
			c.signal()
		}
		q.unlock()
	}
}

func (h *Hub) closesBefore(t time.Time) bool {
	deadline := h.deadline.Load()
	return deadline != nil && t.After(*deadline)
}

// Leftovers is what one queue had not settled, in key order.
type Leftovers struct {
	Queue *Queue
	Items []Item
}

// Abort ends the shutdown that Drain began: no further call starts. It returns every queue.
func (h *Hub) Abort() []Leftovers {
	h.phase.Store(closed)
	defer h.wakeWaiting()
	queues, _ := h.Queues()
	all := make([]Leftovers, len(queues))
	for i, q := range queues {
		all[i] = Leftovers{q, q.abort()}
	}
	return all
}

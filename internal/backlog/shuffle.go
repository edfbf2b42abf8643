package backlog

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/semaphore"
)

// A shuffler stands in for the scheduler and the timers, so that a seed decides the order of calls.
type shuffler struct {
	turn   *semaphore.Weighted // one Wait steps at a time
	random *rand.Rand
}

// Shuffle makes handlers run only within Wait, one call at a time, in an order that the seed
// decides and that respects nothing but keys. Pulled queues go on as before.
func (h *Hub) Shuffle(seed uint64) {
	h.shuffler.Store(&shuffler{semaphore.NewWeighted(1), rand.New(rand.NewPCG(seed, 0))})
	queues, _ := h.Queues()
	for _, q := range queues {
		q.mu.Lock()
		q.sync()
		if q.aside != nil {
			q.aside.ready.reorder(0) // forgets an earlier seed
		}
		q.unlock()
	}
}

// stepped reports whether the queue moves only when a shuffler says so.
func (q *Queue) stepped() bool { return q.hub.shuffler.Load() != nil && q.pullers == 0 }

// run is Wait under a shuffler. Timed messages come back all together, once the last is due, or
// jitter and the clock would decide their order.
func (s *shuffler) run(ctx context.Context, h *Hub) error {
	for {
		due, err := s.runReady(ctx, h)
		if err != nil || due.IsZero() {
			return err
		}
		// The turn is free meanwhile, so that a shutdown need not wait for a distant timer.
		changed := h.nextIdle()
		if h.phase.Load() == closed {
			return nil
		}
		select {
		case <-time.After(time.Until(due)):
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// runReady permits one call after another while any message can start. It returns when the last
// timed message is due, or zero if there is none.
func (s *shuffler) runReady(ctx context.Context, h *Hub) (time.Time, error) {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return time.Time{}, err
	}
	defer s.turn.Release(1)
	for {
		if err := cmp.Or(h.awaitIdle(ctx), ctx.Err()); err != nil {
			return time.Time{}, err
		}
		queues, _ := h.Queues()
		switch next, due, changed := s.survey(queues); {
		case next != nil:
			next.step(func() { next.permit = true })
		case changed:
		case due.IsZero() || due.After(time.Now()):
			return due, nil
		default:
			for _, q := range queues {
				q.step(func() { q.releaseDue(due) })
			}
		}
	}
}

// step runs f with the queue locked, if the queue is a shuffler's to move and has a handler.
func (q *Queue) step(f func()) {
	q.mu.Lock()
	defer q.unlock()
	if q.stepped() && q.pushers > 0 {
		f()
	}
}

// survey returns the queue with the lowest lot among all ready messages. If there is none, it
// returns when the last timed message is due. If it has changed a queue, it may have made dead
// letters, whose observers may have published to one that it had passed.
func (s *shuffler) survey(queues []*Queue) (next *Queue, due time.Time, changed bool) {
	var lowest uint64
	for _, q := range queues {
		q.step(func() {
			changed = changed || q.fifo.n > 0
			a := q.drawLots(s.random)
			if a.ready.Len() > 0 && (next == nil || a.ready.lot(a.ready.top()) < lowest) {
				next, lowest = q, a.ready.lot(a.ready.top())
			}
		})
	}
	if next != nil {
		return next, due, changed
	}
	for _, q := range queues {
		q.step(func() {
			for _, h := range q.setAside().timers.items {
				if h.due.After(due) && !q.hub.closesBefore(h.due) {
					due = h.due
				}
			}
		})
	}
	return nil, due, changed
}

// nextIdle returns a channel that is closed when the hub next comes to rest, or closes.
func (h *Hub) nextIdle() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.idle == nil {
		h.idle = make(chan struct{})
		h.awaited.Store(true)
	}
	return h.idle
}

// drawLots makes every message that could start now a ready one, in the order of their lots.
func (q *Queue) drawLots(random *rand.Rand) *aside {
	a := q.setAside()
	if a.ready.salt == 0 {
		a.ready.reorder(random.Uint64() | 1)
	}
	for q.fifo.n > 0 {
		s := q.head()
		if q.laneOf(s, s.From) != nil {
			q.park()
			continue
		}
		if q.keyed(s) {
			q.pin(s, s.From)
		}
		first := q.cut(1)
		q.schedule(&held{Span: first.detach(), lane: q.laneOf(&first, first.From)})
		first.batch.release()
	}
	return a
}

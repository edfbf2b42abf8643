package backlog

import (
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
		q.unlock()
	}
}

// stepped reports whether the queue moves only when a shuffler says so.
func (q *Queue) stepped() bool { return q.hub.shuffler.Load() != nil && q.pullers == 0 }

func (s *shuffler) run(ctx context.Context, h *Hub) error {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)
	for {
		if err := h.awaitIdle(ctx); err != nil {
			return err
		}
		queues, _ := h.Queues()
		next, latest := s.survey(queues)
		switch {
		case next == nil && latest.IsZero():
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case next != nil:
			next.mu.Lock()
			next.permit = true
			next.unlock()
			continue
		}
		// What is timed comes back all together, or jitter and the clock would decide the order.
		select {
		case <-time.After(time.Until(latest)):
		case <-ctx.Done():
			return ctx.Err()
		}
		for _, q := range queues {
			q.mu.Lock()
			q.releaseDue(latest)
			q.unlock()
		}
	}
}

// survey returns the queue with the lowest lot among all ready messages. If there is none, it
// returns when the last timed message is due.
func (s *shuffler) survey(queues []*Queue) (next *Queue, latest time.Time) {
	var lowest uint64
	for _, q := range queues {
		q.mu.Lock()
		if q.stepped() && q.pushers > 0 {
			a := q.drawLots(s.random)
			if a.ready.Len() > 0 && (next == nil || a.ready.lot(a.ready.top()) < lowest) {
				next, lowest = q, a.ready.lot(a.ready.top())
			}
			for _, h := range a.timers.items {
				if next == nil && h.due.After(latest) && !q.hub.closesBefore(h.due) {
					latest = h.due
				}
			}
		}
		q.unlock()
	}
	return next, latest
}

// drawLots makes every message that could start now a ready one, in the order of their lots.
func (q *Queue) drawLots(random *rand.Rand) *aside {
	a := q.setAside()
	if a.ready.salt == 0 {
		a.ready.reorder(random.Uint64() | 1)
	}
	for q.fifo.n > 0 {
		s := q.head()
		if q.keyed(s) && q.laneOf(s, s.From) == nil {
			q.pin(s, s.From)
		} else if q.keyed(s) {
			q.park()
			continue
		}
		first := q.cut(1)
		q.schedule(&held{Span: first.detach(), lane: q.laneOf(&first, first.From)})
		first.batch.release()
	}
	return a
}

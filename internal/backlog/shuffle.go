package backlog

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// minShuffledDefer moves a shuffler's clock on while a message is deferred again and again, so that
// what it may be waiting for falls due.
const minShuffledDefer = time.Millisecond

// A shuffler stands in for the scheduler and the timers, so that a seed decides the order of calls.
type shuffler struct {
	turn   *semaphore.Weighted // one Wait steps at a time
	random *rand.Rand          // under turn
	seed   uint64
	calls  atomic.Uint64

	// The logical clock stands still until the next timed message is due, so that the machine's speed
	// decides nothing. Fake time needs none.
	mu       sync.Mutex
	fakeTime bool
	logical  time.Time
	lag      time.Duration // the most that it has been behind the real clock when it was read
}

// Shuffle makes handlers run only within Wait, one call at a time, in an order that the seed
// decides and that respects nothing but keys and due times. Pulled queues go on as before.
func (h *Scheduler) Shuffle(seed uint64, fakeTime bool) {
	h.shuffler.Store(&shuffler{
		turn: semaphore.NewWeighted(1), random: rand.New(rand.NewPCG(seed, 0)), seed: seed, fakeTime: fakeTime, logical: time.Now(),
	})
	queues, _ := h.Queues()
	for _, q := range queues {
		q.mu.Lock()
		q.sync()
		if q.parked != nil {
			q.parked.ready.reorder(0) // forgets an earlier seed
		}
		q.unlock()
	}
}

// shuffled reports whether the queue moves only when a shuffler says so.
func (q *Queue) shuffled() bool { return q.scheduler.shuffler.Load() != nil && q.pullers == 0 }

// now returns the time from which the queue counts a delay.
func (q *Queue) now() time.Time {
	s := q.scheduler.shuffler.Load()
	if s == nil || !q.shuffled() || s.fakeTime {
		return time.Now()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lag = max(s.lag, time.Since(s.logical))
	return s.logical
}

// realTime returns when a logical time has surely come by the real clock too.
func (s *shuffler) realTime(logical time.Time) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return logical.Add(s.lag)
}

func (s *shuffler) advance(to time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if to.After(s.logical) {
		s.logical = to
	}
}

// Jitter returns a random number that depends only on the seed and on which call is in progress. It
// reports false unless the scheduler is shuffled.
func (h *Scheduler) Jitter() (uint64, bool) {
	s := h.shuffler.Load()
	if s == nil {
		return 0, false
	}
	return rand.NewPCG(s.seed, s.calls.Load()).Uint64(), true
}

// run is Wait under a shuffler. Once nothing else is left, the timed messages that are due first come back.
func (s *shuffler) run(ctx context.Context, h *Scheduler) error {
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

// runReady permits one call after another while any message can start. It returns when the next
// timed message is due, or zero if there is none.
func (s *shuffler) runReady(ctx context.Context, h *Scheduler) (time.Time, error) {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return time.Time{}, err
	}
	defer s.turn.Release(1)
	for {
		if err := cmp.Or(h.awaitIdle(ctx), ctx.Err()); err != nil {
			return time.Time{}, err
		}
		queues, _ := h.Queues()
		switch next, due, changed := s.pickNext(queues); {
		case next != nil:
			s.calls.Add(1)
			next.step(func() { next.permit = true })
		case changed:
		case due.IsZero() || h.closesBefore(s.realTime(due)):
			return time.Time{}, nil
		case s.realTime(due).After(time.Now()):
			return s.realTime(due), nil
		default:
			s.advance(due)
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
	if q.shuffled() && q.pushers > 0 {
		f()
	}
}

// pickNext returns the queue with the lowest rank among all ready messages. If there is none, it
// returns when the first timed message is due. If it has changed a queue, it may have made dead
// letters, whose observers may have published to one that it had passed.
func (s *shuffler) pickNext(queues []*Queue) (next *Queue, due time.Time, changed bool) {
	var lowest uint64
	for _, q := range queues {
		q.step(func() {
			changed = changed || q.fifo.n > 0
			a := q.rankAll(s.random)
			if a.ready.Len() > 0 && (next == nil || a.ready.rank(a.ready.top()) < lowest) {
				next, lowest = q, a.ready.rank(a.ready.top())
			}
		})
	}
	if next != nil {
		return next, due, changed
	}
	for _, q := range queues {
		q.step(func() {
			if timers := &q.ensureParked().timers; timers.Len() > 0 {
				due = earlier(due, timers.top().due)
			}
		})
	}
	return nil, due, changed
}

// nextIdle returns a channel that is closed when the scheduler next comes to rest, or closes.
func (h *Scheduler) nextIdle() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.idle == nil {
		h.idle = make(chan struct{})
		h.awaited.Store(true)
	}
	return h.idle
}

// rankAll makes every message that could start now a ready one, in the order of their ranks.
func (q *Queue) rankAll(random *rand.Rand) *parked {
	a := q.ensureParked()
	if a.ready.seed == 0 {
		a.ready.reorder(random.Uint64() | 1)
	}
	for a.due.Len() > 0 {
		h := a.due.top()
		q.unfile(h)
		q.schedule(h)
	}
	for q.fifo.n > 0 {
		q.holdFirst()
	}
	return a
}

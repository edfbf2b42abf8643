package backlog

import (
	"cmp"
	"slices"
)

// Handlers wait ahead of outside publishers, which could otherwise hold up the very calls that
// make room.
const (
	handlers = iota
	outsiders
)

// line is the publishers that wait for room in one queue, in the order of their turns.
type line struct {
	waiters []*waiter
	need    [2]room // of the waiters in each class and in those ahead of it
}

// A waiter stands in one line at a time, and keeps its ticket when it moves to another.
type waiter struct {
	class  int
	ticket uint64
	call   chan struct{}

	// Under the lock of q:
	q      *Queue
	need   room
	called bool
}

func newWaiter(h *Hub, handler bool) *waiter {
	return &waiter{class: classOf(handler), ticket: h.tickets.Add(1), call: make(chan struct{}, 1)}
}

func classOf(handler bool) int {
	if handler {
		return handlers
	}
	return outsiders
}

func compareTurns(a, b *waiter) int {
	return cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(a.ticket, b.ticket))
}

func (w *waiter) join(q *Queue, need room) {
	w.leave()
	w.q, w.need, w.called = q, need, false
	if q.line == nil {
		q.line = new(line)
	}
	i, _ := slices.BinarySearchFunc(q.line.waiters, w, compareTurns)
	q.line.waiters = slices.Insert(q.line.waiters, i, w)
	for class := w.class; class <= outsiders; class++ {
		q.line.need[class] = q.line.need[class].plus(need)
	}
}

func (w *waiter) leave() {
	if w == nil || w.q == nil {
		return
	}
	l := w.q.line
	switch i, _ := slices.BinarySearchFunc(l.waiters, w, compareTurns); {
	case len(l.waiters) == 1:
		w.q.line = nil
	case i == 0:
		l.waiters[0], l.waiters = nil, l.waiters[1:]
	default:
		l.waiters = slices.Delete(l.waiters, i, i+1)
	}
	for class := w.class; class <= outsiders; class++ {
		l.need[class] = l.need[class].minus(w.need)
	}
	w.q = nil
}

func (w *waiter) summon() {
	w.called = true
	select {
	case w.call <- struct{}{}:
	default:
	}
}

// admitsFirst reports whether the first waiter would get in now.
func (q *Queue) admitsFirst() bool {
	w := q.line.waiters[0]
	return q.admits(w.need, w.class == handlers, w)
}

// callNext wakes the first waiter once it has something to learn.
func (q *Queue) callNext() {
	if w := q.line.waiters[0]; !w.called && (q.admitsFirst() || q.hopeless(w.need, w.class == handlers) != nil) {
		w.summon()
	}
}

func (q *Queue) callAll() {
	if q.line == nil {
		return
	}
	for _, w := range q.line.waiters {
		w.summon()
	}
}

// capacity returns the queue's size. A handler gets twice the room, so that chains and cycles of
// handlers keep moving while outside publishers wait.
func (q *Queue) capacity(handler bool) room {
	r := room{q.cfg.Messages, q.cfg.Bytes}
	if handler && q.cfg.Overflow == Block {
		return r.plus(r)
	}
	return r
}

// admits reports whether need fits now, for the publisher w, which is nil if it has not waited.
// Out of turn, it fits only beside all that wait: that starves nobody and forms no convoy.
func (q *Queue) admits(need room, handler bool, w *waiter) bool {
	used := q.used
	if q.line != nil && (w == nil || compareTurns(q.line.waiters[0], w) < 0) {
		used = used.plus(q.line.need[classOf(handler)])
	}
	return used.count == 0 && need.count == 1 || q.capacity(handler).holds(used.plus(need))
}

// hopeless returns why waiting for need would be in vain, or nil.
func (q *Queue) hopeless(need room, handler bool) error {
	switch capacity := q.capacity(handler); {
	case need.count > 1 && !capacity.holds(need):
		return errNeverFits
	case q.dead.count > 0 && q.unsettled() == 0 && !capacity.holds(q.dead.plus(need)) && (q.cfg.FailKey || !q.Owner.Releasing()):
		return errOnlyLetters
	case q.hub.phase.Load() == draining && q.workers == 0 && !q.isBusy():
		return errUnserved
	}
	return nil
}

// linger spins while quick handlers on another processor make room in a full queue. A publisher
// that took each place as it came free would cost them more than their own work does.
func (q *Queue) linger() {
	const enough = 64
	start := q.progress()
	for last := start; ; {
		pause()
		now := q.progress()
		if now == last || now-start >= enough {
			return
		}
		last = now
	}
}

// pause keeps the processor for a few microseconds, which is far less than any sleep.
func pause() {
	for range 1 << 13 {
	}
}

// progress counts the acknowledged messages, those of the run too.
func (q *Queue) progress() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	if c := q.run; c != nil {
		return q.counts.Acked + uint64(c.Index()-c.spans[0].From)
	}
	return q.counts.Acked
}

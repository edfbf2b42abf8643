package backlog

import "time"

// A lane keeps one key's messages in order. It exists only while some of them are out or waiting,
// or the key has failed.
type lane struct {
	key     string
	out     int    // messages that are claimed, ready or in the timers; the rest wait for them
	take    uint64 // the claim that took the last of them
	waiting messageHeap
	failure *failure
}

// strictKey names the one lane of a strict queue.
const strictKey = "*"

func (q *Queue) keyed(s *Span) bool { return q.cfg.Strict || s.block.keyed }

func (q *Queue) keyOf(s *Span, i int) string {
	if q.cfg.Strict {
		return strictKey
	}
	return s.block.Data.Key(i)
}

func (q *Queue) hasLanes() bool { return q.parked != nil && q.parked.lanes.Len() > 0 }

// laneOf returns the lane of message i, or nil.
func (q *Queue) laneOf(s *Span, i int) *lane {
	if !q.keyed(s) || !q.hasLanes() {
		return nil
	}
	return q.parked.lanes.Get(q.keyOf(s, i))
}

// pin gives message i, whose key has no lane, one in which it is out.
func (q *Queue) pin(s *Span, i int) {
	key := q.keyOf(s, i)
	if key == "" {
		return
	}
	a := q.ensureParked()
	a.lanes.Set(key, &lane{key: key, out: 1, take: a.takes})
}

// advance lets the lane's next message out if none is, or frees the lane.
func (q *Queue) advance(l *lane) {
	if l.out > 0 || l.failure != nil {
		return
	}
	if l.waiting.Len() > 0 {
		h := l.waiting.top()
		q.unfile(h)
		l.out++
		q.schedule(h)
		return
	}
	q.parked.lanes.Delete(l.key)
}

// reopen lets a lane go on after its dead letter has been reported. The owner may store letters
// slowly, and those of one key have to stay in order.
func (q *Queue) reopen(l *lane) {
	q.mu.Lock()
	defer q.unlock()
	if l.out--; q.parked.lanes.Get(l.key) == l {
		q.advance(l)
	}
}

// holdFirst takes the first message out of the FIFO, to wait in its lane or else among the ready.
func (q *Queue) holdFirst() {
	s := q.head()
	if q.laneOf(s, s.From()) != nil {
		q.park()
		return
	}
	if q.keyed(s) {
		q.pin(s, s.From())
	}
	first := q.cut(1)
	q.schedule(&held{Span: first.detach(), lane: q.laneOf(&first, first.From())})
	first.block.release()
}

// hold sets the first message of s aside until due, behind the earlier ones of its lane l.
func (q *Queue) hold(s *Span, l *lane, due time.Time) {
	switch {
	case l == nil:
		q.schedule(&held{Span: s.detach(), due: due})
	case l.failure != nil:
		q.failFollower(s, l)
	default:
		q.file(&held{Span: s.detach(), due: due, lane: l}, &l.waiting)
	}
}

// schedule files a message that waits for nothing but its time.
func (q *Queue) schedule(h *held) {
	if a := q.ensureParked(); h.due.IsZero() {
		q.file(h, &a.ready)
	} else {
		q.file(h, &a.timers)
	}
}

func (q *Queue) file(h *held, p *messageHeap) {
	h.heap = p
	p.add(h)
	if q.cfg.Overflow == DropOldest {
		q.parked.byAgeOf(h.block.delayed).add(h)
	}
}

func (q *Queue) unfile(h *held) {
	h.heap.remove(h)
	if q.cfg.Overflow == DropOldest {
		q.parked.byAgeOf(h.block.delayed).remove(h)
	}
}

// unhold takes a held message out of the queue, and lets its key go on.
func (q *Queue) unhold(h *held) {
	q.unfile(h)
	if l := h.lane; l != nil && h.heap != &l.waiting {
		l.out--
		q.advance(l)
	}
}

// heaps yields every heap that holds messages, the lanes' last.
func (q *Queue) heaps(yield func(*messageHeap) bool) {
	if a := q.parked; a != nil && yield(&a.timers) && yield(&a.late) && yield(&a.due) && yield(&a.ready) {
		for l := range a.lanes.Values() {
			if !yield(&l.waiting) {
				return
			}
		}
	}
}

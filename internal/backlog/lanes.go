package backlog

import "time"

// A lane keeps one key's messages in order. It exists only while some of them are out or waiting,
// or the key has failed.
type lane struct {
	key     string
	out     int    // messages that are claimed, ready or in the timers; the rest wait for them
	take    uint64 // the claim that took the last of them
	waiting pile
	failure *failure
}

// strictKey names the one lane of a strict queue.
const strictKey = "*"

func (q *Queue) keyed(s *Span) bool { return q.cfg.Strict || s.batch.keyed }

func (q *Queue) keyOf(s *Span, i int) string {
	if q.cfg.Strict {
		return strictKey
	}
	return s.batch.Payload.Key(i)
}

func (q *Queue) hasLanes() bool { return q.aside != nil && q.aside.lanes.Len() > 0 }

// laneOf returns the lane of message i, or nil.
func (q *Queue) laneOf(s *Span, i int) *lane {
	if !q.keyed(s) || !q.hasLanes() {
		return nil
	}
	return q.aside.lanes.Get(q.keyOf(s, i))
}

// pin gives message i, whose key has no lane, one in which it is out.
func (q *Queue) pin(s *Span, i int) {
	key := q.keyOf(s, i)
	if key == "" {
		return
	}
	a := q.setAside()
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
	q.aside.lanes.Delete(l.key)
}

// hold sets the first message of s aside until due, behind the earlier ones of its lane l.
func (q *Queue) hold(s *Span, l *lane, due time.Time) {
	switch {
	case l == nil:
		q.schedule(&held{Span: s.detach(), due: due})
	case l.failure != nil:
		q.buryFollower(s, l)
	default:
		q.file(&held{Span: s.detach(), due: due, lane: l}, &l.waiting)
	}
}

// schedule files a message that waits for nothing but its time.
func (q *Queue) schedule(h *held) {
	if a := q.setAside(); h.due.IsZero() {
		q.file(h, &a.ready)
	} else {
		q.file(h, &a.timers)
	}
}

func (q *Queue) file(h *held, p *pile) {
	h.pile = p
	p.add(h)
	if q.cfg.Overflow == DropOldest {
		q.aside.elders.add(h)
	}
}

func (q *Queue) unfile(h *held) {
	h.pile.remove(h)
	if q.cfg.Overflow == DropOldest {
		q.aside.elders.remove(h)
	}
}

// unhold takes a held message out of the queue, and lets its key go on.
func (q *Queue) unhold(h *held) {
	q.unfile(h)
	if l := h.lane; l != nil && h.pile != &l.waiting {
		l.out--
		q.advance(l)
	}
}

// piles returns every pile that holds messages, the lanes' first.
func (a *aside) piles() []*pile {
	var piles []*pile
	for l := range a.lanes.Values() {
		piles = append(piles, &l.waiting)
	}
	return append(piles, &a.ready, &a.timers)
}

// armTimer keeps the queue's one timer set for the next thing due, and stopped if there is none.
func (q *Queue) armTimer() {
	a := q.aside
	next := a.gatherUntil
	if a.timers.Len() > 0 && (next.IsZero() || a.timers.top().due.Before(next)) {
		next = a.timers.top().due
	}
	if !next.IsZero() && (q.hub.closesBefore(next) || q.stepped()) {
		next = time.Time{}
	}
	switch {
	case next.Equal(a.armedFor):
		return
	case next.IsZero():
		a.timer.Stop()
	case a.timer == nil:
		a.timer = time.AfterFunc(time.Until(next), q.wake)
	default:
		a.timer.Reset(time.Until(next))
	}
	a.armedFor = next
}

func (q *Queue) wake() {
	q.mu.Lock()
	defer q.unlock()
	q.aside.armedFor = time.Time{}
	q.releaseDue(time.Now())
}

func (q *Queue) releaseDue(now time.Time) {
	q.sync() // so that a retry goes ahead of the newer messages in the run
	a := q.setAside()
	if !a.gatherUntil.IsZero() && !a.gatherUntil.After(now) {
		a.gatherUntil, a.gathered = time.Time{}, true
	}
	for a.timers.Len() > 0 && !a.timers.top().due.After(now) {
		h := a.timers.top()
		q.unfile(h)
		h.due = time.Time{}
		if h.delayed {
			q.push(h.Span)
		} else {
			q.schedule(h)
		}
	}
}

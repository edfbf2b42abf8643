package backlog

import "time"

// earlier returns the earlier of two times, where zero stands for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// A timer is made when it is first set, and changed only if its time does. Its function has to clear at.
type timer struct {
	at    time.Time // zero while it is stopped
	fire  func()
	timer *time.Timer
}

func (t *timer) set(at time.Time) {
	switch {
	case at.Equal(t.at):
	case at.IsZero():
		t.timer.Stop()
	case t.timer == nil:
		t.timer = time.AfterFunc(time.Until(at), t.fire)
	default:
		t.timer.Reset(time.Until(at))
	}
	t.at = at
}

// armTimer keeps the queue's one timer set for the next thing due, and stopped if there is none.
func (q *Queue) armTimer() {
	a := q.parked
	next := a.gatherUntil
	if a.timers.Len() > 0 {
		next = earlier(next, a.timers.top().due)
	}
	if !next.IsZero() && (q.scheduler.closesBefore(next) || q.shuffled()) {
		next = time.Time{}
	}
	a.timer.set(earlier(next, a.abandonAt))
}

func (q *Queue) wake() {
	q.mu.Lock()
	defer q.unlock()
	a, now := q.parked, time.Now()
	a.timer.at = time.Time{}
	if !a.abandonAt.IsZero() && !a.abandonAt.After(now) {
		q.dropAll()
	}
	q.releaseDue(now)
}

func (q *Queue) releaseDue(now time.Time) {
	q.sync() // so that a retry need not wait for the rest of the run
	a := q.ensureParked()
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
			h.round = a.round + 1
			q.file(h, &a.due)
		}
	}
}

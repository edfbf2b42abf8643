package backlog

import (
	"math"
	"slices"
	"sync/atomic"
	"time"
)

const (
	unlimited = math.MaxInt64 / 4
	// trimmed is added to a run's cursor by a trim, and puts it past the end of any span.
	trimmed = 1 << 62
)

// A Claim is the messages that a consumer has taken and not yet settled.
//
// A consumer with Batching, or with a Loan, reads them from Spans. Any other gets a run: it
// starts at First, and calls Next after each message that it acknowledges.
type Claim struct {
	q          *Queue
	consumer   *Consumer
	prev, next *Claim
	spans      []Span
	open       int  // messages not yet settled
	abandoned  bool // the queue has given up on it, so verdicts no longer count

	first  Span         // a run as it was taken; spans changes when it is trimmed
	cursor atomic.Int64 // the index of the run's message in progress

	verdicts []Verdict // from a Handler; none means that all are acknowledged
	loan     *Loan     // nil unless the claim is part of one
}

// First returns the span of a run. How much of it the consumer gets is for Next to say.
func (c *Claim) First() *Span { return &c.first }

// Next acknowledges the run's message in progress, and reports whether to start the one after.
func (c *Claim) Next() bool { return c.cursor.Add(1) < int64(c.first.To) }

// Index returns where the run's message in progress is in its payload.
func (c *Claim) Index() int { return int(c.cursor.Load() &^ trimmed) }

// Spans returns the messages of a batch, or of a loan, oldest first.
func (c *Claim) Spans() []Span { return c.spans }

// Len returns how many messages Spans held when the claim was taken.
func (c *Claim) Len() int {
	n := 0
	for i := range c.spans {
		n += c.spans[i].len()
	}
	return n
}

// Judge gives the verdicts, one for each message of a batch, or one for a run's message in
// progress, which ends the run. The last call before Handle returns counts.
func (c *Claim) Judge(verdicts ...Verdict) { c.verdicts = append(c.verdicts[:0], verdicts...) }

// trim cuts the run down to its message in progress, whose key gets a lane. What came before is
// acknowledged, and what comes after returns to the FIFO.
func (q *Queue) trim() {
	c := q.run
	if c == nil {
		return
	}
	q.run = nil
	s := &c.spans[0]
	done := int(c.cursor.Add(trimmed)-trimmed) - s.From
	q.acknowledge(room{done, s.batch.size(s.From, s.From+done)})
	s.skip(done)
	if s.len() > 1 {
		current := s.split(1)
		q.fresh = q.fresh.plus(s.load())
		q.fifo.pushFront(*s)
		*s = current
	}
	if c.open = s.len(); c.open == 1 && q.keyed(s) {
		q.pin(s, s.From)
	}
}

// take fills an empty claim with what fits into budget, but at least one message if there is any.
func (q *Queue) take(c *Claim, by *Consumer, budget room) bool {
	c.consumer, q.permit = by, false
	single := by.Handler != nil && by.Batching == nil
	if !single || !q.hasReady() {
		q.trim()
	}
	if a := q.aside; a != nil {
		a.takes++
		a.gatherUntil, a.gathered = time.Time{}, false
	}
	if single {
		q.takeRun(c, budget.count)
	} else {
		q.takeFresh(c, q.takeReady(c, budget))
	}
	if c.open == 0 {
		return false
	}
	if c.next = q.claims; c.next != nil {
		c.next.prev = c
	}
	q.claims = c
	by.addClaims(1)
	return true
}

func (c *Claim) add(s Span) room {
	c.spans = append(c.spans, s)
	c.open += s.len()
	return s.load()
}

// takeRun claims the oldest ready message, or else up to limit from the FIFO whose keys are free.
func (q *Queue) takeRun(c *Claim, limit int) {
	for c.open == 0 {
		switch {
		case q.hasReady():
			h := q.aside.ready.top()
			q.unfile(h)
			c.add(h.Span)
		case q.fifo.n == 0:
			return
		default:
			s := q.head()
			if n := q.freeKeys(s, min(limit, s.len())); n > 0 {
				c.add(q.cut(n))
				q.run = c
			} else {
				q.park()
			}
		}
	}
	c.first = c.spans[0]
	c.cursor.Store(int64(c.first.From))
}

// freeKeys returns how many of the first n messages of s can start one after the other.
func (q *Queue) freeKeys(s *Span, n int) int {
	if !q.keyed(s) || !q.hasLanes() {
		return n
	}
	// The stride spares checking a long run that the next worker would trim at once.
	n = min(n, max(1, q.aside.stride))
	for i := range n {
		if q.laneOf(s, s.From+i) != nil {
			return i
		}
	}
	return n
}

// takeReady claims held messages, and returns what is left of the budget.
func (q *Queue) takeReady(c *Claim, budget room) room {
	for q.hasReady() {
		h := q.aside.ready.top()
		if c.open > 0 && !budget.holds(h.load()) {
			budget.count = 0 // nothing newer may pass it
			break
		}
		q.unfile(h)
		budget = budget.minus(c.add(h.Span))
		if h.lane != nil && c.consumer.Batching != nil {
			budget = q.takeFollowers(c, h.lane, budget)
		}
	}
	slices.SortFunc(c.spans, compareSeq)
	return budget
}

// takeFollowers adds to a batch the messages that wait in the lane of one of its members.
func (q *Queue) takeFollowers(c *Claim, l *lane, budget room) room {
	l.take = q.aside.takes
	for l.waiting.Len() > 0 {
		h := l.waiting.top()
		if !budget.holds(h.load()) || !h.due.IsZero() && h.due.After(time.Now()) {
			break
		}
		q.unfile(h)
		l.out++
		budget = budget.minus(c.add(h.Span))
	}
	return budget
}

// takeFresh claims messages from the FIFO and gives their keys lanes.
func (q *Queue) takeFresh(c *Claim, budget room) {
	for q.fifo.n > 0 && budget.count > 0 {
		s := q.head()
		n := s.fitting(budget)
		if n == 0 && c.open > 0 {
			return
		}
		if n = q.pinKeys(c, s, max(n, 1)); n > 0 {
			budget = budget.minus(c.add(q.cut(n)))
		} else {
			q.park()
		}
	}
}

// pinKeys lets out the first n messages of s, up to one that has to wait, and returns how many.
func (q *Queue) pinKeys(c *Claim, s *Span, n int) int {
	if !q.keyed(s) {
		return n
	}
	for i := range n {
		switch l := q.laneOf(s, s.From+i); {
		case l == nil:
			q.pin(s, s.From+i)
		case c.consumer.Batching != nil && l.take == q.aside.takes && l.waiting.Len() == 0:
			l.out++
		default:
			return i
		}
	}
	return n
}

// head returns the FIFO's first span, sealed.
func (q *Queue) head() *Span {
	if q.fifo.n == 1 {
		q.closeTail()
	}
	return q.fifo.at(0)
}

// park moves the FIFO's first message into its key's lane.
func (q *Queue) park() {
	s := q.cut(1)
	q.hold(&s, q.laneOf(&s, s.From), time.Time{})
	s.batch.release()
}

// dismiss takes a claim off the queue's books.
func (q *Queue) dismiss(c *Claim) {
	if c.prev != nil {
		c.prev.next = c.next
	} else {
		q.claims = c.next
	}
	if c.next != nil {
		c.next.prev = c.prev
	}
	c.prev, c.next = nil, nil
	c.consumer.addClaims(-1)
}

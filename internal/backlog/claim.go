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

// A Claim is the messages that a consumer has taken and not yet settled. It is under the queue's lock,
// except for first, cursor and verdicts, which let a handler work through it without that.
//
// A consumer with Batching, or with a Lease, reads them from Spans. Any other gets a run: it
// starts at First, and calls Next after each message that it acknowledges.
type Claim struct {
	q          *Queue
	consumer   *Consumer
	prev, next *Claim
	spans      []Span
	open       int  // messages not yet settled
	tracked    bool // see Consumer.InUntrackedCall
	abandoned  bool // the queue has given up on it, so verdicts no longer count

	first  Span         // a run as it was taken; spans changes when it is trimmed
	cursor atomic.Int64 // the index of the run's message in progress

	verdicts []Verdict // from a Handler; none means that all are acknowledged
	lease    *Lease    // nil unless the claim is part of one
}

// First returns the span of a run. How much of it the consumer gets is for Next to say.
func (c *Claim) First() *Span { return &c.first }

// Next acknowledges the run's message in progress, and reports whether to start the one after.
func (c *Claim) Next() bool { return c.cursor.Add(1) < int64(c.first.To()) }

// Index returns where the run's message in progress is in its data.
func (c *Claim) Index() int { return int(c.cursor.Load() &^ trimmed) }

// Spans returns the messages of a batch, or of a lease, oldest first.
func (c *Claim) Spans() []Span { return c.spans }

// Len returns how many messages Spans held when the claim was taken.
func (c *Claim) Len() int { return count(c.spans) }

// Refs yields the place of each of those messages.
func (c *Claim) Refs(yield func(Ref) bool) {
	var at Ref
	for n, s := range c.spans {
		for at.Span, at.Index = int32(n), s.from; at.Index < s.to; at = at.Plus(1) {
			if !yield(at) {
				return
			}
		}
	}
}

// Bytes returns the size of those messages.
func (c *Claim) Bytes() (bytes int64) {
	for i := range c.spans {
		bytes += c.spans[i].load().bytes
	}
	return bytes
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
	done := int(c.cursor.Add(trimmed)-trimmed) - s.From()
	q.acknowledge(&Span{bounds: between(s.From(), s.From()+done), block: s.block})
	s.skip(done)
	if s.len() > 1 {
		current := s.split(1)
		q.fresh = q.fresh.plus(s.load())
		q.fifo.pushFront(*s)
		*s = current
	}
	if c.open = s.len(); c.open == 1 && q.keyed(s) {
		q.pin(s, s.From())
	}
}

// take fills an empty claim with what fits into most, but at least one message if there is any.
//
// Retries that are due and new messages take turns to go first, so that neither starves the other.
// Both go oldest first, but retries do so in rounds, in each of which a message has one turn at most.
func (q *Queue) take(c *Claim, by *Consumer, most amount) bool {
	c.consumer, q.permit = by, false
	if a := q.parked; a != nil {
		a.gatherUntil, a.gathered = time.Time{}, false
	}
	if by.Limit > 0 {
		most.count = min(most.count, by.Limit)
	}
	if by.Handler != nil && by.Batching == nil {
		q.takeRun(c, most.count)
	} else {
		q.takeMany(c, most)
	}
	if c.open == 0 {
		return false
	}
	q.enter(c)
	if by.Limit > 0 {
		if by.Limit -= c.open; by.Limit == 0 {
			by.atLimit = true
			by.leave()
		}
	}
	return true
}

// enter adds a claim to the queue's list.
func (q *Queue) enter(c *Claim) {
	if c.next = q.claims; c.next != nil {
		c.next.prev = c
	}
	q.claims, c.tracked = c, c.consumer.tracked
	c.consumer.addClaims(1)
}

func (c *Claim) add(s Span) amount {
	c.spans = append(c.spans, s)
	c.open += s.len()
	return s.load()
}

// takeRun claims one held message, or else up to limit from the FIFO whose keys are free.
func (q *Queue) takeRun(c *Claim, limit int) {
	a := q.parked
	retries := a != nil && a.due.Len() > 0
	if retries || c.consumer.Limit > 0 {
		limit = 1
	}
	if !retries || a.newTurn {
		q.takeNew(c, limit)
	}
	if a != nil {
		if a.newTurn = retries && c.open == 0; a.newTurn {
			q.takeHeld(c, a.due.top())
		}
	}
	if c.open > 0 {
		c.first = c.spans[0]
		c.cursor.Store(int64(c.first.From()))
	}
}

func (q *Queue) takeNew(c *Claim, limit int) {
	if a := q.parked; a != nil && a.ready.Len() > 0 {
		q.takeHeld(c, a.ready.top())
		return
	}
	for q.trim(); q.fifo.n > 0; q.park() {
		s := q.head()
		if n := q.freeKeys(s, min(limit, s.len())); n > 0 {
			c.add(q.cut(n))
			q.run = c
			return
		}
	}
}

func (q *Queue) takeHeld(c *Claim, h *held) amount {
	if a := q.parked; h.heap == &a.due {
		a.round = h.round
	}
	q.unfile(h)
	return c.add(h.Span)
}

// freeKeys returns how many of the first n messages of s can start one after the other.
func (q *Queue) freeKeys(s *Span, n int) int {
	if !q.keyed(s) || !q.hasLanes() {
		return n
	}
	// The stride spares checking a long run that the next worker would trim at once.
	n = min(n, max(1, q.parked.stride))
	for i := range n {
		if q.laneOf(s, s.From()+i) != nil {
			return i
		}
	}
	return n
}

// takeMany claims a batch or a lease, oldest first.
func (q *Queue) takeMany(c *Claim, most amount) {
	if q.trim(); q.parked != nil {
		q.parked.takes++ // after the trim, whose lane is another claim's
	}
	if !q.hasReady() {
		q.takeFresh(c, most)
		return
	}
	a := q.parked
	if a.newTurn = a.due.Len() > 0 && !a.newTurn; a.newTurn {
		most = q.takeFrom(&a.due, c, most)
	}
	most = q.takeFresh(c, q.takeFrom(&a.ready, c, most))
	q.takeFrom(&a.due, c, most)
	slices.SortFunc(c.spans, compareSeq)
}

// takeFrom claims held messages, and returns what is left of most.
func (q *Queue) takeFrom(p *messageHeap, c *Claim, most amount) amount {
	for p.Len() > 0 {
		h := p.top()
		if c.open > 0 && !most.holds(h.load()) {
			return amount{} // nothing may pass it
		}
		most = most.minus(q.takeHeld(c, h))
		if h.lane != nil && c.consumer.Batching != nil {
			most = q.takeFollowers(c, h.lane, most)
		}
	}
	return most
}

// takeFollowers adds to a batch the messages that wait in the lane of one of its members.
func (q *Queue) takeFollowers(c *Claim, l *lane, most amount) amount {
	l.take = q.parked.takes
	for l.waiting.Len() > 0 {
		h := l.waiting.top()
		if !most.holds(h.load()) || !h.due.IsZero() && h.due.After(q.now()) {
			break
		}
		l.out++
		most = most.minus(q.takeHeld(c, h))
	}
	return most
}

// takeFresh claims messages from the FIFO and gives their keys lanes. It returns what is left of most.
func (q *Queue) takeFresh(c *Claim, most amount) amount {
	for q.fifo.n > 0 && most.count > 0 {
		s := q.head()
		n := s.fitting(most)
		if n == 0 && c.open > 0 {
			break
		}
		if n = q.pinKeys(c, s, max(n, 1)); n > 0 {
			most = most.minus(c.add(q.cut(n)))
		} else {
			q.park()
		}
	}
	return most
}

// pinKeys lets out the first n messages of s, up to one that has to wait, and returns how many.
func (q *Queue) pinKeys(c *Claim, s *Span, n int) int {
	if !q.keyed(s) {
		return n
	}
	for i := range n {
		switch l := q.laneOf(s, s.From()+i); {
		case l == nil:
			q.pin(s, s.From()+i)
		case c.consumer.Batching != nil && l.take == q.parked.takes && l.waiting.Len() == 0:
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
	q.hold(&s, q.laneOf(&s, s.From()), time.Time{})
	s.block.release()
}

// dismiss takes a claim off the queue's list. Its consumer goes on counting it until addClaims.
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
	if c.consumer.tracked && !c.tracked {
		c.consumer.untracked--
	}
}

package backlog

import (
	"cmp"
	"slices"
	"time"

	"github.com/mq/mq/internal/elastic"
)

// Retire stops admissions. The queue delivers what it has, and then finishes.
func (q *Queue) Retire() {
	q.mu.Lock()
	defer q.unlock()
	q.refuseMore(retired)
}

// Abandon says that the queue's pullers may never come back. Nothing waits for it from then on, and
// it is dropped once they have neither been in Take nor held a lease for so long.
func (q *Queue) Abandon(maxAbsence time.Duration) {
	q.mu.Lock()
	defer q.unlock()
	q.ensureParked().maxAbsence = maxAbsence
}

// watchPullers runs the clock of Abandon.
func (q *Queue) watchPullers() {
	switch a := q.parked; {
	case a.maxAbsence == 0:
	case q.claims != nil || slices.ContainsFunc(q.consumers, (*Consumer).isWaiting),
		q.state >= dropped || q.state == retired && q.unsettled() == 0:
		a.abandonAt = time.Time{}
	case a.abandonAt.IsZero():
		a.abandonAt = time.Now().Add(a.maxAbsence)
	}
}

// Drop stops admissions and deliveries, and drops every message that no handler is working on.
func (q *Queue) Drop() {
	q.mu.Lock()
	defer q.unlock()
	q.dropAll()
}

func (q *Queue) refuseMore(state queueState) {
	q.closeTail()
	q.state = max(q.state, state)
	q.wakeAll()
}

func (q *Queue) dropAll() {
	left := q.empty(false)
	for _, s := range left {
		for one := range s.each {
			q.drop(one)
		}
	}
	if len(left) > 0 {
		q.notify(Notice{Kind: Emptied, Count: count(left)})
	}
}

// abort ends the queue and returns what it has not settled, calls in progress included.
func (q *Queue) abort() []Span {
	q.mu.Lock()
	defer q.unlock()
	left := q.empty(true)
	for i := range left {
		q.handBack(&left[i])
	}
	return left
}

func (q *Queue) handBack(s *Span) {
	q.refund(s)
	q.counts.HandedBack += uint64(s.len())
}

// empty dismisses the consumers and empties the queue. It returns the messages in the order
// in which they would have been delivered, and keeps their blocks from being recycled.
func (q *Queue) empty(calls bool) []Span {
	q.refuseMore(dropped)
	q.trim()
	all, delayed := q.emptyWaiting(q.abandonClaims(calls))
	slices.SortFunc(all, compareSeq)
	if q.parked != nil {
		q.parked.lanes = elastic.Map[string, *lane]{}
	}
	q.dismissConsumers()
	return append(all, delayed...)
}

func compareSeq(a, b Span) int { return cmp.Compare(a.seq, b.seq) }

// abandonClaims takes back the leases, and with calls the claims of handlers too.
func (q *Queue) abandonClaims(calls bool) (all []Span) {
	for c, next := q.claims, (*Claim)(nil); c != nil; c = next {
		next = c.next
		if pulled := c.lease != nil; pulled || calls {
			all = c.appendUnsettled(all)
			c.abandoned = true
			if pulled {
				c.lease.end()
			}
		}
	}
	return all
}

// appendUnsettled appends a view of each message that the claim still answers for.
func (c *Claim) appendUnsettled(all []Span) []Span {
	for at := range c.Refs {
		if !c.abandoned && (c.lease == nil || c.lease.states[at.Position]&settled == 0) {
			all = append(all, c.spans[at.Span].one(int(at.Index)))
		}
	}
	return all
}

// emptyWaiting appends every unclaimed message to all, but returns delayed ones apart, soonest first.
func (q *Queue) emptyWaiting(all []Span) (_, delayed []Span) {
	for q.fifo.n > 0 {
		all = append(all, q.cut(q.fifo.at(0).len()))
	}
	a := q.parked
	if a == nil {
		return all, nil
	}
	a.gatherUntil = time.Time{}
	for _, p := range slices.Backward(slices.Collect(q.heaps)) { // Lanes go first, or they would let messages out.
		for p.Len() > 0 {
			h := p.top()
			q.unhold(h)
			if h.delayed {
				h.past = &history{due: h.due}
				delayed = append(delayed, h.Span)
			} else {
				all = append(all, h.Span)
			}
		}
	}
	slices.SortStableFunc(delayed, func(a, b Span) int { return a.past.due.Compare(b.past.due) })
	return all, delayed
}

func (q *Queue) dismissConsumers() {
	for _, c := range q.consumers {
		c.depart()
	}
	q.consumers = nil
}

// finishIfEmpty ends a queue that takes no more, once nothing in it is left to do.
func (q *Queue) finishIfEmpty() {
	if q.state == finished || q.unsettled() > 0 || q.workers > 0 {
		return
	}
	q.state = finished
	q.fifo = deque{}
	q.notify(Notice{Kind: QueueDone})
	q.dismissConsumers()
}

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

// Drop stops admissions and deliveries, and drops every message that no handler is working on.
func (q *Queue) Drop() {
	q.mu.Lock()
	defer q.unlock()
	q.dropAll()
}

func (q *Queue) refuseMore(state queueState) {
	q.closeTail()
	q.state = max(q.state, state)
	q.callAll()
}

func (q *Queue) dropAll() {
	for _, s := range q.evacuate(false) {
		q.drop(s)
	}
}

// abort ends the queue and returns what it has not settled, calls in progress included.
func (q *Queue) abort() []Item {
	q.mu.Lock()
	defer q.unlock()
	var items []Item
	for _, s := range q.evacuate(true) {
		q.handBack(&s)
		items = append(items, s.item())
	}
	return items
}

func (q *Queue) handBack(s *Span) {
	q.used = q.used.minus(s.load())
	q.counts.HandedBack++
}

// evacuate dismisses the consumers and empties the queue. It returns single messages in the order
// in which they would have been delivered, and keeps their batches from being recycled.
func (q *Queue) evacuate(calls bool) []Span {
	q.refuseMore(dropped)
	q.trim()
	all, delayed := q.evacuateWaiting(q.abandonClaims(calls))
	slices.SortFunc(all, compareSeq)
	if q.aside != nil {
		q.aside.lanes = elastic.Map[string, *lane]{}
	}
	q.dismissConsumers()
	return append(all, delayed...)
}

func compareSeq(a, b Span) int { return cmp.Compare(a.seq, b.seq) }

// abandonClaims takes back the loans, and with calls the claims of handlers too.
func (q *Queue) abandonClaims(calls bool) (all []Span) {
	for c, next := q.claims, (*Claim)(nil); c != nil; c = next {
		next = c.next
		if pulled := c.loan != nil; pulled || calls {
			all = c.appendUnsettled(all)
			c.abandoned = true
			if pulled {
				c.loan.stopTimer()
				q.dismiss(c)
			}
		}
	}
	return all
}

// appendUnsettled appends a view of each message that the claim still answers for.
func (c *Claim) appendUnsettled(all []Span) []Span {
	position := 0
	for _, s := range c.spans {
		for i := s.From; i < s.To && !c.abandoned; i, position = i+1, position+1 {
			if c.loan == nil || c.loan.leases[position]&settled == 0 {
				all = append(all, s.one(i))
			}
		}
	}
	return all
}

// evacuateWaiting appends every unclaimed message to all, but returns delayed ones apart, soonest first.
func (q *Queue) evacuateWaiting(all []Span) (_, delayed []Span) {
	for q.fifo.n > 0 {
		s := q.cut(q.fifo.at(0).len())
		all = s.appendEach(all)
	}
	a := q.aside
	if a == nil {
		return all, nil
	}
	a.gatherUntil = time.Time{}
	for _, p := range a.piles() {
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

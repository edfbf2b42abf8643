package backlog

import (
	"cmp"
	"slices"
	"time"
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
		q.used = q.used.minus(s.load())
		q.counts.HandedBack++
		items = append(items, s.item())
	}
	return items
}

// evacuate dismisses the consumers and empties the queue. It returns single messages in the order
// in which they would have been delivered, and keeps their batches from being recycled.
func (q *Queue) evacuate(calls bool) []Span {
	q.refuseMore(dropped)
	q.trim()
	all := q.abandonClaims(calls)
	for q.fifo.n > 0 {
		s := q.cut(q.fifo.at(0).len())
		for i := s.From; i < s.To; i++ {
			all = append(all, s.one(i))
		}
	}
	all, delayed := q.evacuateHeld(all)
	slices.SortFunc(all, func(a, b Span) int { return cmp.Compare(a.seq, b.seq) })
	q.dismissConsumers()
	return append(all, delayed...)
}

// abandonClaims takes back the claims from Take, and with calls those of handlers too.
func (q *Queue) abandonClaims(calls bool) (all []Span) {
	for c, next := q.claims, (*Claim)(nil); c != nil; c = next {
		next = c.next
		pulled := c.consumer.Handler == nil
		if c.abandoned || !pulled && !calls {
			continue
		}
		c.abandoned = true
		position := 0
		for _, s := range c.spans {
			for i := s.From; i < s.To; i, position = i+1, position+1 {
				if !pulled || !c.settled[position] {
					all = append(all, s.one(i))
				}
			}
		}
		if pulled {
			q.dismiss(c)
		}
	}
	return all
}

// evacuateHeld appends the held messages to all, and returns the delayed ones apart, soonest first.
func (q *Queue) evacuateHeld(all []Span) (_, delayed []Span) {
	a := q.aside
	if a == nil {
		return all, nil
	}
	empty := func(p *pile) {
		for p.Len() > 0 {
			h := p.top()
			if q.unfile(h); h.delayed {
				delayed = append(delayed, h.Span)
			} else {
				all = append(all, h.Span)
			}
		}
	}
	empty(&a.ready)
	empty(&a.timers)
	for _, l := range a.lanes {
		empty(&l.waiting)
	}
	a.lanes, a.gatherUntil = nil, time.Time{}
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

package backlog

import (
	"math"
	"time"
)

// This file puts messages into queues that have room for them, or a policy in its place.

// commit places the offer in every queue, and leaves its batch open if it can. It also returns
// the load that this may come to.
func (o *Offer) commit(h *Hub) (taken bool, load room) {
	to := o.To
	load = o.need(0)
	spare := room{MaxBatch, MaxBatchBytes}
	var route uint32 // a hash of to
	sparse := false
	for i, q := range to {
		route = route*31 + uint32(q.id)
		if q.state != accepting {
			spare.count = 0
			continue
		}
		if !taken {
			q.counts.Published += uint64(o.Total)
			taken = true
		}
		if o.selections != nil {
			for _, b := range o.selections[i] {
				o.place(q, b)
			}
		} else if sparse = sparse || q.isSparse(o.Batch.slot); !o.place(q, o.Batch) {
			spare.count = 0
		}
		if o.caller != nil {
			o.noteOverfill(h, q)
		}
		free := q.spare()
		spare = room{min(spare.count, free.count), min(spare.bytes, free.bytes)}
	}
	if o.selections == nil && o.Delay == 0 {
		to[0].learn(route, len(o.Batch.ends), sparse)
		if b := o.Batch; spare.count > 0 && len(b.ends) < cap(b.ends) {
			for _, q := range to {
				q.tail.Store(b)
			}
			load = room{cap(b.ends), load.bytes * int64(cap(b.ends)/load.count)}
			b.openTo(to, spare)
		}
	}
	return taken, load
}

// noteOverfill records what a handler's publish has meant for the outside publishers of q.
func (o *Offer) noteOverfill(h *Hub, q *Queue) {
	b := q.budgetFor(o.Delay > 0)
	if q.cfg.Overflow == Block && !q.capacity(b, outsiders).holds(b.used) {
		h.overfills.set(o.caller, q, int64(h.tickets.Load()))
	}
	if b.line != nil {
		b.line.overtake()
	}
}

// learn forecasts the next batch from the last one. Only a route that repeats while its messages
// queue up earns room for more.
func (q *Queue) learn(route uint32, n int, sparse bool) {
	forecast := int32(1)
	if route == q.lastRoute && !sparse {
		forecast = min(q.lastLen+int32(min(q.fifo.n-1, 1)), MaxBatch)
	}
	if q.forecast.Load() != forecast {
		q.forecast.Store(forecast)
	}
	q.lastRoute, q.lastLen = route, int32(n)
}

// isSparse reports whether the FIFO's batches have too many unused slots of this size.
func (q *Queue) isSparse(slot int) bool {
	return slot > WideSlot && q.fifo.slots-q.fresh.count*5/4 > 2*MaxBatchBytes/slot
}

// spare returns the room that later messages may fill without the queue hearing of each.
func (q *Queue) spare() room {
	if q.cfg.Limit > 0 || q.aside != nil && !q.aside.gatherUntil.IsZero() {
		return room{}
	}
	b := &q.budget
	free := q.capacity(b, outsiders).minus(b.used)
	if b.line != nil {
		return free.minus(b.line.need[outsiders])
	}
	return free
}

// allowed returns how many more new messages the queue's limit lets it take.
func (q *Queue) allowed() int {
	if q.cfg.Limit == 0 {
		return math.MaxInt
	}
	return q.cfg.Limit - q.setAside().admitted
}

// spanOf returns as much of a batch of new messages as the queue takes. If that reaches its limit,
// the caller has to retireIfSpent.
func (q *Queue) spanOf(b *Batch) Span {
	s := Span{To: min(len(b.ends), q.allowed()), batch: b}
	if q.cfg.Limit > 0 {
		q.aside.admitted += s.len()
	}
	return s
}

func (q *Queue) retireIfSpent() {
	if q.allowed() == 0 && q.state == accepting {
		for _, c := range q.consumers {
			c.spent = true
		}
		q.refuseMore(retired)
		q.notify(Notice{Kind: Spent})
	}
}

// place adds a batch to a queue, or applies the overflow policy and reports false.
func (o *Offer) place(q *Queue, b *Batch) (whole bool) {
	s := Span{To: len(b.ends), batch: b}
	if o.Total > 0 { // a redriven message has been counted before
		s = q.spanOf(b)
	}
	due := o.due
	if o.Delay > 0 {
		if b.delayed = true; q.stepped() {
			due = q.now().Add(o.Delay)
		}
	}
	whole = q.cfg.Overflow == Block || q.state == accepting && q.hasRoomFor(&s)
	if b.refs.Add(1); whole {
		q.accept(s, due)
	} else {
		q.overflow(s, due)
	}
	q.retireIfSpent()
	return whole
}

func (q *Queue) hasRoomFor(s *Span) bool {
	return q.fits(q.budgetFor(s.batch.delayed), outsiders, s.cost(), room{})
}

// accept takes a span with its reference, to join the FIFO when due.
func (q *Queue) accept(s Span, due time.Time) {
	if s.len() == 0 {
		return
	}
	q.charge(&s)
	if due.IsZero() {
		q.push(s)
		return
	}
	a := q.setAside()
	p := &a.timers
	if s.batch.Late || s.batch.delayed && q.hub.phase.Load() != running {
		p = &a.late
	}
	// The span's reference is never released, since other queues may have yet to take theirs.
	for s.seq = q.nextSeq; s.len() > 0; s.skip(1) {
		q.nextSeq++
		q.file(&held{Span: s.detach(), due: due, delayed: true}, p)
	}
}

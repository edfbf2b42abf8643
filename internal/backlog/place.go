package backlog

import (
	"math"
	"time"
)

// This file puts messages into queues that have room for them, or a policy in its place.

// commit places the admission in every queue, and leaves its block open if it can. It also returns
// the load that this may come to.
func (a *Admission) commit(h *Scheduler) (taken bool, load amount) {
	to := a.To
	load = a.need(0)
	room := amount{MaxBlock, MaxBlockBytes}
	var route uint32 // a hash of to
	sparse := false
	for i, q := range to {
		route, q.pool = route*31+uint32(q.id), a.pool
		if q.state != accepting {
			room.count = 0
			continue
		}
		if !taken {
			q.counts.Published += uint64(a.Total)
			taken = true
		}
		if a.selections != nil {
			for _, b := range a.selections[i] {
				a.place(q, b)
			}
		} else if sparse = sparse || q.isSparse(a.Block.slot); !a.place(q, a.Block) {
			room.count = 0
		}
		if a.caller != nil {
			a.noteOverfill(h, q)
		}
		free := q.freeRoom()
		room = amount{min(room.count, free.count), min(room.bytes, free.bytes)}
	}
	if a.selections == nil && a.Delay == 0 {
		to[0].learn(route, len(a.Block.ends), sparse)
		if b := a.Block; room.count > 0 && len(b.ends) < cap(b.ends) {
			for _, q := range to {
				q.tail.Store(b)
			}
			load = amount{cap(b.ends), load.bytes * int64(cap(b.ends)/load.count)}
			b.openTo(to, room)
		}
	}
	return taken, load
}

// noteOverfill records what a handler's publish has meant for the outside publishers of q.
func (a *Admission) noteOverfill(h *Scheduler, q *Queue) {
	b := q.budgetFor(a.Delay > 0)
	if q.cfg.Overflow == Wait && !q.capacity(b, outsiders).holds(b.used) {
		h.overfills.set(a.caller, q, int64(h.tickets.Load()))
	}
	if b.line != nil {
		b.line.overtake()
	}
}

// learn forecasts the next block from the last one. Only a route that repeats while its messages
// queue up earns room for more.
func (q *Queue) learn(route uint32, n int, sparse bool) {
	forecast := int32(1)
	if route == q.lastRoute && !sparse {
		forecast = min(q.lastLen+int32(min(q.fifo.n-1, 1)), MaxBlock)
	}
	if q.forecast.Load() != forecast {
		q.forecast.Store(forecast)
	}
	q.lastRoute, q.lastLen = route, int32(n)
}

// isSparse reports whether the FIFO's blocks have too many unused slots of this size.
func (q *Queue) isSparse(slot int) bool {
	return slot > WideSlot && int(q.fifo.slots)-q.fresh.count*5/4 > 2*MaxBlockBytes/slot
}

// freeRoom returns the room that later messages may fill without the queue hearing of each.
func (q *Queue) freeRoom() amount {
	if q.cfg.Limit > 0 || q.parked != nil && !q.parked.gatherUntil.IsZero() {
		return amount{}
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
	return q.cfg.Limit - q.ensureParked().admitted
}

// spanOf returns as much of a block of new messages as the queue takes. If that reaches its limit,
// the caller has to retireAtLimit.
func (q *Queue) spanOf(b *Block) Span {
	s := Span{bounds: between(0, min(len(b.ends), q.allowed())), block: b}
	if q.cfg.Limit > 0 {
		q.parked.admitted += s.len()
	}
	return s
}

func (q *Queue) retireAtLimit() {
	if q.allowed() == 0 && q.state == accepting {
		for _, c := range q.consumers {
			c.atLimit = true
		}
		q.refuseMore(retired)
		q.notify(Notice{Kind: LimitReached})
	}
}

// place adds a block to a queue, or applies the overflow policy and reports false.
func (a *Admission) place(q *Queue, b *Block) (whole bool) {
	s := Span{bounds: between(0, len(b.ends)), block: b}
	if a.Total > 0 { // a redriven message has been counted before
		s = q.spanOf(b)
	}
	due := a.due
	if a.Delay > 0 {
		if b.delayed = true; q.shuffled() {
			due = q.now().Add(a.Delay)
		}
	}
	if a.inPlace(q) {
		b.delayed, whole = a.Replaces.span.block.delayed, true
		q.unstore(a.Replaces)
	}
	whole = whole || q.cfg.Overflow == Wait || q.state == accepting && q.hasRoomFor(&s)
	if b.refs.Add(1); whole {
		q.accept(s, due)
	} else {
		q.overflow(s, due)
	}
	q.retireAtLimit()
	return whole
}

func (q *Queue) hasRoomFor(s *Span) bool {
	return q.fits(q.budgetFor(s.block.delayed), outsiders, s.cost(), amount{})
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
	a := q.ensureParked()
	p := &a.timers
	if s.block.Late || s.block.delayed && q.scheduler.phase.Load() != running {
		p = &a.late
	}
	// The span's reference is never released, since other queues may have yet to take theirs.
	for s.seq = q.nextSeq; s.len() > 0; s.skip(1) {
		q.nextSeq++
		q.file(&held{Span: s.detach(), due: due, delayed: true}, p)
	}
}

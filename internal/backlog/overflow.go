package backlog

import "time"

// overflow admits messages one by one, dropping as the policy says. The span's reference is never
// released, since notices refer to its block.
func (q *Queue) overflow(rest Span, due time.Time) {
	if q.cfg.Overflow == Evict && q.state == accepting {
		q.evicted.Store(true)
		q.notify(Notice{Kind: Evicted})
		q.dropAll()
	}
	for rest.len() > 0 {
		s := rest.split(1)
		fits := func() bool { return q.state == accepting && q.hasRoomFor(&s) }
		for again := q.cfg.Overflow == DropOldest; again && !fits(); {
			again = q.dropOldest(s.block.delayed)
		}
		if fits() {
			q.accept(s, due)
		} else {
			q.charge(&s)
			q.drop(s)
		}
	}
}

// dropOldest drops the oldest message of one budget that is neither claimed nor a dead letter, and
// reports whether there was one.
func (q *Queue) dropOldest(delayed bool) bool {
	for {
		var oldest *held
		if q.parked != nil && q.parked.byAgeOf(delayed).Len() > 0 {
			oldest = q.parked.byAgeOf(delayed).top()
		}
		switch {
		case oldest != nil && (q.fifo.n == 0 || oldest.seq < q.fifo.at(0).seq):
			q.unhold(oldest)
			q.drop(oldest.Span)
		case q.fifo.n == 0:
			return false
		case q.fifo.at(0).block.delayed == delayed:
			q.drop(q.cut(1))
		default:
			q.holdFirst() // out of the way, in its order
			continue
		}
		return true
	}
}

// drop gives up the one message of s, whose reference passes to the notice.
func (q *Queue) drop(s Span) {
	q.refund(&s)
	q.counts.Dropped++
	q.notify(Notice{Kind: Dropped, Entry: s.entry()})
}

// Evicted reports whether the queue has overflowed under Evict. It may know before the notice comes.
func (q *Queue) Evicted() bool { return q.evicted.Load() }

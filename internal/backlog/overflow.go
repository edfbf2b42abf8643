package backlog

import "time"

// overflow admits the messages of b one by one, dropping as the policy says.
func (q *Queue) overflow(b *Batch, due time.Time) {
	if q.cfg.Overflow == Evict && q.state == accepting {
		q.evicted.Store(true)
		q.notify(Notice{Kind: Evicted})
		q.dropAll()
	}
	b.refs.Add(1) // never released: notices refer to the batch
	for rest := (Span{To: len(b.ends), batch: b}); rest.len() > 0; {
		s := rest.split(1)
		fits := func() bool { return q.state == accepting && q.admits(s.load(), false, nil) }
		for q.cfg.Overflow == DropOldest && !fits() && q.hasDroppable() {
			q.dropOldest()
		}
		if fits() {
			q.acceptSpan(s, due)
			continue
		}
		q.used = q.used.plus(s.load())
		q.counts.Accepted++
		q.drop(s)
	}
}

func (q *Queue) hasDroppable() bool {
	return q.fifo.n > 0 || q.aside != nil && q.aside.elders.Len() > 0
}

// dropOldest drops the oldest message that is neither claimed nor a dead letter.
func (q *Queue) dropOldest() {
	if a := q.aside; a == nil || a.elders.Len() == 0 || q.fifo.n > 0 && q.fifo.at(0).seq < a.elders.top().seq {
		q.drop(q.cut(1))
		return
	}
	h := q.aside.elders.top()
	q.unhold(h)
	q.drop(h.Span)
}

// drop gives up the one message of s, whose reference passes to the notice.
func (q *Queue) drop(s Span) {
	q.used = q.used.minus(s.load())
	q.counts.Dropped++
	q.notify(Notice{Kind: Dropped, Item: s.item()})
}

// Evicted reports whether the queue has overflowed under Evict. It may know before the notice comes.
func (q *Queue) Evicted() bool { return q.evicted.Load() }

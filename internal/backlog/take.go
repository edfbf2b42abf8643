package backlog

import (
	"context"
	"errors"
	"time"
)

// maxPinned bounds what a queue's loans keep alive together. One unsettled message keeps all the
// batches of its loan, so past this each message is copied out and lent by itself.
const maxPinned = 4 * MaxBatchBytes

// Take waits for messages and claims up to limit of them, one per key at most. It appends their
// loans, oldest first. During a shutdown it serves only handlers.
func (c *Consumer) Take(ctx context.Context, limit int, loans []*Loan) ([]*Loan, error) {
	h := c.q.hub
	stopping := h.stopping // nil once the caller is known to be a handler
	for waited := false; ; {
		taken, err := c.tryTake(limit, loans, waited, stopping == nil)
		switch waited = err == nil; {
		case errors.Is(err, ErrClosed) && !h.Refuses(ctx):
			stopping = nil
			continue
		case len(taken) > len(loans) || err != nil:
			return taken, err
		}
		select {
		case <-c.puller.arrival:
		case <-stopping:
		case <-ctx.Done():
			c.q.mu.Lock()
			c.addWaiting(-1)
			c.q.unlock()
			return nil, ctx.Err()
		}
	}
}

func (c *Consumer) addWaiting(n int) {
	c.puller.waiting += n
	c.requeue()
}

// tryTake returns no new loan and no error if the caller is to wait, and has then counted it.
func (c *Consumer) tryTake(limit int, loans []*Loan, waited, byHandler bool) ([]*Loan, error) {
	q := c.q
	q.mu.Lock()
	defer q.unlock()
	if waited {
		c.addWaiting(-1)
	}
	if c.left {
		c.signal() // for the next one that waits
	}
	switch phase := q.hub.phase.Load(); {
	case phase == closed || phase == draining && !byHandler:
		return nil, ErrClosed
	case c.left:
		return nil, ErrGone
	}
	c.puller.lastLimit = min(limit, q.cfg.Messages)
	if !c.paused && q.hasWork() {
		if l := q.newLoan(time.Now()); q.take(&l.Claim, c, room{limit, unlimited}) {
			return q.lend(l, loans), nil
		}
	}
	c.addWaiting(1)
	return loans, nil
}

func (q *Queue) newLoan(start time.Time) *Loan {
	l := &Loan{Start: start}
	l.q, l.loan, l.spans = q, l, l.fewSpans[:0]
	return l
}

// lend opens the leases of a loan, or of one for each of its messages, and appends those.
func (q *Queue) lend(l *Loan, loans []*Loan) []*Loan {
	var pins int64
	if l.open > 1 || cap(l.spans[0].batch.ends) > 1 {
		for i := range l.spans {
			pins += l.spans[i].batch.Footprint()
		}
	}
	if int64(q.pinned)+pins <= maxPinned {
		l.pins, q.pinned = int32(pins), q.pinned+int32(pins)
		l.leases = append(l.fewLeases[:0], make([]lease, l.open)...)
		return append(loans, l)
	}
	for _, s := range l.spans {
		for ; s.len() > 0; s.skip(1) {
			own := q.newLoan(l.Start)
			own.consumer, own.leases = l.consumer, own.fewLeases[:1]
			own.add(s.detach())
			q.enter(&own.Claim)
			loans = append(loans, own)
		}
	}
	l.releaseSpans()
	l.end()
	return loans
}

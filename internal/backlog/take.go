package backlog

import (
	"context"
	"errors"
	"time"

	"github.com/mq/mq/internal/process"
)

// maxPinned bounds what a queue's leases keep alive together. One unsettled message keeps all the
// blocks of its lease, so past this each message is copied out and leased by itself.
const maxPinned = 4 * MaxBlockBytes

// Take waits for messages and claims up to limit of them, one per key at most. It appends their
// leases, oldest first. During a shutdown it serves only handlers.
func (c *Consumer) Take(ctx context.Context, limit int, leases []*Lease) ([]*Lease, error) {
	h := c.q.scheduler
	stopping := h.stopping // nil once the caller is known to be a handler
	for waited := false; ; {
		taken, err := c.tryTake(limit, leases, waited, stopping == nil)
		switch waited = err == nil; {
		case errors.Is(err, ErrClosed) && !h.Refuses(ctx):
			stopping = nil
			continue
		case len(taken) > len(leases) || err != nil:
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

// tryTake returns no new lease and no error if the caller is to wait, and has then counted it.
func (c *Consumer) tryTake(limit int, leases []*Lease, waited, byHandler bool) ([]*Lease, error) {
	q := c.q
	q.mu.Lock()
	defer q.unlock()
	if waited {
		c.addWaiting(-1)
	}
	if c.left {
		c.signal() // for the next one that waits
	}
	switch phase := q.scheduler.phase.Load(); {
	case phase == closed || phase == draining && !byHandler:
		return nil, ErrClosed
	case c.left:
		return nil, ErrGone
	}
	c.puller.lastLimit = min(limit, q.cfg.Messages)
	if !c.paused && q.hasWork() {
		if l := q.newLease(process.Now()); q.take(&l.Claim, c, amount{limit, unlimited}) {
			return q.open(l, leases), nil
		}
	}
	c.addWaiting(1)
	return leases, nil
}

func (q *Queue) newLease(start time.Time) *Lease {
	l := &Lease{Start: start}
	l.q, l.lease, l.spans = q, l, l.fewSpans[:0]
	return l
}

// open appends a new lease or, if that would keep too much alive, one for each of its messages.
func (q *Queue) open(l *Lease, leases []*Lease) []*Lease {
	var pins int64
	if l.open > 1 || cap(l.spans[0].block.ends) > 1 {
		for i := range l.spans {
			pins += l.spans[i].block.Footprint()
		}
	}
	if int64(q.pinned)+pins <= maxPinned {
		l.pins, q.pinned = int32(pins), q.pinned+int32(pins)
		l.states = append(l.fewStates[:0], make([]leaseState, l.open)...)
		return append(leases, l)
	}
	for _, s := range l.spans {
		for ; s.len() > 0; s.skip(1) {
			own := q.newLease(l.Start)
			own.consumer, own.states = l.consumer, own.fewStates[:1]
			own.add(s.detach())
			q.enter(&own.Claim)
			leases = append(leases, own)
		}
	}
	l.releaseSpans()
	l.end()
	return leases
}

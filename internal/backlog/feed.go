package backlog

import (
	"context"
	"time"
)

// This file serves a queue that is the near end of a longer one, on a broker.

// demand is a feeder that waits for the queue to want more.
type demand struct {
	floor int
	met   chan int
}

// AwaitDemand waits until the queue's consumers will soon run out of messages that they can start,
// and returns how many more it wants. It aims at twice what they take at once, or at floor.
// Messages that wait for a retry, a delay or their key count only against the capacity.
func (q *Queue) AwaitDemand(ctx context.Context, floor int) (int, error) {
	d := &demand{floor, make(chan int, 1)}
	q.mu.Lock()
	q.setAside().demand = d
	q.unlock()
	select {
	case n := <-d.met:
		return n, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (q *Queue) answerDemand() {
	a := q.aside
	appetite := 0
	for _, c := range q.consumers {
		appetite += c.appetite()
	}
	window := max(a.demand.floor, 2*min(appetite, q.cfg.Messages))
	startable := q.fresh.count + a.ready.Len()
	if q.run != nil {
		startable += q.run.open
	}
	free := q.capacity(false).minus(q.used)
	if appetite > 0 && startable <= window/2 && free.count > 0 && free.bytes > 0 {
		a.demand.met <- min(window-startable, free.count)
		a.demand = nil
	}
}

// appetite returns how many messages the consumer takes at once.
func (c *Consumer) appetite() int {
	switch {
	case c.paused:
		return 0
	case c.Handler == nil:
		return c.lastLimit
	case c.Batching != nil:
		return min(c.Concurrency, 1<<15) * min(c.Batching.Count, 1<<15)
	default:
		return c.Concurrency
	}
}

// Feed adds messages that AwaitDemand has asked for, to join the FIFO when due. Once the queue is
// retired it ignores them.
func (q *Queue) Feed(b *Batch, due time.Time) {
	q.mu.Lock()
	defer q.unlock()
	if q.state == accepting {
		q.accept(b, due)
	}
}

// Withdraw hands back every message, since the far end will deliver them again. A claimed one
// keeps its key busy until it is settled, and is not tried again.
func (q *Queue) Withdraw() {
	q.mu.Lock()
	defer q.unlock()
	q.sync()
	q.setAside().withdrawn = q.nextSeq
	all, delayed := q.evacuateWaiting(nil)
	for _, s := range append(all, delayed...) {
		q.handBack(&s)
	}
}

package backlog

import (
	"context"
	"time"

	"github.com/mq/mq/internal/stackmark"
)

// This file serves a queue that is the near end of a longer one, on a broker.

// A Prefetch says how far a feeder reads ahead: twice what the consumers take at once, or Floor.
type Prefetch struct {
	Floor int
	Eager bool // also while no consumer takes any
}

// prefetch is a feeder that waits for the queue to want more.
type prefetch struct {
	Prefetch
	met chan int
}

// AwaitPrefetch waits until the queue's consumers will soon run out of messages that they can start,
// and returns how many more it wants. Messages that wait for a retry, a delay or their key count
// only against the capacity.
func (q *Queue) AwaitPrefetch(ctx context.Context, ahead Prefetch) (int, error) {
	d := &prefetch{ahead, make(chan int, 1)}
	q.mu.Lock()
	q.ensureParked().prefetch = d
	q.unlock()
	select {
	case n := <-d.met:
		return n, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (q *Queue) answerPrefetch() {
	a := q.parked
	atOnce := 0
	for _, c := range q.consumers {
		if !c.paused {
			atOnce = min(atOnce+min(c.AtOnce(), q.cfg.Messages), q.cfg.Messages)
		}
	}
	window := max(a.prefetch.Floor, 2*atOnce)
	startable := q.fresh.count + a.ready.Len() + a.due.Len()
	if q.run != nil {
		startable += q.run.open
	}
	free := q.capacity(&q.budget, outsiders).minus(q.budget.used)
	if (atOnce > 0 || a.prefetch.Eager) && startable <= window/2 && free.count > 0 && free.bytes > 0 {
		a.prefetch.met <- min(window-startable, free.count)
		a.prefetch = nil
	}
}

// AtOnce returns how many messages the consumer takes at once. Once the consumer is attached, the
// caller must hold the queue's lock.
func (c *Consumer) AtOnce() int {
	switch {
	case c.puller != nil:
		return c.puller.lastLimit
	case c.Batching != nil:
		return min(int(c.Concurrency), 1<<15) * min(c.Batching.Count, 1<<15)
	default:
		return int(c.Concurrency)
	}
}

// RunAsHandler calls f, which may run users' code that a shutdown has to wait for.
func (q *Queue) RunAsHandler(f func()) {
	q.scheduler.feeders.Add(1)
	defer q.scheduler.feeders.Add(-1)
	stackmark.Run(q.scheduler.mark, f)
}

// Feed adds messages that AwaitPrefetch has asked for, to join the FIFO when due. Delayed ones count
// like any other, since the far end bounds them all together. A retired queue ignores them.
func (q *Queue) Feed(b *Block, due time.Time) {
	q.mu.Lock()
	defer q.unlock()
	if q.state == accepting {
		b.refs.Add(1)
		q.accept(q.spanOf(b), due)
		q.retireAtLimit()
	}
}

// Withdraw hands back every message, since the far end will deliver them again. One in a
// handler's call keeps its key busy until it is settled, and is not tried again.
func (q *Queue) Withdraw() {
	q.mu.Lock()
	defer q.unlock()
	q.sync()
	q.ensureParked().withdrawn = q.nextSeq
	all, delayed := q.emptyWaiting(nil)
	for _, s := range append(all, delayed...) {
		q.handBack(&s)
	}
	for _, s := range q.abandonClaims(false) {
		q.apply(s, &Verdict{Outcome: Return}, nil)
	}
}

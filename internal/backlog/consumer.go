package backlog

import (
	"slices"
	"time"
)

// A Handler works through claims, on the queue's goroutines. It must not panic. If it calls
// Goexit, the verdicts given so far stand.
type Handler interface{ Handle(*Claim) }

// Batching closes a batch at Count messages, at Bytes, or Wait after it could have begun.
type Batching struct {
	Count int
	Bytes int64
	Wait  time.Duration
}

// A Consumer takes claims from one queue. Its exported fields are fixed before it is attached.
type Consumer struct {
	Handler     Handler   // nil for a consumer that calls Take
	Batching    *Batching // nil for runs of single messages
	Concurrency int
	Done        func() // called once it has left and settled its last claim, with no lock held

	q         *Queue
	claimed   int
	lastLimit int // of Take
	paused    bool
	left      bool
	arrival   chan struct{} // holds a token while a Take should look again
}

// Attach adds a consumer, and reports false if the queue is retired.
func (q *Queue) Attach(c *Consumer) bool {
	q.mu.Lock()
	defer q.unlock()
	if q.state != accepting {
		return false
	}
	c.q = q
	if c.Handler == nil {
		c.arrival = make(chan struct{}, 1)
	}
	q.consumers = append(q.consumers, c)
	c.enlist(1)
	return true
}

// enlist adds the consumer to the queue's tallies, or with sign -1 takes it out.
func (c *Consumer) enlist(sign int) {
	switch {
	case c.paused || c.left:
	case c.Handler == nil:
		c.q.pullers += sign
	default:
		c.q.pushers += sign
		c.q.slots += sign * (c.Concurrency - c.claimed)
	}
}

func (c *Consumer) addClaims(n int) {
	c.claimed += n
	if c.Handler != nil && !c.paused && !c.left {
		c.q.slots -= n
	}
	if c.left && c.claimed == 0 {
		c.q.notify(Notice{done: c.Done})
	}
}

// SetPaused stops or restarts the consumer. Its calls in progress go on.
func (c *Consumer) SetPaused(paused bool) {
	c.q.mu.Lock()
	defer c.q.unlock()
	c.q.trim()
	c.enlist(-1)
	c.paused = paused
	c.enlist(1)
}

// Leave takes the consumer off its queue, which keeps its messages.
func (c *Consumer) Leave() {
	q := c.q
	q.mu.Lock()
	defer q.unlock()
	if i := slices.Index(q.consumers, c); i >= 0 {
		q.trim()
		q.consumers = slices.Delete(q.consumers, i, i+1)
		c.depart()
	}
}

func (c *Consumer) depart() {
	c.enlist(-1)
	c.left = true
	c.addClaims(0)
	c.signal()
}

func (c *Consumer) signal() {
	select {
	case c.arrival <- struct{}{}:
	default:
	}
}

// dispatch gets waiting work noticed. One worker seeks at a time, and starts the next when it has
// found a claim, so workers grow with the backlog and no faster.
func (q *Queue) dispatch() {
	if !q.hasWork() {
		return
	}
	if q.pullers > 0 {
		for _, c := range q.consumers {
			if c.Handler == nil && !c.paused {
				c.signal()
			}
		}
	}
	if !q.seeking && q.nextConsumer() != nil {
		q.seeking = true
		q.workers++
		q.hub.request(q)
	}
}

// nextConsumer returns the consumer whose turn it is to start a call, or nil.
func (q *Queue) nextConsumer() *Consumer {
	if q.slots == 0 || q.cfg.Strict && q.claims != nil || q.stepped() && !q.permit || q.hub.halted.Load() {
		return nil
	}
	for range q.consumers {
		if q.turn >= len(q.consumers) {
			q.turn = 0
		}
		c := q.consumers[q.turn]
		if c.Handler != nil && !c.paused && c.claimed < c.Concurrency && !q.gathering(c.Batching) {
			return c
		}
		q.turn++
	}
	return nil
}

// gathering reports whether a batch should wait for more messages, and starts its clock.
func (q *Queue) gathering(b *Batching) bool {
	if b == nil || b.Wait == 0 {
		return false
	}
	q.closeTail()
	a := q.setAside()
	moreCanCome := q.state == accepting && q.hub.phase.Load() == running &&
		q.line == nil && q.used.count < q.cfg.Messages
	if a.gathered || !moreCanCome || q.hasReady() || q.fresh.count >= b.Count || q.fresh.bytes >= b.Bytes {
		return false
	}
	if a.gatherUntil.IsZero() {
		a.gatherUntil = time.Now().Add(b.Wait)
	}
	return true
}

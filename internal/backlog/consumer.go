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
	Limit       int       // if positive, it leaves once it has been given so many more messages
	Done        func()    // called once it has left and settled its last claim, with no lock held
	Concurrency int32

	// The rest, and Limit from then on, is under the lock of q.
	claimed    int32
	q          *Queue
	prev, next *Consumer // in the queue's ring of free handlers, or of receivers
	puller     *puller   // nil if it has a handler
	untracked  int32     // claims from before tracked was set
	tracked    bool
	paused     bool
	left       bool
	atLimit    bool // it has reached its own limit, or its queue's
}

// puller is the part of a consumer that calls Take.
type puller struct {
	arrival   chan struct{} // holds a token while a Take should look again
	waiting   int           // calls of Take
	lastLimit int
}

func (c *Consumer) isWaiting() bool { return c.puller != nil && c.puller.waiting > 0 }

// A ring is consumers in the order of their turns. It spares a search among those that are busy or idle.
type ring struct{ first *Consumer }

func (r *ring) pushBack(c *Consumer) {
	if r.first == nil {
		r.first, c.prev, c.next = c, c, c
		return
	}
	c.prev, c.next = r.first.prev, r.first
	c.prev.next, c.next.prev = c, c
}

func (r *ring) remove(c *Consumer) {
	switch {
	case c.next == c:
		r.first = nil
	case r.first == c:
		r.first = c.next
	}
	c.prev.next, c.next.prev = c.next, c.prev
	c.prev, c.next = nil, nil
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
		c.puller = &puller{arrival: make(chan struct{}, 1)}
	}
	q.consumers = append(q.consumers, c)
	c.count(1)
	c.requeue()
	return true
}

// count adds the consumer to the queue's counts, or with sign -1 takes it out.
func (c *Consumer) count(sign int32) {
	switch {
	case c.paused || c.left:
	case c.Handler == nil:
		c.q.pullers += sign
	default:
		c.q.pushers += sign
	}
}

// requeue puts the consumer at the end of its ring if it could take a claim now, and else out of it.
func (c *Consumer) requeue() {
	r, able := &c.q.free, c.claimed < c.Concurrency
	if c.Handler == nil {
		r, able = &c.q.receivers, c.isWaiting()
	}
	if c.next != nil {
		r.remove(c)
	}
	if able && !c.paused && !c.left {
		r.pushBack(c)
	}
}

func (c *Consumer) addClaims(n int32) {
	c.claimed += n
	if n > 0 || c.next == nil || c.left {
		c.requeue()
	}
	if c.left && c.claimed == 0 {
		c.q.notify(Notice{done: c.Done})
	}
}

// ReachedLimit reports whether the consumer has ended by a limit. It may be called only within or after Done.
func (c *Consumer) ReachedLimit() bool { return c.atLimit }

// InUntrackedCall reports whether a claim is in progress that the consumer took before this was
// first asked. All later ones are Tracked, and their handler has to tell by itself when a call ends.
func (c *Consumer) InUntrackedCall() bool {
	q := c.q
	q.mu.Lock()
	defer q.unlock()
	if !c.tracked {
		c.tracked = true
		q.trim()
		for claim := q.claims; claim != nil; claim = claim.next {
			if claim.consumer == c {
				c.untracked++
			}
		}
	}
	return c.untracked > 0
}

// Tracked reports whether the claim was taken after its consumer's first InUntrackedCall.
func (c *Claim) Tracked() bool { return c.tracked }

// SetPaused stops or restarts the consumer. Its calls in progress go on.
func (c *Consumer) SetPaused(paused bool) {
	c.q.mu.Lock()
	defer c.q.unlock()
	c.q.trim()
	c.count(-1)
	c.paused = paused
	c.count(1)
	c.requeue()
}

// Leave takes the consumer off its queue, which keeps its messages.
func (c *Consumer) Leave() {
	c.q.mu.Lock()
	defer c.q.unlock()
	c.q.trim()
	c.leave()
}

func (c *Consumer) leave() {
	if i := slices.Index(c.q.consumers, c); i >= 0 {
		c.q.consumers = slices.Delete(c.q.consumers, i, i+1)
		c.depart()
	}
}

func (c *Consumer) depart() {
	c.count(-1)
	c.left = true
	c.addClaims(0)
	c.signal()
}

func (c *Consumer) signal() {
	if c.puller == nil {
		return
	}
	select {
	case c.puller.arrival <- struct{}{}:
	default:
	}
}

// dispatch gets waiting work noticed. One worker seeks at a time, and starts the next when it has
// found a claim, so workers grow with the backlog and no faster.
func (q *Queue) dispatch() {
	if !q.hasWork() {
		return
	}
	if c := q.receivers.first; c != nil { // Its Take signals the next.
		c.signal()
	}
	if !q.seeking && q.nextConsumer() != nil {
		q.seeking = true
		q.workers++
		q.scheduler.pools[q.pool].request(q)
	}
}

// nextConsumer returns the consumer whose turn it is to start a call, or nil.
func (q *Queue) nextConsumer() *Consumer {
	if q.free.first == nil || q.cfg.Strict && q.claims != nil || q.shuffled() && !q.permit || q.scheduler.halted.Load() {
		return nil
	}
	for c := q.free.first; ; {
		if !q.gathering(c.Batching) {
			return c
		}
		if c = c.next; c == q.free.first {
			return nil
		}
	}
}

// gathering reports whether a batch should wait for more messages, and starts its clock.
func (q *Queue) gathering(b *Batching) bool {
	if b == nil || b.Wait == 0 {
		return false
	}
	q.closeTail()
	a := q.ensureParked()
	moreCanCome := q.state == accepting && q.scheduler.phase.Load() == running &&
		q.budget.line == nil && a.delays.line == nil && q.budget.used.count < q.cfg.Messages
	if a.gathered || !moreCanCome || q.hasReady() || q.fresh.count >= b.Count || q.fresh.bytes >= b.Bytes {
		return false
	}
	if a.gatherUntil.IsZero() {
		a.gatherUntil = time.Now().Add(b.Wait)
	}
	return true
}

package backlog

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

// ErrClosed says that the hub has shut down, or has begun to.
var ErrClosed = errors.New("closed")

// Why a publisher gave up on a full queue, when it was not its context.
var (
	errNoWait      = errors.New("the publish timeout is 0")
	errTimeout     = errors.New("no room came free within the publish timeout")
	errOnlyLetters = errors.New("it holds nothing but dead letters; read, redrive or discard them")
	errOwnQueue    = errors.New("its own handler has filled it to twice its capacity")
	errCycle       = errors.New("its handler is waiting for room in this handler's backlog, and both are at twice their capacity")
	errUnserved    = errors.New("the bus is shutting down and no handler is left to make room")
	errNeverFits   = errors.New("the batch is larger than its whole capacity")
)

// minHold is the least time for which a waiter keeps its places.
const minHold = 10 * time.Millisecond

// FullError says that Queue had no room for an offer.
type FullError struct {
	Queue *Queue
	Cause error
}

func (e *FullError) Error() string { return e.Cause.Error() }

// An Offer is new messages on their way into queues.
type Offer struct {
	Part
	Total int           // distinct messages to count as published
	Delay time.Duration // until they join the FIFO
	Wait  time.Duration

	selections [][]*Batch // in place of Batch: for each queue, its own

	// What has been learnt while placing it:
	due        time.Time // zero without a delay
	class      class
	lingered   bool
	identified bool
	caller     *Queue // whose handler is publishing
	waiter     *waiter
}

// A Part is a batch and the queues that it is for, which are sorted by Compare.
type Part struct {
	Batch *Batch
	To    []*Queue
}

// Combine makes one offer of several parts.
func Combine(parts []Part) (o Offer) {
	if len(parts) == 1 {
		return Offer{Part: parts[0]}
	}
	selections := make(map[*Queue][]*Batch)
	for _, p := range parts {
		for _, q := range p.To {
			selections[q] = append(selections[q], p.Batch)
		}
	}
	o.To = slices.SortedFunc(maps.Keys(selections), Compare)
	for _, q := range o.To {
		o.selections = append(o.selections, selections[q])
	}
	return o
}

// Offer admits the messages to all of the queues or to none. It waits for room, and reports whether
// any queue was still there to take them. The batches are the engine's from then on.
func (h *Hub) Offer(ctx context.Context, o *Offer) (bool, error) {
	to := o.To
	var timeout *time.Timer
	var began time.Time
	var lapse <-chan time.Time // nil unless the waiter is holding
	var expired error
	if o.class = outsiders; o.Delay > 0 {
		o.due = time.Now().Add(o.Delay)
	}
	for {
		lockAll(to)
		short, err := o.check(h)
		if err == nil && short == nil {
			o.waiter.leave()
			taken, load := o.commit(h)
			pulled := to[0].pullers > 0 // one queue tells well enough
			unlockAll(to)
			h.crew.pace(load, pulled)
			return taken, nil
		}
		if err == nil && !o.lingered && o.Wait > 0 {
			unlockAll(to)
			o.lingered = true
			short[0].q.linger()
			continue
		}
		if !o.identified { // a handler may be let in where others are not
			unlockAll(to)
			if o.caller, o.identified = h.Caller(ctx), true; o.caller != nil {
				o.class = handlers
			}
			continue
		}
		if err == nil {
			err = o.lineUp(h, short, expired)
		}
		if err != nil {
			o.waiter.leave()
			unlockAll(to)
			if o.Batch != nil {
				o.Batch.Discard()
			}
			return false, err
		}
		unlockAll(to)
		if timeout == nil {
			o.shrink()
			began, timeout = time.Now(), time.NewTimer(o.Wait)
			defer timeout.Stop()
		}
		if lapse == nil && o.waiter.holding {
			lapse = time.After(max(2*time.Since(began), minHold))
		}
		select {
		case <-o.waiter.call:
		case <-lapse:
			lapse = nil
			lockAll(to)
			o.waiter.lapse()
			unlockAll(to)
		case <-timeout.C:
			expired = errTimeout
		case <-ctx.Done():
			expired = ctx.Err()
		}
	}
}

// shrink gives back the room that a waiting message's batch has for others.
func (o *Offer) shrink() {
	if b := o.Batch; b != nil && len(b.ends) == 1 && cap(b.ends) > 1 {
		o.Batch = b.Payload.Detach(0, b.bytes)
		b.Discard()
	}
}

func lockAll(to []*Queue) {
	for _, q := range to {
		q.mu.Lock()
	}
}

func unlockAll(to []*Queue) {
	for i, q := range to {
		if notices := q.release(); notices != nil {
			defer q.report(notices)
			unlockAll(to[i+1:])
			return
		}
	}
}

// shortage is a queue that an offer has to wait for.
type shortage struct {
	q      *Queue
	budget *budget
	need   room
}

// need returns what the offer takes of the budget of queue i.
func (o *Offer) need(i int) (need room) {
	batches := []*Batch{o.Batch}
	if o.selections != nil {
		batches = o.selections[i]
	}
	for _, b := range batches {
		n := len(b.ends)
		if o.Total > 0 {
			n = min(n, o.To[i].allowed()-need.count)
		}
		need = need.plus(room{n, b.size(0, n)})
	}
	return cost(need, o.Delay > 0)
}

// check returns the first queue that keeps the offer waiting, if any, or for a waiter all of them.
func (o *Offer) check(h *Hub) (short []shortage, err error) {
	if phase := h.phase.Load(); phase == closed || phase == draining && o.caller == nil {
		return nil, ErrClosed
	}
	if o.waiter != nil && o.waiter.overtaken.Swap(false) {
		o.promote(h)
	}
	for i, q := range o.To {
		q.closeTail()
		if q.state != accepting {
			o.waiter.leaveQueue(q)
			continue
		}
		b, need := q.budgetFor(o.Delay > 0), o.need(i)
		if q.admits(b, o.class, need, o.waiter) {
			continue
		}
		q.trim()
		if q.cfg.Overflow == Block && !q.admits(b, o.class, need, o.waiter) {
			if short = append(short, shortage{q, b, need}); o.waiter == nil {
				break
			}
		}
	}
	return short, nil
}

// promote moves a waiter into the class of handlers, unless it would feed a cycle of them that has
// been using its extra room meanwhile. A cycle needs all of that to keep moving.
func (o *Offer) promote(h *Hub) {
	w := o.waiter
	if slices.ContainsFunc(o.To, func(q *Queue) bool { return h.overfills.leads(q, q, int64(w.since)) }) {
		w.since = h.tickets.Add(1)
		return
	}
	w.leave()
	o.class, w.class = handlers, handlers
}

// lineUp has the offer wait for what it is short of, or returns why there is no point in that.
func (o *Offer) lineUp(h *Hub, short []shortage, expired error) error {
	for _, s := range short {
		if cause := o.giveUp(s, expired); cause != nil {
			return &FullError{s.q, cause}
		}
	}
	w := o.waiter
	if w == nil {
		w = &waiter{class: o.class, ticket: h.tickets.Add(1), caller: o.caller, places: make(map[*Queue]*place), call: make(chan struct{}, 1)}
		o.waiter, w.since = w, w.ticket
	}
	if !w.holding && w.places[short[0].q] == nil {
		w.moveOn(short)
	}
	if !w.holding {
		short = short[:1]
	}
	for _, s := range short {
		w.join(s.q, s.budget, s.need)
	}
	// The places come first, so that of two handlers that close a cycle together one sees it.
	for _, s := range short {
		if s.budget.line.review(); o.caller != nil && !w.places[s.q].fits && h.waits.leads(s.q, o.caller, 1) {
			return &FullError{s.q, errCycle}
		}
	}
	return nil
}

// giveUp returns why the offer is not to wait for s any longer, or nil.
func (o *Offer) giveUp(s shortage, expired error) error {
	switch cause := s.q.hopeless(s.budget, o.class, s.need); {
	case cause != nil:
		return cause
	case o.caller == s.q:
		return errOwnQueue
	case o.Wait == 0:
		return errNoWait
	}
	return expired
}

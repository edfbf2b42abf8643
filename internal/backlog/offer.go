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
	errUnserved    = errors.New("the bus is shutting down and no handler is left to make room")
	errNeverFits   = errors.New("the batch is larger than its whole capacity")
)

// FullError says that Queue had no room for an offer.
type FullError struct {
	Queue *Queue
	Cause error
}

func (e *FullError) Error() string { return e.Cause.Error() }

// An Offer is new messages on their way into queues.
type Offer struct {
	Part
	Total int       // distinct messages to count as published
	Due   time.Time // when they join the FIFO; zero for now
	Wait  time.Duration

	selections [][]*Batch // in place of Batch: for each queue, its own

	// What has been learnt while placing it:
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

// Offer admits the messages to all of the queues or to none. It waits for room, holding none
// elsewhere, and reports whether any queue was still there to take them. Unless it fails, the
// batches belong to the queues from then on.
func (h *Hub) Offer(ctx context.Context, o *Offer) (bool, error) {
	to := o.To
	var timeout *time.Timer
	var expired error
	for {
		lockAll(to)
		full, err := o.check(h)
		if err == nil && full == nil {
			o.waiter.leave()
			taken, load := o.commit()
			pulled := to[0].pullers > 0 // one queue tells well enough
			unlockAll(to)
			h.crew.pace(load, pulled)
			return taken, nil
		}
		if err == nil && !o.lingered && o.Wait > 0 {
			unlockAll(to)
			o.lingered = true
			full.q.linger()
			continue
		}
		if !o.identified { // a handler may be let in where others are not
			unlockAll(to)
			o.caller, o.identified = h.Caller(ctx), true
			continue
		}
		if err == nil {
			err = o.giveUp(full, expired)
		}
		if err != nil {
			o.waiter.leave()
			unlockAll(to)
			return false, err
		}
		if o.waiter == nil {
			o.waiter = newWaiter(h, o.caller != nil)
			timeout = time.NewTimer(o.Wait)
			defer timeout.Stop()
		}
		o.waiter.join(full.q, full.need)
		unlockAll(to)
		select {
		case <-o.waiter.call:
		case <-timeout.C:
			expired = errTimeout
		case <-ctx.Done():
			expired = ctx.Err()
		}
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
	q    *Queue
	need room
}

func (o *Offer) need(i int) room {
	if o.selections == nil {
		return room{len(o.Batch.ends), o.Batch.bytes}
	}
	var need room
	for _, b := range o.selections[i] {
		need = need.plus(room{len(b.ends), b.bytes})
	}
	return need
}

// check returns the first queue that keeps the offer waiting, if any.
func (o *Offer) check(h *Hub) (*shortage, error) {
	if phase := h.phase.Load(); phase == closed || phase == draining && o.caller == nil {
		return nil, ErrClosed
	}
	for i, q := range o.To {
		q.closeTail()
		need := o.need(i)
		if q.state != accepting || q.admits(need, o.caller != nil, o.waiter) {
			continue
		}
		q.trim()
		if q.cfg.Overflow == Block && !q.admits(need, o.caller != nil, o.waiter) {
			return &shortage{q, need}, nil
		}
	}
	return nil, nil
}

// giveUp returns an error if there is no point in waiting any longer.
func (o *Offer) giveUp(s *shortage, expired error) error {
	cause := s.q.hopeless(s.need, o.caller != nil)
	switch {
	case cause != nil:
	case o.caller == s.q:
		cause = errOwnQueue
	case o.Wait == 0:
		cause = errNoWait
	case expired != nil:
		cause = expired
	default:
		return nil
	}
	return &FullError{s.q, cause}
}

// commit places the offer in every queue, and leaves its batch open if it can. It also returns
// the load that this may come to.
func (o *Offer) commit() (taken bool, load room) {
	to := o.To
	load = o.need(0)
	spare := room{MaxBatch, MaxBatchBytes}
	var route uint32 // a hash of to
	for i, q := range to {
		route = route*31 + uint32(q.id)
		if q.state != accepting {
			spare.count = 0
			continue
		}
		if !taken {
			q.counts.Published += uint64(o.Total)
			taken = true
		}
		if o.selections != nil {
			for _, b := range o.selections[i] {
				q.place(b, o.Due)
			}
		} else if !q.place(o.Batch, o.Due) {
			spare.count = 0
		}
		free := q.spare()
		spare = room{min(spare.count, free.count), min(spare.bytes, free.bytes)}
	}
	if o.selections == nil && o.Due.IsZero() {
		to[0].learn(route, len(o.Batch.ends))
		if b := o.Batch; spare.count > 0 && len(b.ends) < cap(b.ends) {
			for _, q := range to {
				q.tail.Store(b)
			}
			load = room{cap(b.ends), load.bytes * int64(cap(b.ends)/load.count)}
			b.openTo(to, spare)
		}
	}
	return taken, load
}

// learn forecasts the next batch from the last one. Only a route that repeats while its messages
// queue up earns room for more.
func (q *Queue) learn(route uint32, n int) {
	forecast := int32(1)
	if route == q.lastRoute {
		forecast = min(q.lastLen+int32(min(q.fifo.n-1, 1)), MaxBatch)
	}
	if q.forecast.Load() != forecast {
		q.forecast.Store(forecast)
	}
	q.lastRoute, q.lastLen = route, int32(n)
}

// spare returns the room that later messages may fill without the queue hearing of each.
func (q *Queue) spare() room {
	if q.aside != nil && !q.aside.gatherUntil.IsZero() {
		return room{}
	}
	free := q.capacity(false).minus(q.used)
	if q.line != nil {
		return free.minus(q.line.need[outsiders])
	}
	return free
}

// place adds a batch to the queue, or applies the overflow policy and reports false.
func (q *Queue) place(b *Batch, due time.Time) bool {
	if q.cfg.Overflow == Block || q.state == accepting && q.admits(room{len(b.ends), b.bytes}, false, nil) {
		q.accept(b, due)
		return true
	}
	q.overflow(b, due)
	return false
}

func (q *Queue) accept(b *Batch, due time.Time) {
	b.refs.Add(1)
	q.acceptSpan(Span{To: len(b.ends), batch: b}, due)
}

func (q *Queue) acceptSpan(s Span, due time.Time) {
	q.used = q.used.plus(s.load())
	q.counts.Accepted += uint64(s.len())
	if due.IsZero() {
		q.push(s)
		return
	}
	// The span's reference is never released, since other queues may have yet to take theirs.
	for s.seq = q.nextSeq; s.len() > 0; s.skip(1) {
		q.nextSeq++
		q.schedule(&held{Span: s.detach(), due: due, delayed: true})
	}
}

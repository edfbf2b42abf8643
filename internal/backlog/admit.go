package backlog

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mq/mq/internal/process"
)

// ErrClosed says that the scheduler has shut down, or has begun to.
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

// FullError says that Queue had no room for an admission.
type FullError struct {
	Queue *Queue
	Cause error
}

func (e *FullError) Error() string { return e.Cause.Error() }

// An Admission is new messages on their way into queues.
type Admission struct {
	Part
	Total int           // distinct messages to count as published
	Delay time.Duration // until they join the FIFO
	Wait  time.Duration
	// Replaces is the dead letter that the one message was made of, if any. While that is stored in the
	// one queue, the message takes over its room, so that a queue full of letters can recover.
	Replaces *DeadLetter

	selections [][]*Block // in place of Block: for each queue, its own

	// What has been learnt while placing it:
	due        time.Time // zero without a delay
	class      class
	pool       uint8
	identified bool
	caller     *Queue // whose handler is publishing
	waiter     *waiter
}

// A Part is a block and the queues that it is for, which are sorted by Compare.
type Part struct {
	Block *Block
	To    []*Queue
}

// Combine makes one admission of several parts.
func Combine(parts []Part) (a Admission) {
	if len(parts) == 1 {
		return Admission{Part: parts[0]}
	}
	selections := make(map[*Queue][]*Block)
	for _, p := range parts {
		for _, q := range p.To {
			selections[q] = append(selections[q], p.Block)
		}
	}
	a.To = slices.SortedFunc(maps.Keys(selections), Compare)
	for _, q := range a.To {
		a.selections = append(a.selections, selections[q])
	}
	return a
}

// Admit admits the messages to all of the queues or to none. It waits for room, and reports whether
// any queue was still there to take them. The blocks are the engine's from then on.
func (h *Scheduler) Admit(ctx context.Context, a *Admission) (bool, error) {
	to := a.To
	var timeout *time.Timer
	var began time.Time
	var lapse <-chan time.Time // nil unless the waiter is holding
	var expired error
	if a.class = outsiders; a.Delay > 0 {
		a.due = time.Now().Add(a.Delay)
	}
	for {
		lockAll(to)
		short, err := a.check(h)
		if err == nil && short == nil {
			a.waiter.leave()
			a.pool = uint8(process.Processor(len(h.pools)))
			taken, load := a.commit(h)
			pulled := to[0].pullers > 0 // one queue tells well enough
			unlockAll(to)
			h.pools[a.pool].pace(load, pulled)
			return taken, nil
		}
		if !a.identified { // a handler may be let in where others are not
			unlockAll(to)
			if a.caller, a.identified = h.Caller(ctx), true; a.caller != nil {
				a.class = handlers
			}
			continue
		}
		if err == nil {
			err = a.lineUp(h, short, expired)
		}
		if err != nil {
			a.waiter.leave()
			unlockAll(to)
			if a.Block != nil {
				a.Block.Discard()
			}
			return false, err
		}
		unlockAll(to)
		if timeout == nil {
			a.shrink()
			began, timeout = time.Now(), time.NewTimer(a.Wait)
			defer timeout.Stop()
		}
		if lapse == nil && a.waiter.holding {
			lapse = time.After(max(2*time.Since(began), minHold))
		}
		select {
		case <-a.waiter.woken:
		case <-lapse:
			lapse = nil
			lockAll(to)
			a.waiter.lapse()
			unlockAll(to)
		case <-timeout.C:
			expired = errTimeout
		case <-ctx.Done():
			expired = ctx.Err()
		}
	}
}

// shrink gives back the room that a waiting message's block has for others.
func (a *Admission) shrink() {
	if b := a.Block; b != nil && len(b.ends) == 1 && cap(b.ends) > 1 {
		a.Block = b.Data.Detach(0, b.bytes)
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

// shortage is a queue that an admission has to wait for.
type shortage struct {
	q      *Queue
	budget *budget
	need   amount
}

// need returns what the admission takes of the budget of queue i.
func (a *Admission) need(i int) (need amount) {
	blocks := []*Block{a.Block}
	if a.selections != nil {
		blocks = a.selections[i]
	}
	for _, b := range blocks {
		n := len(b.ends)
		if a.Total > 0 {
			n = min(n, a.To[i].allowed()-need.count)
		}
		need = need.plus(amount{n, b.size(0, n)})
	}
	return cost(need, a.Delay > 0)
}

// inPlace reports whether the message can take over the room of the letter that it replaces.
func (a *Admission) inPlace(q *Queue) bool {
	l := a.Replaces
	return l != nil && l.Queue == q && l.stored && l.kept == nil && a.Delay == 0
}

// check returns the first queue that keeps the admission waiting, if any, or for a waiter all of them.
func (a *Admission) check(h *Scheduler) (short []shortage, err error) {
	if phase := h.phase.Load(); phase == closed || phase == draining && a.caller == nil {
		return nil, ErrClosed
	}
	if a.waiter != nil && a.waiter.overtaken.Swap(false) {
		a.promote(h)
	}
	for i, q := range a.To {
		q.closeTail()
		if q.state != accepting {
			a.waiter.leaveQueue(q)
			continue
		}
		if a.inPlace(q) {
			continue
		}
		b, need := q.budgetFor(a.Delay > 0), a.need(i)
		if q.admits(b, a.class, need, a.waiter) {
			continue
		}
		q.trim()
		if q.cfg.Overflow == Wait && !q.admits(b, a.class, need, a.waiter) {
			if short = append(short, shortage{q, b, need}); a.waiter == nil {
				break
			}
		}
	}
	return short, nil
}

// promote moves a waiter into the class of handlers, unless it would feed a cycle of them that has
// been using its extra room meanwhile. A cycle needs all of that to keep moving.
func (a *Admission) promote(h *Scheduler) {
	w := a.waiter
	if slices.ContainsFunc(a.To, func(q *Queue) bool { return h.overfills.leads(q, q, int64(w.since)) }) {
		w.since = h.tickets.Add(1)
		return
	}
	w.leave()
	a.class, w.class = handlers, handlers
}

// lineUp has the admission wait for what it is short of, or returns why there is no point in that.
func (a *Admission) lineUp(h *Scheduler, short []shortage, expired error) error {
	for _, s := range short {
		if cause := a.giveUp(s, expired); cause != nil {
			return &FullError{s.q, cause}
		}
	}
	w := a.waiter
	if w == nil {
		w = &waiter{class: a.class, ticket: h.tickets.Add(1), caller: a.caller, places: make(map[*Queue]*place), woken: make(chan struct{}, 1)}
		a.waiter, w.since = w, w.ticket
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
		if s.budget.line.review(); a.caller != nil && !w.places[s.q].fits && h.waits.leads(s.q, a.caller, 1) {
			return &FullError{s.q, errCycle}
		}
	}
	return nil
}

// giveUp returns why the admission is not to wait for s any longer, or nil.
func (a *Admission) giveUp(s shortage, expired error) error {
	switch cause := s.q.cannotFit(s.budget, a.class, s.need); {
	case cause != nil:
		return cause
	case a.caller == s.q:
		return errOwnQueue
	case a.Wait == 0:
		return errNoWait
	}
	return expired
}

package backlog

import (
	"cmp"
	"slices"
	"sync/atomic"
)

// A class says where a publisher waits. Handlers go ahead of outside publishers, which could
// otherwise hold up the very calls that make room.
type class uint8

const (
	handlers class = iota
	outsiders
)

// maxOvertakes is how often handlers go ahead of the first outside publisher in a line, before it
// joins their class. They could otherwise keep a queue over its capacity for ever.
const maxOvertakes = 16

// A waiter is a publisher that waits for room. Its plain fields change only while all the queues of
// its admission are locked.
//
// At first it stands in one line at a time, so that a queue which is stuck holds up no other. Once
// it is short again in a queue that had made room for it, it keeps a place in every line that it needs.
// That lapses after twice the time that it had waited until then, in case one is stuck after all.
// All lines have the same order, so the oldest waiter is first in each, and none waits in a circle.
type waiter struct {
	class   class
	ticket  uint64
	caller  *Queue // whose handler it is, if any
	holding bool   // it keeps its places
	places  map[*Queue]*place
	left    map[*Queue]bool // those in whose lines it has stood
	since   uint64          // the ticket after which it last looked for a cycle
	woken   chan struct{}

	short     atomic.Int32 // places that do not fit
	overtaken atomic.Bool  // handlers have gone ahead of it maxOvertakes times
}

// A place is a waiter in the line of one budget. It is guarded by the lock of q.
type place struct {
	*waiter
	q      *Queue
	budget *budget
	need   amount
	fits   bool // beside all the places ahead of it
}

// A line is the places for one budget, in the order of their turns.
type line struct {
	places    []*place
	need      [2]amount // of the places in each class and in those ahead of it
	fitting   int       // leading places that fit
	reserved  amount    // for those
	overtakes int       // of the first outside publisher
}

func compareTurns(a, b *waiter) int {
	return cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(a.ticket, b.ticket))
}

// index returns where w is, or would be, in the line.
func (l *line) index(w *waiter) int {
	i, _ := slices.BinarySearchFunc(l.places, w, func(p *place, w *waiter) int { return compareTurns(p.waiter, w) })
	return i
}

// join gives w a place in a line, unless it has one.
func (w *waiter) join(q *Queue, b *budget, need amount) {
	if w.places[q] != nil {
		return
	}
	if b.line == nil {
		b.line = new(line)
	}
	l, p := b.line, &place{waiter: w, q: q, budget: b, need: need}
	i := l.index(w)
	for l.fitting > i {
		l.unreserve()
	}
	w.places[q], l.places = p, slices.Insert(l.places, i, p)
	for c := w.class; c <= outsiders; c++ {
		l.need[c] = l.need[c].plus(need)
	}
	p.countShort(1)
}

// leave gives up all the places of w, which may be nil.
func (w *waiter) leave() {
	if w == nil {
		return
	}
	for q := range w.places {
		w.leaveQueue(q)
	}
}

func (w *waiter) leaveQueue(q *Queue) {
	if w != nil && w.places[q] != nil {
		w.places[q].leave()
		delete(w.places, q)
	}
}

// moveOn prepares a waiter that is not holding to wait for another queue.
func (w *waiter) moveOn(short []shortage) {
	w.holding = slices.ContainsFunc(short, func(s shortage) bool { return w.left[s.q] })
	for q, p := range w.places { // there is one at most
		if w.holding {
			p.budget.line.wakeAt(p.budget.line.index(w) + 1)
			continue
		}
		if w.left == nil {
			w.left = make(map[*Queue]bool)
		}
		w.left[q] = true
		w.leaveQueue(q)
	}
}

// lapse makes a waiter start over, with its ticket.
func (w *waiter) lapse() {
	w.leave()
	w.holding, w.left = false, nil
}

func (p *place) leave() {
	l := p.budget.line
	if p.fits {
		l.fitting, l.reserved = l.fitting-1, l.reserved.minus(p.need)
	} else {
		p.countShort(-1)
	}
	for c := p.class; c <= outsiders; c++ {
		l.need[c] = l.need[c].minus(p.need)
	}
	i := l.index(p.waiter)
	if p.class == outsiders && (i == 0 || l.places[i-1].class == handlers) {
		l.overtakes = 0
	}
	if i == 0 {
		l.places[0], l.places = nil, l.places[1:]
	} else {
		l.places = slices.Delete(l.places, i, i+1)
	}
	if len(l.places) == 0 {
		p.budget.line = nil
	}
	l.wakeAt(i)
}

// countShort adds a place that does not fit to the counts, or with sign -1 takes it out.
func (p *place) countShort(sign int) {
	p.short.Add(int32(sign))
	if p.caller != nil {
		p.q.scheduler.waits.add(p.caller, p.q, int64(sign))
	}
}

func (w *waiter) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// wakeAt wakes the waiter at i if it has all its room, and the one before it is not about to go in.
func (l *line) wakeAt(i int) {
	if i < l.fitting && l.places[i].short.Load() == 0 && (i == 0 || l.places[i-1].holding) {
		l.places[i].wake()
	}
}

// unreserve takes back the room of the last place that fits.
func (l *line) unreserve() {
	l.fitting--
	p := l.places[l.fitting]
	p.fits, l.reserved = false, l.reserved.minus(p.need)
	p.countShort(1)
	if p.holding && p.caller != nil { // its new wait may close a cycle
		p.wake()
	}
}

// hasRoom reports whether place i fits beside ahead. A handler may use room that is held for waiters
// elsewhere if no message is left to free any other, since they may be waiting for it.
func (l *line) hasRoom(i int, ahead amount) bool {
	p := l.places[i]
	if p.class == handlers && i > 0 && l.places[i-1].holding && p.budget.unsettled() == 0 {
		ahead = amount{}
	}
	return p.q.fits(p.budget, p.class, p.need, ahead)
}

// review works out which places fit now, and wakes the waiters that have something to learn.
func (l *line) review() {
	for l.fitting > 0 && !l.hasRoom(l.fitting-1, l.reserved.minus(l.places[l.fitting-1].need)) {
		l.unreserve()
	}
	for l.fitting < len(l.places) {
		p := l.places[l.fitting]
		if !l.hasRoom(l.fitting, l.reserved) {
			if p.q.cannotFit(p.budget, p.class, p.need) != nil {
				p.wake()
			}
			return
		}
		p.fits, l.fitting, l.reserved = true, l.fitting+1, l.reserved.plus(p.need)
		p.countShort(-1)
		l.wakeAt(l.fitting - 1)
	}
}

// overtake notes that a handler has been admitted ahead of any outside publishers.
func (l *line) overtake() {
	first := l.index(&waiter{class: outsiders})
	if first == len(l.places) {
		return
	}
	if l.overtakes++; l.overtakes%maxOvertakes == 0 {
		l.places[first].overtaken.Store(true)
		l.places[first].wake()
	}
}

// admits reports whether need fits now, for the publisher w, which is nil if it has not waited.
// Out of turn, it fits only beside all that wait: that starves nobody and forms no convoy.
func (q *Queue) admits(b *budget, c class, need amount, w *waiter) bool {
	switch l := b.line; {
	case l == nil:
	case w != nil && w.places[q] != nil:
		l.review()
		return w.places[q].fits
	case w == nil || l.index(w) > 0:
		return q.fits(b, c, need, l.need[c])
	}
	return q.fits(b, c, need, amount{})
}

// isAwaited reports whether a publisher of undelayed messages lacks room.
func (q *Queue) isAwaited() bool {
	l := q.budget.line
	if l == nil {
		return false
	}
	l.review()
	return l.fitting < len(l.places)
}

// lines yields the lines that the queue has.
func (q *Queue) lines(yield func(*line) bool) {
	if l := q.budget.line; l != nil && !yield(l) {
		return
	}
	if a := q.parked; a != nil && a.delays.line != nil {
		yield(a.delays.line)
	}
}

func (q *Queue) wakeAll() {
	for l := range q.lines {
		for _, p := range l.places {
			p.wake()
		}
	}
}

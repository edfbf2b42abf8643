package backlog

import (
	"container/list"
	"slices"
	"sync"
	"time"
)

// A DeadLetter is a message that its queue has given up on. While stored it keeps its room, unless
// the queue has a LetterLimit.
type DeadLetter struct {
	Entry
	Queue  *Queue
	At     time.Time
	Reason string // of the verdict; "" for a message that followed an earlier one of its key
	Pinned bool   // it belongs to a failed key, and stays stored until the key is resumed

	// Redriven is locked for good by whoever puts the letter back, so that happens once however many
	// hold it. As a lock it also makes a deep copy of a user's letter refer to this very record.
	Redriven sync.Mutex

	span    Span
	stored  bool
	failure *failure
	kept    *list.Element // in letterState.kept
}

// letterState is what a queue knows of its stored letters, beside its budgets.
type letterState struct {
	kept      list.List // of *DeadLetter, oldest first, under a LetterLimit
	keptBytes int64
	reported  [2]int // how full each budget has last been said to be, in percent
}

// failure is what a failed key keeps until it is resumed.
type failure struct {
	err     error
	letters []*DeadLetter // oldest first; some may have been discarded
	stored  int
}

// failLeader makes a dead letter of a claimed message, whose lane is l.
func (q *Queue) failLeader(s *Span, l *lane, reason string) {
	if l == nil || !q.cfg.FailKey {
		q.deadLetter(s, reason, nil)
		return
	}
	if l.failure == nil {
		l.failure = &failure{err: s.past.err}
	}
	q.deadLetter(s, reason, l.failure)
	for l.waiting.Len() > 0 {
		h := l.waiting.top()
		q.unfile(h)
		q.failFollower(&h.Span, l)
	}
}

func (q *Queue) failFollower(s *Span, l *lane) {
	s.past = &history{attempts: s.Attempts(), err: l.failure.err}
	q.deadLetter(s, "", l.failure)
}

func (q *Queue) deadLetter(s *Span, reason string, f *failure) {
	own := s.detach()
	letter := &DeadLetter{Entry: own.entry(), Queue: q, At: time.Now(), Reason: reason, Pinned: f != nil, span: own, failure: f}
	q.counts.DeadLettered++
	if f != nil {
		f.letters = append(f.letters, letter)
		f.stored++
	}
	q.notify(Notice{Kind: DeadLettered, Letter: letter})
	if q.cfg.DiscardLetters {
		q.refund(&own)
	} else {
		q.store(letter)
	}
}

func (q *Queue) store(l *DeadLetter) {
	l.stored = true
	q.Owner.Stored(l)
	if letters := &q.ensureParked().letters; q.cfg.LetterLimit > 0 {
		q.refund(&l.span)
		l.kept, letters.keptBytes = letters.kept.PushBack(l), letters.keptBytes+l.Size
		q.evictLetters()
	} else {
		b := q.budgetFor(l.span.block.delayed)
		b.dead = b.dead.plus(l.span.cost())
		q.watchLetters(b)
	}
}

// evictLetters keeps to the LetterLimit, but spares letters that are about to be released.
func (q *Queue) evictLetters() {
	kept := &q.parked.letters.kept
	for kept.Len() > q.cfg.LetterLimit && !q.Owner.Releasing() {
		q.unstore(kept.Front().Value.(*DeadLetter))
	}
}

// watchLetters gives notice as unread letters come to fill half of a budget, and nine tenths. It
// does so again only after they have been down to a quarter.
func (q *Queue) watchLetters(b *budget) {
	reported := &q.parked.letters.reported[0]
	if b != &q.budget {
		reported = &q.parked.letters.reported[1]
	}
	capacity := q.capacity(b, outsiders)
	percent := 100 * max(float64(b.dead.count)/float64(capacity.count), float64(b.dead.bytes)/float64(capacity.bytes))
	if percent <= 25 {
		*reported = 0
	}
	for _, level := range []int{50, 90} {
		if percent >= float64(level) && *reported < level && (q.cfg.FailKey || !q.Owner.Releasing()) {
			*reported = level
			q.notify(Notice{Kind: Filling, Count: level})
		}
	}
}

func (q *Queue) unstore(l *DeadLetter) {
	l.stored = false
	if letters := &q.parked.letters; l.kept != nil {
		letters.kept.Remove(l.kept)
		l.kept, letters.keptBytes = nil, letters.keptBytes-l.Size
	} else {
		b := q.budgetFor(l.span.block.delayed)
		b.dead = b.dead.minus(l.span.cost())
		q.refund(&l.span)
		q.watchLetters(b)
	}
	q.Owner.Removed(l)
	if f := l.failure; f != nil {
		if f.stored--; f.stored < len(f.letters)/2 {
			f.letters = slices.DeleteFunc(f.letters, func(l *DeadLetter) bool { return !l.stored })
		}
	}
}

// Release removes the letter from the store, if it is still there, and frees its room.
func (l *DeadLetter) Release() {
	q := l.Queue
	q.mu.Lock()
	defer q.unlock()
	if l.stored {
		q.unstore(l)
		q.evictLetters()
	}
}

// Locked reports whether only ResumeKey may put the letter back.
func (l *DeadLetter) Locked() bool {
	q := l.Queue
	q.mu.Lock()
	defer q.mu.Unlock()
	return l.Pinned && l.stored && q.state == accepting
}

// ResumeKey puts the stored letters of a failed key back, in order and ahead of its newer messages.
// A key that has not failed is left alone.
func (q *Queue) ResumeKey(key string) error {
	q.mu.Lock()
	defer q.unlock()
	switch {
	case q.scheduler.phase.Load() == closed:
		return ErrClosed
	case q.state >= dropped:
		return ErrGone
	case q.cfg.Strict:
		key = strictKey
	}
	l := q.ensureParked().lanes.Get(key)
	if l == nil || l.failure == nil {
		return nil
	}
	q.trim()
	letters := l.failure.letters
	l.failure.letters, l.failure = nil, nil
	for _, letter := range letters {
		if !letter.stored {
			continue
		}
		q.unstore(letter)
		letter.Redriven.TryLock()
		again := letter.span
		again.past = nil
		q.charge(&again)
		q.hold(&again, l, time.Time{})
	}
	q.advance(l)
	return nil
}

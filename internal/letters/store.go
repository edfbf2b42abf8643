// Package letters indexes the dead letters that a bus's queues keep, and moves them into channels.
package letters

import (
	"container/list"
	"sync"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/elastic"
)

// A Store shows letters as values of type L. Queues call it while they are locked, so it never calls
// them while it is. Their owners must implement [Owner].
type Store[L any] struct {
	Show     func(*backlog.Letter) L        // called with no lock held
	Identify func(*backlog.Letter) Identity // called with the store locked

	mu         sync.Mutex
	all        list.List // of *record, oldest first
	index      elastic.Map[*backlog.Letter, *record[L]]
	byIdentity map[Identity]*list.List // of *record, oldest first; nil until it is needed
	orphans    Load                    // of queues that have ended, and so bound them no longer
	main       contents[L]
	outlets    map[*outlet[L]]struct{} // those that are open
	closed     bool
	pumps      sync.WaitGroup
}

// A Load is an amount of letters.
type Load struct {
	Count int
	Bytes int64
}

func (l *Load) add(o Load) { l.Count, l.Bytes = l.Count+o.Count, l.Bytes+o.Bytes }

// A Shelf is where a store keeps what it knows of one queue. It takes one word until that is anything.
type Shelf[L any] struct{ contents *contents[L] }

type contents[L any] struct {
	load   Load
	outlet *outlet[L] // nil until its channel is asked for
	ended  bool
}

// An Owner has the shelf of its queue.
type Owner[L any] interface{ Shelf() *Shelf[L] }

func shelfOf[L any](q *backlog.Queue) *Shelf[L] { return q.Owner.(Owner[L]).Shelf() }

func (s *Shelf[L]) open() *contents[L] {
	if s.contents == nil {
		s.contents = new(contents[L])
	}
	return s.contents
}

type record[L any] struct {
	*backlog.Letter
	inAll      *list.Element
	outlet     *outlet[L] // in whose line it stands, if any
	inOutlet   *list.Element
	inIdentity *list.Element
	shown      bool // a channel has had it
}

// lineUp moves the record to the end of o's line, or with nil out of any.
func (r *record[L]) lineUp(o *outlet[L]) {
	if old := r.outlet; old != nil {
		if old.line.Front() == r.inOutlet {
			old.nudge()
		}
		old.line.Remove(r.inOutlet)
	}
	r.outlet = o
	if o != nil {
		r.inOutlet = o.line.PushBack(r)
	}
}

// Add indexes a letter that its queue has stored.
func (s *Store[L]) Add(l *backlog.Letter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &record[L]{Letter: l}
	r.inAll = s.all.PushBack(r)
	s.index.Set(l, r)
	s.addIdentity(r)
	s.charge(l.Queue, Load{1, l.Size})
	r.lineUp(s.outletOf(l.Queue))
}

// Remove undoes Add.
func (s *Store[L]) Remove(l *backlog.Letter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forget(l)
}

func (s *Store[L]) forget(l *backlog.Letter) {
	if r := s.index.Get(l); r != nil {
		r.lineUp(nil)
		s.all.Remove(r.inAll)
		s.index.Delete(l)
		s.removeIdentity(r)
		s.charge(l.Queue, Load{-1, -l.Size})
	}
}

// charge books letters to their queue, or once that has ended to the bus.
func (s *Store[L]) charge(q *backlog.Queue, load Load) {
	if c := shelfOf[L](q).open(); c.ended {
		s.orphans.add(load)
	} else {
		c.load.add(load)
	}
}

// End notes that q will have no more letters.
func (s *Store[L]) End(q *backlog.Queue) {
	s.mu.Lock()
	c := shelfOf[L](q).open()
	s.orphans.add(c.load)
	c.ended = true
	if c.outlet != nil {
		c.outlet.last = true
	}
	s.serveAndUnlock(c.outlet)
}

// Orphans returns the letters of the queues that have ended.
func (s *Store[L]) Orphans() Load {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.orphans
}

// Len returns the number of letters.
func (s *Store[L]) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.all.Len()
}

// All yields the letters, oldest first. The store is locked meanwhile.
func (s *Store[L]) All(yield func(*backlog.Letter) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records(func(r *record[L]) bool { return yield(r.Letter) })
}

func (s *Store[L]) records(yield func(*record[L]) bool) {
	for e := s.all.Front(); e != nil && yield(e.Value.(*record[L])); {
		e = e.Next()
	}
}

package letters

import (
	"container/list"
	"sync"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/elastic"
)

// A Store is the index of one bus's dead letters in memory, in the order in which they came, and the
// channels that they move into. The letters themselves, and their room, belong to their queues.
//
// One lock covers it all. Queues call the store while they are locked, so it never calls them while it is.
type Store struct {
	mu         sync.Mutex
	all        list.List // of *record, oldest first
	index      elastic.Map[*backlog.DeadLetter, *record]
	byIdentity map[Identity]*list.List // of *record, oldest first; nil until it is needed
	orphans    Load                    // of queues that have ended, and so bound them no longer
	shared     queueState              // has the channel for all queues that have none of their own
	channels   map[*channel]struct{}   // those that are open
	closed     bool
	senders    sync.WaitGroup // the goroutines that wait for room in a channel
}

// An Owner is what the owner of each queue has to be for a store.
type Owner interface {
	// LetterState returns the store's part of the owner.
	LetterState() *QueueState
	// Open returns a user's copy of a letter. No lock is held, and it may run users' code.
	Open(*backlog.DeadLetter) Letter
	// Identify is called with the store locked.
	Identify(*backlog.DeadLetter) Identity
}

func ownerOf(q *backlog.Queue) Owner { return q.Owner.(Owner) }

// A Load is an amount of letters.
type Load struct {
	Count int
	Bytes int64
}

func (l *Load) add(o Load) { l.Count, l.Bytes = l.Count+o.Count, l.Bytes+o.Bytes }

// QueueState is what a store knows of one queue. It takes one word until that is anything.
type QueueState struct{ state *queueState }

type queueState struct {
	load    Load
	channel *channel // nil until it is asked for
	ended   bool
}

func stateOf(q *backlog.Queue) *queueState {
	own := ownerOf(q).LetterState()
	if own.state == nil {
		own.state = new(queueState)
	}
	return own.state
}

// A record is a letter's place in the store's lists.
type record struct {
	*backlog.DeadLetter
	inAll      *list.Element
	channel    *channel // the one that it waits to go into, if any
	inChannel  *list.Element
	inIdentity *list.Element
	sent       bool // a channel has had it
}

// waitFor makes the record the last to wait for c, or with nil lets it wait for no channel.
func (r *record) waitFor(c *channel) {
	if old := r.channel; old != nil {
		if old.waiting.Front() == r.inChannel {
			old.interrupt()
		}
		old.waiting.Remove(r.inChannel)
	}
	r.channel = c
	if c != nil {
		r.inChannel = c.waiting.PushBack(r)
	}
}

// Add indexes a letter that its queue has stored.
func (s *Store) Add(l *backlog.DeadLetter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &record{DeadLetter: l}
	r.inAll = s.all.PushBack(r)
	s.index.Set(l, r)
	s.addIdentity(r)
	s.charge(l.Queue, Load{1, l.Size})
	r.waitFor(s.channelOf(l.Queue))
}

// Remove undoes Add.
func (s *Store) Remove(l *backlog.DeadLetter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(l)
}

func (s *Store) remove(l *backlog.DeadLetter) {
	if r := s.index.Get(l); r != nil {
		r.waitFor(nil)
		s.all.Remove(r.inAll)
		s.index.Delete(l)
		s.removeIdentity(r)
		s.charge(l.Queue, Load{-1, -l.Size})
	}
}

// charge counts letters for their queue, or once that has ended for the bus.
func (s *Store) charge(q *backlog.Queue, load Load) {
	if state := stateOf(q); state.ended {
		s.orphans.add(load)
	} else {
		state.load.add(load)
	}
}

// End notes that q will have no more letters.
func (s *Store) End(q *backlog.Queue) {
	s.mu.Lock()
	state := stateOf(q)
	s.orphans.add(state.load)
	state.ended = true
	if state.channel != nil {
		state.channel.last = true
	}
	s.serveAndUnlock(state.channel)
}

// Orphans returns the letters of the queues that have ended.
func (s *Store) Orphans() Load {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.orphans
}

// Len returns the number of letters.
func (s *Store) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.all.Len()
}

// All yields the letters, oldest first. The store is locked meanwhile.
func (s *Store) All(yield func(*backlog.DeadLetter) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records(func(r *record) bool { return yield(r.DeadLetter) })
}

func (s *Store) records(yield func(*record) bool) {
	for e := s.all.Front(); e != nil && yield(e.Value.(*record)); {
		e = e.Next()
	}
}

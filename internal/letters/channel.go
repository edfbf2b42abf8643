package letters

import (
	"container/list"

	"github.com/mq/mq/internal/backlog"
)

const channelBuffer = 1024

// A channel is a user's Go channel and the letters that wait to go into it, under the store's lock.
type channel struct {
	output
	waiting  list.List     // of *record
	moving   bool          // one goroutine at a time does, which keeps the order
	blocking bool          // that goroutine is the store's own, and may be sending without the lock
	changed  chan struct{} // tells it to look at the waiting letters again
	last     bool          // no more letters will come
	closed   bool
}

// An output is a Go channel of a type that this package cannot name.
type output interface {
	hasRoom() bool
	// send reports false if it was interrupted before there was room. With nil it is never.
	send(l Letter, interrupt <-chan struct{}) bool
	close()
}

type outputOf[L any] struct {
	ch      chan L
	convert func(Letter) L
}

func (o outputOf[L]) hasRoom() bool { return len(o.ch) < cap(o.ch) }
func (o outputOf[L]) close()        { close(o.ch) }

func (o outputOf[L]) send(l Letter, interrupt <-chan struct{}) bool {
	select {
	case o.ch <- o.convert(l):
		return true
	case <-interrupt:
		return false
	}
}

func (c *channel) interrupt() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// channelOf returns where the letters of q go, which may be nil.
func (s *Store) channelOf(q *backlog.Queue) *channel {
	if own := ownerOf(q).LetterState().state; own != nil && own.channel != nil {
		return own.channel
	}
	return s.shared.channel
}

// Channel returns the channel that diverts the letters of q, or for nil the one for all others. It
// makes it if need be.
func Channel[L any](s *Store, q *backlog.Queue, convert func(Letter) L) <-chan L {
	s.mu.Lock()
	state := &s.shared
	if q != nil {
		state = stateOf(q)
	}
	if state.channel == nil {
		s.open(state, outputOf[L]{make(chan L, channelBuffer), convert})
	}
	c := state.channel
	s.serveAndUnlock(c)
	return c.output.(outputOf[L]).ch
}

func (s *Store) open(state *queueState, out output) {
	c := &channel{output: out, changed: make(chan struct{}, 1), last: s.closed || state.ended}
	state.channel = c
	if s.channels == nil {
		s.channels = make(map[*channel]struct{})
	}
	s.channels[c] = struct{}{}
	for r := range s.records {
		if !r.sent && s.channelOf(r.Queue) == c {
			r.waitFor(c)
		}
	}
}

// HasRoom reports whether the letters of q have a channel to go into now.
func (s *Store) HasRoom(q *backlog.Queue) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.channelOf(q)
	return c != nil && c.hasRoom()
}

// Flush moves what it can of the letters of q into their channel.
func (s *Store) Flush(q *backlog.Queue) {
	s.mu.Lock()
	s.serveAndUnlock(s.channelOf(q))
}

// Notify puts a letter that is stored elsewhere into the channel of q, if there is one with room.
func (s *Store) Notify(q *backlog.Queue, open func() Letter) {
	s.mu.Lock()
	c := s.channelOf(q)
	s.mu.Unlock()
	if c == nil {
		return
	}
	l := open()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !c.closed && c.hasRoom() {
		c.send(l, nil)
	}
}

// serveAndUnlock moves letters into c, which may be nil, unless another goroutine does.
func (s *Store) serveAndUnlock(c *channel) {
	defer s.mu.Unlock()
	if c != nil && !c.moving {
		c.moving = true
		s.move(c)
	}
}

// move sends the waiting letters. If the channel fills, it leaves them to a goroutine of the store's.
func (s *Store) move(c *channel) {
	var moving *record
	defer func() {
		if moving != nil && moving.channel == c { // Open has called Goexit, so the letter can only be listed.
			moving.waitFor(nil)
		}
		s.endMove(c)
	}()
	for !c.closed && c.waiting.Len() > 0 {
		if c.blocking && s.closed || !c.blocking && !c.hasRoom() {
			return
		}
		moving = c.waiting.Front().Value.(*record)
		s.moveOne(c, moving)
		moving = nil
	}
}

func (s *Store) endMove(c *channel) {
	c.blocking = c.waiting.Len() > 0 && !c.closed && !s.closed
	c.moving = c.blocking
	switch {
	case c.blocking:
		s.senders.Go(func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.move(c)
		})
	case c.last:
		s.closeChannel(c)
	}
}

func (s *Store) unlocked(f func()) {
	s.mu.Unlock()
	defer s.mu.Lock()
	f()
}

// moveOne sends r, unless it stops waiting first. It lets go of s.mu meanwhile.
func (s *Store) moveOne(c *channel, r *record) {
	var letter Letter
	s.unlocked(func() { letter = ownerOf(r.Queue).Open(r.DeadLetter) })
	switch {
	case r.channel != c || c.closed:
		return
	case c.hasRoom():
		r.sent = c.send(letter, nil)
	default:
		sent := false
		if s.unlocked(func() { sent = c.send(letter, c.changed) }); !sent {
			return
		}
		r.sent = true
	}
	r.waitFor(nil)
	if !r.Pinned {
		s.remove(r.DeadLetter)
		s.unlocked(r.Release)
	}
}

func (s *Store) closeChannel(c *channel) {
	if !c.closed {
		c.closed = true
		c.close()
		delete(s.channels, c)
	}
}

// Close closes every channel, without waiting for its reader.
func (s *Store) Close() {
	s.mu.Lock()
	s.closed = true
	for c := range s.channels {
		c.last = true
		if c.blocking {
			c.interrupt()
		} else {
			s.closeChannel(c)
		}
	}
	s.mu.Unlock()
	s.senders.Wait()
}

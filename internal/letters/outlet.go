package letters

import (
	"container/list"

	"github.com/mq/mq/internal/backlog"
)

const channelBuffer = 1024

// An outlet is a channel and the letters that wait to go into it.
type outlet[L any] struct {
	ch      chan L
	line    list.List     // of *record
	moving  bool          // one goroutine at a time does, which keeps the order
	pumping bool          // that goroutine may be sending, without the lock
	recheck chan struct{} // tells it that the line has changed
	last    bool          // no more letters will join the line
	closed  bool
}

func (o *outlet[L]) hasRoom() bool { return o != nil && len(o.ch) < cap(o.ch) }

func (o *outlet[L]) nudge() {
	select {
	case o.recheck <- struct{}{}:
	default:
	}
}

// outletOf returns where the letters of q go, which may be nil.
func (s *Store[L]) outletOf(q *backlog.Queue) *outlet[L] {
	if own := shelfOf[L](q).contents; own != nil && own.outlet != nil {
		return own.outlet
	}
	return s.main.outlet
}

// Channel returns the channel that diverts the letters of q, or for nil the one for all others. It
// makes it if need be.
func (s *Store[L]) Channel(q *backlog.Queue) <-chan L {
	s.mu.Lock()
	c := &s.main
	if q != nil {
		c = shelfOf[L](q).open()
	}
	o := c.outlet
	if o == nil {
		o = &outlet[L]{ch: make(chan L, channelBuffer), recheck: make(chan struct{}, 1), last: s.closed || c.ended}
		c.outlet = o
		if s.outlets == nil {
			s.outlets = make(map[*outlet[L]]struct{})
		}
		s.outlets[o] = struct{}{}
		for r := range s.records {
			if !r.shown && s.outletOf(r.Queue) == o {
				r.lineUp(o)
			}
		}
	}
	s.serveAndUnlock(o)
	return o.ch
}

// HasRoom reports whether the letters of q have a channel to go into now.
func (s *Store[L]) HasRoom(q *backlog.Queue) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.outletOf(q).hasRoom()
}

// Flush moves what it can of the letters of q into their channel.
func (s *Store[L]) Flush(q *backlog.Queue) {
	s.mu.Lock()
	s.serveAndUnlock(s.outletOf(q))
}

// Echo puts a letter that is stored elsewhere into the channel of q, if there is one with room.
func (s *Store[L]) Echo(q *backlog.Queue, letter func() L) {
	s.mu.Lock()
	o := s.outletOf(q)
	s.mu.Unlock()
	if o == nil {
		return
	}
	l := letter()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !o.closed && o.hasRoom() {
		o.ch <- l
	}
}

// serveAndUnlock moves letters into o, which may be nil, unless another goroutine does.
func (s *Store[L]) serveAndUnlock(o *outlet[L]) {
	defer s.mu.Unlock()
	if o != nil && !o.moving {
		o.moving = true
		s.move(o)
	}
}

// move sends the line into the channel, and leaves a pump behind if that is full.
func (s *Store[L]) move(o *outlet[L]) {
	var moving *record[L]
	defer func() {
		if moving != nil && moving.outlet == o { // Show has called Goexit, so the letter can only be listed
			moving.lineUp(nil)
		}
		s.handOver(o)
	}()
	for !o.closed && o.line.Len() > 0 {
		if o.pumping && s.closed || !o.pumping && !o.hasRoom() {
			return
		}
		moving = o.line.Front().Value.(*record[L])
		s.moveOne(o, moving)
		moving = nil
	}
}

// handOver ends a move. What it has left in the line goes to a pump, which may wait for room.
func (s *Store[L]) handOver(o *outlet[L]) {
	o.pumping = o.line.Len() > 0 && !o.closed && !s.closed
	o.moving = o.pumping
	switch {
	case o.pumping:
		s.pumps.Go(func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.move(o)
		})
	case o.last:
		s.closeOutlet(o)
	}
}

func (s *Store[L]) unlocked(f func()) {
	s.mu.Unlock()
	defer s.mu.Lock()
	f()
}

// moveOne sends r, unless it leaves the line first. It lets go of s.mu meanwhile.
func (s *Store[L]) moveOne(o *outlet[L], r *record[L]) {
	var letter L
	s.unlocked(func() { letter = s.Show(r.Letter) })
	if r.outlet != o || o.closed {
		return
	}
	if o.hasRoom() {
		o.ch <- letter
	} else if !s.awaitRoom(o, letter) {
		return
	}
	r.shown = true
	r.lineUp(nil)
	if !r.Pinned {
		s.forget(r.Letter)
		s.unlocked(r.Release)
	}
}

// awaitRoom is the pump's blocking send. It reports false if it was interrupted.
func (s *Store[L]) awaitRoom(o *outlet[L], letter L) bool {
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case o.ch <- letter:
		return true
	case <-o.recheck:
		return false
	}
}

func (s *Store[L]) closeOutlet(o *outlet[L]) {
	if !o.closed {
		o.closed = true
		close(o.ch)
		delete(s.outlets, o)
	}
}

// Close closes every channel, without waiting for its reader.
func (s *Store[L]) Close() {
	s.mu.Lock()
	s.closed = true
	for o := range s.outlets {
		o.last = true
		if o.pumping {
			o.nudge()
		} else {
			s.closeOutlet(o)
		}
	}
	s.mu.Unlock()
	s.pumps.Wait()
}

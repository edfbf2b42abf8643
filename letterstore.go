package mq

import (
	"container/list"
	"sync"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/elastic"
)

const letterBuffer = 1024

// letterStore indexes the dead letters that the bus's backlogs keep, and moves them into channels.
// Backlogs call it while they are locked, so it never calls them while it is.
type letterStore struct {
	mu      sync.Mutex
	all     list.List // of *record, oldest first
	records elastic.Map[*backlog.Letter, *record]
	loads   elastic.Map[*inbox, letterLoad]
	orphans letterLoad // of backlogs that have ended, and so bound them no longer
	main    *outlet
	outlets map[*outlet]struct{} // those that are open
	closed  bool
	pumps   sync.WaitGroup
}

type letterLoad struct {
	count int
	bytes int64
}

func (l letterLoad) plus(o letterLoad) letterLoad {
	return letterLoad{l.count + o.count, l.bytes + o.bytes}
}

// charge books stored letters to their backlog, or once that has ended to the bus.
func (s *letterStore) charge(in *inbox, load letterLoad) {
	if in.ended {
		s.orphans = s.orphans.plus(load)
	} else if load = load.plus(s.loads.Get(in)); load.count > 0 {
		s.loads.Set(in, load)
	} else {
		s.loads.Delete(in)
	}
}

func (s *letterStore) orphaned() letterLoad {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.orphans
}

type record struct {
	*backlog.Letter
	inAll    *list.Element
	outlet   *outlet // in whose line it stands, if any
	inOutlet *list.Element
	shown    bool // a channel has had it
}

// An outlet is a channel and the letters that wait to go into it.
type outlet struct {
	ch      chan *DeadLetter
	line    list.List     // of *record
	moving  bool          // one goroutine at a time does, which keeps the order
	pumping bool          // that goroutine may be sending, without the lock
	recheck chan struct{} // tells it that the line has changed
	last    bool          // no more letters will join the line
	closed  bool
}

func (s *letterStore) add(l *backlog.Letter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &record{Letter: l}
	r.inAll = s.all.PushBack(r)
	s.records.Set(l, r)
	s.charge(inboxOf(l.Queue), letterLoad{1, l.Size})
	r.lineUp(s.outletOf(inboxOf(l.Queue)))
}

func (s *letterStore) remove(l *backlog.Letter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forget(l)
}

func (s *letterStore) forget(l *backlog.Letter) {
	if r := s.records.Get(l); r != nil {
		r.lineUp(nil)
		s.all.Remove(r.inAll)
		s.records.Delete(l)
		s.charge(inboxOf(l.Queue), letterLoad{-1, -l.Size})
	}
}

// lineUp moves the record to the end of o's line, or with nil out of any.
func (r *record) lineUp(o *outlet) {
	if old := r.outlet; old != nil {
		if old.line.Front() == r.inOutlet {
			old.nudge()
		}
		old.line.Remove(r.inOutlet)
	}
	if r.outlet = o; o != nil {
		r.inOutlet = o.line.PushBack(r)
	}
}

func (o *outlet) nudge() {
	select {
	case o.recheck <- struct{}{}:
	default:
	}
}

// outletOf returns where the letters of in go, or for nil the bus's own outlet. It may be nil.
func (s *letterStore) outletOf(in *inbox) *outlet {
	if in != nil && in.outlet != nil {
		return in.outlet
	}
	return s.main
}

func (s *letterStore) list(subscription string, limit int) []*backlog.Letter {
	s.mu.Lock()
	defer s.mu.Unlock()
	var letters []*backlog.Letter
	for e := s.all.Front(); e != nil && (limit == 0 || len(letters) < limit); e = e.Next() {
		if l := e.Value.(*record).Letter; subscription == "" || inboxOf(l.Queue).Name() == subscription {
			letters = append(letters, l)
		}
	}
	return letters
}

// hasRoomFor reports whether the letters of in have a channel to go into now.
func (s *letterStore) hasRoomFor(in *inbox) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.outletOf(in)
	return o != nil && len(o.ch) < cap(o.ch)
}

// channel returns the channel of in, or for nil the bus's own, and makes it if need be.
func (s *letterStore) channel(in *inbox) <-chan *DeadLetter {
	s.mu.Lock()
	slot := &s.main
	if in != nil {
		slot = &in.outlet
	}
	o := *slot
	if o == nil {
		o = &outlet{ch: make(chan *DeadLetter, letterBuffer), recheck: make(chan struct{}, 1)}
		o.last = s.closed || in != nil && in.ended
		if *slot = o; s.outlets == nil {
			s.outlets = make(map[*outlet]struct{})
		}
		s.outlets[o] = struct{}{}
		for e := s.all.Front(); e != nil; e = e.Next() {
			if r := e.Value.(*record); !r.shown && s.outletOf(inboxOf(r.Queue)) == o {
				r.lineUp(o)
			}
		}
	}
	s.startMoving(o)
	return o.ch
}

// flush moves what it can of the letters of in into their channel.
func (s *letterStore) flush(in *inbox) {
	s.mu.Lock()
	s.startMoving(s.outletOf(in))
}

// show puts a letter that is stored elsewhere into the channel of in, if there is one with room.
func (s *letterStore) show(in *inbox, letter func() *DeadLetter) {
	s.mu.Lock()
	o := s.outletOf(in)
	s.mu.Unlock()
	if o == nil {
		return
	}
	l := letter()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !o.closed && len(o.ch) < cap(o.ch) {
		o.ch <- l
	}
}

// endOutlet notes that in will have no more letters.
func (s *letterStore) endOutlet(in *inbox) {
	s.mu.Lock()
	s.orphans = s.orphans.plus(s.loads.Get(in))
	s.loads.Delete(in)
	if in.ended = true; in.outlet != nil {
		in.outlet.last = true
	}
	s.startMoving(in.outlet)
}

// startMoving serves o, which may be nil, unless another goroutine does. It releases s.mu.
func (s *letterStore) startMoving(o *outlet) {
	if o == nil || o.moving {
		s.mu.Unlock()
		return
	}
	o.moving = true
	s.move(o)
}

// move sends the line into the channel, and leaves a pump behind if that is full. It releases s.mu.
func (s *letterStore) move(o *outlet) {
	defer s.mu.Unlock()
	for !o.closed && o.line.Len() > 0 {
		if len(o.ch) == cap(o.ch) && !o.pumping {
			if s.closed {
				break
			}
			o.pumping = true
			s.pumps.Go(func() { s.mu.Lock(); s.move(o) })
			return
		}
		if o.pumping && s.closed {
			break
		}
		s.moveOne(o, o.line.Front().Value.(*record))
	}
	o.moving, o.pumping = false, false
	if o.last {
		s.closeOutlet(o)
	}
}

// moveOne sends r, unless it leaves the line first. It lets go of s.mu meanwhile.
func (s *letterStore) moveOne(o *outlet, r *record) {
	s.mu.Unlock()
	letter := showLetter(r.Letter) // this may run a user's codec
	s.mu.Lock()
	if r.outlet != o || o.closed {
		return
	}
	if len(o.ch) < cap(o.ch) {
		o.ch <- letter
	} else if !s.awaitRoom(o, letter) {
		return
	}
	r.shown = true
	r.lineUp(nil)
	if !r.Pinned {
		s.forget(r.Letter)
		s.mu.Unlock()
		r.Release()
		s.mu.Lock()
	}
}

// awaitRoom is the pump's blocking send. It reports false if it was interrupted.
func (s *letterStore) awaitRoom(o *outlet, letter *DeadLetter) bool {
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case o.ch <- letter:
		return true
	case <-o.recheck:
		return false
	}
}

func (s *letterStore) closeOutlet(o *outlet) {
	if !o.closed {
		o.closed = true
		close(o.ch)
		delete(s.outlets, o)
	}
}

// close closes every channel, without waiting for its reader.
func (s *letterStore) close() {
	s.mu.Lock()
	s.closed = true
	for o := range s.outlets {
		if o.last = true; o.pumping {
			o.nudge()
		} else {
			s.closeOutlet(o)
		}
	}
	s.mu.Unlock()
	s.pumps.Wait()
}

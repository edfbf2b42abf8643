package letters

import (
	"container/list"

	"github.com/mq/mq/internal/backlog"
)

// An Identity is what tells a letter from others outside the process. Several may have the same.
type Identity struct{ Subscription, ID string }

// Finder returns a function that finds stored letters, oldest first and each only once, or gives nil.
func (s *Store) Finder() func(Identity) *backlog.DeadLetter {
	var last map[Identity]*list.Element
	return func(id Identity) *backlog.DeadLetter {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.byIdentity == nil && s.all.Len() > 0 {
			s.byIdentity = make(map[Identity]*list.List)
			for r := range s.records {
				s.addIdentity(r)
			}
		}
		same := s.byIdentity[id]
		if same == nil {
			return nil
		}
		e := same.Front()
		if last[id] != nil {
			e = last[id].Next()
		}
		if e == nil {
			return nil
		}
		if last == nil {
			last = make(map[Identity]*list.Element)
		}
		last[id] = e
		return e.Value.(*record).DeadLetter
	}
}

func (s *Store) addIdentity(r *record) {
	if s.byIdentity == nil {
		return
	}
	id := ownerOf(r.Queue).Identify(r.DeadLetter)
	if s.byIdentity[id] == nil {
		s.byIdentity[id] = list.New()
	}
	r.inIdentity = s.byIdentity[id].PushBack(r)
}

func (s *Store) removeIdentity(r *record) {
	switch {
	case s.byIdentity == nil:
	case s.all.Len() == 0:
		s.byIdentity = nil
	default:
		id := ownerOf(r.Queue).Identify(r.DeadLetter)
		if s.byIdentity[id].Remove(r.inIdentity); s.byIdentity[id].Len() == 0 {
			delete(s.byIdentity, id)
		}
	}
}

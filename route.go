package mq

import (
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/routecache"
	"github.com/mq/mq/matcher"
)

const maxTopic = 255

func checkTopic(what, topic string) error {
	if len(topic) > maxTopic {
		return fmt.Errorf("%w: the %s %.40q… has %d bytes; shorten it to %d, and move ids into the key or a header",
			ErrBadTopic, what, topic, len(topic), maxTopic)
	}
	return nil
}

// A route is where values of one kind go on one topic.
type route struct {
	kind    *kind
	to      []*backlog.Queue // in the engine's order
	skipped []*inbox         // their patterns match, but they take another type
	watched []*inbox         // the matches that end with a context

	shared   bool // all take the publisher's own value
	live     bool // a handler takes the value as an interface with Write or Close
	tailored bool // there is more to a publish than one value for all; see tailor
	boxes    bool // values travel in an interface: they are tailored, or all takers want them so
	bare     bool // a value needs only to be measured, and every match takes it
}

// plan sorts the matches into takers and skipped, and works out what they need of a publish. It
// reports whether some taker's handler names a concrete type.
func (rt *route) plan(matches []*inbox) (concrete bool) {
	k, sharers := rt.kind, 0
	for _, in := range matches {
		if in.endsWith() != nil {
			rt.watched = append(rt.watched, in)
		}
		if !in.takes(k) {
			rt.skipped = append(rt.skipped, in)
			continue
		}
		rt.to = append(rt.to, &in.Queue)
		rt.tailored = rt.tailored || in.filters
		rt.live = rt.live || k.writer && in.takesWriters()
		concrete = concrete || !in.takesInterface()
		if in.sharesValuesOf(k) {
			sharers++
		}
	}
	slices.SortFunc(rt.to, backlog.Compare)
	rt.shared = sharers > 0 && sharers == len(rt.to)
	rt.tailored = rt.tailored || sharers > 0 && !rt.shared
	rt.boxes = rt.tailored || len(rt.to) > 0 && !concrete
	rt.bare = concrete && !rt.boxes && k.flat && !k.pointer && !k.keyed && len(rt.skipped)+len(rt.watched) == 0
	return concrete
}

// router finds the backlogs that match a topic.
type router struct {
	trie  *matcher.Trie[*inbox]
	cache routecache.Cache[route]
}

func (r *router) add(in *inbox) {
	for _, pattern := range in.patterns {
		r.trie.Add(pattern, in)
	}
	r.outdate(in)
}

func (r *router) outdate(in *inbox) {
	for _, pattern := range in.patterns {
		r.cache.Added(pattern)
	}
}

func (r *router) remove(in *inbox) {
	for _, pattern := range in.patterns {
		r.trie.Remove(pattern, in)
		r.cache.Removed(pattern)
	}
}

// cached returns the route for type t, or nil.
func (r *router) cached(topic string, t reflect.Type) *route {
	for e := r.cache.Get(topic); e != nil; e = e.Next {
		if e.Route.kind.typ == t {
			return &e.Route
		}
	}
	return nil
}

// scratchRoute is a route that is only lent to its user.
type scratchRoute struct {
	route
	matches []*inbox
}

var scratchRoutes = sync.Pool{New: func() any { return new(scratchRoute) }}

func (s *scratchRoute) release() {
	clear(s.matches)
	clear(s.to)
	clear(s.skipped)
	clear(s.watched)
	scratchRoutes.Put(s)
}

// resolve works out a route that is not in the cache. The caller must release it.
func (m *MQ) resolve(topic string, t reflect.Type) (*scratchRoute, error) {
	m.mustBeMade()
	k, err := publishable(topic, t)
	if err != nil {
		return nil, err
	}
	s, stamp := scratchRoutes.Get().(*scratchRoute), m.routes.cache.Stamp(topic)
	s.matches = m.routes.trie.Match(topic, s.matches[:0])
	s.route = route{kind: k, to: s.to[:0], skipped: s.skipped[:0], watched: s.watched[:0], tailored: m.tailored}
	if concrete := s.plan(s.matches); !concrete && !s.outdated() { // only catch-all handlers get it, as after a rename
		for _, in := range s.skipped {
			in.warnOfSkippedType(topic, k.label(), k.typ)
		}
	}
	m.routes.cache.Put(topic, stamp, len(s.matches), s.own)
	return s, nil
}

// own returns a copy that outlives the loan.
func (s *scratchRoute) own() route {
	rt := s.route
	rt.to, rt.skipped = append([]*backlog.Queue(nil), rt.to...), append([]*inbox(nil), rt.skipped...)
	rt.watched = append([]*inbox(nil), rt.watched...)
	return rt
}

// route returns a route that is the caller's to keep.
func (m *MQ) route(topic string, t reflect.Type) (*route, error) {
	if rt := m.routes.cached(topic, t); rt != nil && !rt.outdated() {
		return rt, nil
	}
	scratch, err := m.resolve(topic, t)
	if err != nil {
		return nil, err
	}
	defer scratch.release()
	if scratch.outdated() {
		return m.route(topic, t)
	}
	return new(scratch.own()), nil
}

package bus

import (
	"reflect"
	"slices"
	"sync"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/msgtype"
	"github.com/mq/mq/internal/routecache"
	"github.com/mq/mq/matcher"
)

// A route is where values of one type go on one topic. Publishers share it through the cache, so it
// never changes once it is planned.
type route struct {
	info    *msgtype.Info
	to      []*backlog.Queue // in the order of backlog.Compare
	skipped []*Binding       // their patterns match, but they take another type
	watched []*Binding       // the matches that end with a context

	shared        bool // all take the publisher's own value
	writer        bool // a handler takes the value as an interface with Write or Close
	perSubscriber bool // there is more to a publish than one value for all; see prepareEach
	boxed         bool // values travel in an interface, for prepareEach or because all handlers want them so
	fastPath      bool // a value needs only to be measured, and every match takes it
}

// plan sorts the matches into those that take the type and those that skip it, and works out what they
// need of a publish. It reports whether the handler of one that takes it names a concrete type.
func (rt *route) plan(matches []*Binding) (concrete bool) {
	info, sharers := rt.info, 0
	for _, b := range matches {
		if b.endsWith() != nil {
			rt.watched = append(rt.watched, b)
		}
		if !b.takes(info) {
			rt.skipped = append(rt.skipped, b)
			continue
		}
		rt.to = append(rt.to, &b.Queue)
		rt.perSubscriber = rt.perSubscriber || b.filters
		rt.writer = rt.writer || info.Writer && b.takesWriters()
		concrete = concrete || !b.takesInterface()
		if b.sharesValuesOf(info) {
			sharers++
		}
	}
	slices.SortFunc(rt.to, backlog.Compare)
	rt.shared = sharers > 0 && sharers == len(rt.to)
	rt.perSubscriber = rt.perSubscriber || sharers > 0 && !rt.shared
	rt.boxed = rt.perSubscriber || len(rt.to) > 0 && !concrete
	rt.fastPath = concrete && !rt.boxed && info.Flat && !info.Pointer && !info.Keyed && len(rt.skipped)+len(rt.watched) == 0
	return concrete
}

// A router finds the bindings that match a topic. Readers take no lock, and writers hold the bus's.
type router struct {
	trie  *matcher.Trie[*Binding]
	cache routecache.Cache[route]
}

func (r *router) add(b *Binding) {
	for _, pattern := range b.Patterns {
		r.trie.Add(pattern, b)
	}
	r.outdate(b)
}

func (r *router) outdate(b *Binding) {
	for _, pattern := range b.Patterns {
		r.cache.Added(pattern)
	}
}

func (r *router) remove(b *Binding) {
	for _, pattern := range b.Patterns {
		r.trie.Remove(pattern, b)
		r.cache.Removed(pattern)
	}
}

// cached returns the route for type t, or nil.
func (r *router) cached(topic string, t reflect.Type) *route {
	for e := r.cache.Get(topic); e != nil; e = e.Next {
		if e.Route.info.Type == t {
			return &e.Route
		}
	}
	return nil
}

// A scratchRoute is a pooled route, so that a topic which never repeats costs no allocation.
type scratchRoute struct {
	route
	matches []*Binding
}

var scratchRoutes = sync.Pool{New: func() any { return new(scratchRoute) }}

func (s *scratchRoute) release() {
	clear(s.matches)
	clear(s.to)
	clear(s.skipped)
	clear(s.watched)
	scratchRoutes.Put(s)
}

// clone returns a route that outlives the release.
func (s *scratchRoute) clone() route {
	rt := s.route
	rt.to, rt.skipped = append([]*backlog.Queue(nil), rt.to...), append([]*Binding(nil), rt.skipped...)
	rt.watched = append([]*Binding(nil), rt.watched...)
	return rt
}

// resolve works out a route that is not in the cache. The caller must release it.
func (b *Bus) resolve(topic string, t reflect.Type) (*scratchRoute, error) {
	info, err := msgtype.Publishable(topic, t)
	if err != nil {
		return nil, err
	}
	s, stamp := scratchRoutes.Get().(*scratchRoute), b.routes.cache.Stamp(topic)
	s.matches = b.routes.trie.Match(topic, s.matches[:0])
	s.route = route{info: info, to: s.to[:0], skipped: s.skipped[:0], watched: s.watched[:0], perSubscriber: b.perSubscriber}
	if concrete := s.plan(s.matches); !concrete && !s.outdated() { // Only catch-all handlers get it, as after a rename.
		for _, skipping := range s.skipped {
			skipping.warnOfSkippedType(topic, info.Label(), info.Type)
		}
	}
	b.routes.cache.Put(topic, stamp, len(s.matches), s.clone)
	return s, nil
}

// ownRoute returns a route that is the caller's to keep.
func (b *Bus) ownRoute(topic string, t reflect.Type) (*route, error) {
	if rt := b.routes.cached(topic, t); rt != nil && !rt.outdated() {
		return rt, nil
	}
	scratch, err := b.resolve(topic, t)
	if err != nil {
		return nil, err
	}
	defer scratch.release()
	if scratch.outdated() {
		return b.ownRoute(topic, t)
	}
	return new(scratch.clone()), nil
}

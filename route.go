package mq

import (
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/matcher"
)

const (
	maxTopic = 255

	cachedRoutes    = 1024
	maxCachedQueues = 1 << 20 // over all cached routes
	// A new route evicts a live one on one miss in so many. Topics that never repeat then seldom
	// allocate, and a hot one still gets in soon.
	evictionOdds = 64
)

// A route is where values of one kind go on one topic.
type route struct {
	topic   string
	kind    *kind
	version uint64
	to      []*backlog.Queue // in the engine's order
	skipped []*inbox         // their patterns match, but they take another type
	picky   bool             // some have a filter, or share values
}

// router finds routes. It remembers a bounded number until a subscription comes or goes.
type router struct {
	trie    *matcher.Trie[*inbox]
	version atomic.Uint64
	cache   [cachedRoutes]atomic.Pointer[route]
	cached  atomic.Int64
}

var routeSeed = maphash.MakeSeed()

func checkTopic(what, topic string) error {
	if len(topic) > maxTopic {
		return fmt.Errorf("%w: the %s %.40q… has %d bytes; shorten it to %d, and move ids into the key or a header",
			ErrBadTopic, what, topic, len(topic), maxTopic)
	}
	return nil
}

func (r *router) add(in *inbox) {
	for _, pattern := range in.patterns {
		r.trie.Add(pattern, in)
	}
	r.version.Add(1)
}

func (r *router) remove(in *inbox) {
	for _, pattern := range in.patterns {
		r.trie.Remove(pattern, in)
	}
	r.version.Add(1)
}

// lookup returns the cache's slot for a route, and the route if the slot holds it.
func (r *router) lookup(topic string, t reflect.Type) (*atomic.Pointer[route], *route) {
	hash := maphash.String(routeSeed, topic) ^ uint64(reflect.ValueOf(t).Pointer()>>5)
	slot := &r.cache[hash%cachedRoutes]
	if rt := slot.Load(); rt != nil && rt.topic == topic && rt.kind.typ == t && rt.version == r.version.Load() {
		return slot, rt
	}
	return slot, nil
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
	scratchRoutes.Put(s)
}

// route returns a route from the cache or the trie, which is valid until release is called.
func (m *MQ) route(topic string, t reflect.Type) (rt *route, release func(), err error) {
	slot, rt := m.routes.lookup(topic, t)
	if rt != nil {
		return rt, func() {}, nil
	}
	scratch, err := m.resolve(slot, topic, t)
	if err != nil {
		return nil, nil, err
	}
	return &scratch.route, scratch.release, nil
}

// resolve works out a route that is not in its slot. The caller must release it.
func (m *MQ) resolve(slot *atomic.Pointer[route], topic string, t reflect.Type) (*scratchRoute, error) {
	if err := checkTopic("topic", topic); err != nil {
		return nil, err
	}
	s := scratchRoutes.Get().(*scratchRoute)
	k := s.kind
	if k == nil || k.typ != t {
		if k = kindOf(t); k.err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBadValue, k.err)
		}
	}
	// The version is read first: a change during the match then makes the route stale at once.
	s.route = route{topic: topic, kind: k, version: m.routes.version.Load(), to: s.to[:0], skipped: s.skipped[:0]}
	s.matches = m.routes.trie.Match(topic, s.matches[:0])
	for _, in := range s.matches {
		if in.takes(k) {
			s.to = append(s.to, &in.Queue)
			s.picky = s.picky || in.picky
		} else {
			s.skipped = append(s.skipped, in)
		}
	}
	slices.SortFunc(s.to, backlog.Compare)
	if len(s.skipped) > 0 {
		m.warnOfSkips(&s.route)
	}
	m.routes.remember(slot, &s.route)
	return s, nil
}

func (r *router) remember(slot *atomic.Pointer[route], rt *route) {
	old := slot.Load()
	if old != nil && rand.Uint32N(evictionOdds) != 0 && (old.version == rt.version || old.topic != rt.topic) {
		return
	}
	growth := int64(rt.weight() - old.weight())
	if growth > 0 && r.cached.Load()+growth > maxCachedQueues {
		return
	}
	own := *rt
	own.topic, own.to, own.skipped = strings.Clone(rt.topic), slices.Clone(rt.to), slices.Clone(rt.skipped)
	if slot.CompareAndSwap(old, &own) {
		r.cached.Add(growth)
	}
}

func (rt *route) weight() int {
	if rt == nil {
		return 0
	}
	return len(rt.to) + len(rt.skipped)
}

// countSkips records n messages that were published along the route.
func (rt *route) countSkips(n int) {
	for _, in := range rt.skipped {
		in.skipped.Add(uint64(n))
	}
}

// warnOfSkips points out a type that only catch-all handlers get, as after a rename.
func (m *MQ) warnOfSkips(rt *route) {
	for _, q := range rt.to {
		if t := inboxOf(q).target.Load(); t == nil || !t.abstract() {
			return
		}
	}
	for _, in := range rt.skipped {
		m.warnOfSkip(in, rt.topic, rt.kind.label())
	}
}

package mq

import (
	"cmp"
	"fmt"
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

	cacheBits       = 10
	maxSiblings     = 16
	maxCachedQueues = 1 << 20 // over all cached routes
	// A new route evicts a live one on one miss in so many. Topics that never repeat then seldom
	// allocate, and a hot one still gets in soon.
	evictionOdds = 64
	// Stale routes keep ended subscriptions alive, until so many have ended.
	sweepEvery = 64
)

// A route is where values of one kind go on one topic.
type route struct {
	topic    string
	kind     *kind
	epoch    *atomic.Uint64
	version  uint64           // of epoch, when the route was found
	to       []*backlog.Queue // in the engine's order
	skipped  []*inbox         // their patterns match, but they take another type
	indirect bool             // the bus intercepts publishes, or a backlog has a filter or shares values
	bare     bool             // a value needs no copy and no questions, and every match takes it
	sibling  *route           // in the cache: for another kind on the same topic
	siblings int
}

// router finds routes. It remembers a bounded number until a subscription that could affect them
// comes or goes.
type router struct {
	trie     *matcher.Trie[*inbox]
	syntax   matcher.Syntax
	epochs   [64]atomic.Uint64     // by first word; each counts the changes that could affect its topics
	busiest  atomic.Pointer[route] // one of the cache's
	cache    [1 << cacheBits]atomic.Pointer[route]
	weight   atomic.Int64
	removals int // under the bus's lock
}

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
		r.outdate(pattern)
	}
}

func (r *router) remove(in *inbox) {
	for _, pattern := range in.patterns {
		r.trie.Remove(pattern, in)
		r.outdate(pattern)
	}
	if r.removals++; r.removals%sweepEvery == 0 {
		r.busiest.Store(nil)
		for i := range r.cache {
			if r.cache[i].Load() != nil {
				r.weight.Add(-int64(r.cache[i].Swap(nil).weight()))
			}
		}
	}
}

// outdate makes stale every route that the pattern could match.
func (r *router) outdate(pattern string) {
	if first := r.firstWord(pattern); r.syntax.IsLiteral(first) {
		r.epochOf(first).Add(1)
		return
	}
	for i := range r.epochs {
		r.epochs[i].Add(1)
	}
}

func (r *router) firstWord(topic string) string {
	first, _, _ := strings.Cut(topic, cmp.Or(r.syntax.Delimiter, "."))
	return first
}

func (r *router) epochOf(firstWord string) *atomic.Uint64 {
	return &r.epochs[hash(firstWord)>>58]
}

func (r *router) slot(topic string) *atomic.Pointer[route] {
	return &r.cache[hash(topic)>>(64-cacheBits)]
}

// cached returns the first of a topic's routes, or nil.
func (r *router) cached(topic string) *route {
	if rt := r.busiest.Load(); rt.serves(topic) {
		return rt
	}
	if rt := r.slot(topic).Load(); rt.serves(topic) {
		return rt
	}
	return nil
}

func (rt *route) serves(topic string) bool {
	return rt != nil && rt.topic == topic && rt.version == rt.epoch.Load()
}

// noteBurst spares the next publishes on a topic the hashing, if they seem to be coming in a burst.
func (r *router) noteBurst(first, rt *route) {
	if r.busiest.Load() != first && backlog.Forecast(rt.to, 0) > 1 {
		r.busiest.Store(first)
	}
}

// of returns the route for type t among rt and its siblings, or nil.
func (rt *route) of(t reflect.Type) *route {
	for rt != nil && rt.kind.typ != t {
		rt = rt.sibling
	}
	return rt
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
	if rt := m.routes.cached(topic).of(t); rt != nil {
		return rt, func() {}, nil
	}
	scratch, err := m.resolve(topic, t)
	if err != nil {
		return nil, nil, err
	}
	return &scratch.route, scratch.release, nil
}

// resolve works out a route that is not in the cache. The caller must release it.
func (m *MQ) resolve(topic string, t reflect.Type) (*scratchRoute, error) {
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
	epoch := m.routes.epochOf(m.routes.firstWord(topic))
	s.route = route{topic: topic, kind: k, epoch: epoch, indirect: m.intercepted, version: epoch.Load(), to: s.to[:0], skipped: s.skipped[:0]}
	s.matches = m.routes.trie.Match(topic, s.matches[:0])
	for _, in := range s.matches {
		if in.takes(k) {
			s.to = append(s.to, &in.Queue)
			s.indirect = s.indirect || in.picky
		} else {
			s.skipped = append(s.skipped, in)
		}
	}
	slices.SortFunc(s.to, backlog.Compare)
	s.bare = k.flat && !k.pointer && !k.keyed && !s.indirect && len(s.to) > 0 && len(s.skipped) == 0
	if len(s.skipped) > 0 {
		m.warnOfSkips(&s.route)
	}
	m.routes.remember(&s.route)
	return s, nil
}

func (r *router) remember(rt *route) {
	slot := r.slot(rt.topic)
	old := slot.Load()
	sameTopic := old != nil && old.topic == rt.topic
	if old != nil && !sameTopic && rand.Uint32N(evictionOdds) != 0 {
		return
	}
	own := *rt
	if sameTopic && old.version == rt.version && old.siblings < maxSiblings {
		own.sibling, own.siblings = old, old.siblings+1
	}
	growth := int64(own.weight() - old.weight())
	if growth > 0 && r.weight.Load()+growth > maxCachedQueues {
		return
	}
	own.topic, own.to, own.skipped = strings.Clone(rt.topic), slices.Clone(rt.to), slices.Clone(rt.skipped)
	if slot.CompareAndSwap(old, new(own)) {
		r.weight.Add(growth)
	}
}

func (rt *route) weight() (queues int) {
	for ; rt != nil; rt = rt.sibling {
		queues += len(rt.to) + len(rt.skipped)
	}
	return queues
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

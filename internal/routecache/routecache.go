// Package routecache remembers a bounded number of routes by their topic, each until a pattern that
// could match it comes or goes.
package routecache

import (
	"cmp"
	"math/rand/v2"
	"strings"
	"sync/atomic"

	"github.com/mq/mq/matcher"
)

const (
	// The table has 2^bits slots, and grows when a topic finds both of its slots taken. A larger one would save less
	// than it takes to fill.
	minBits, moreBits, maxBits = 5, 2, 11
	maxSiblings                = 16
	maxWeight                  = 1 << 20
	// A new route evicts a live one on one miss in so many. Topics that never repeat then seldom
	// allocate, and a hot one still gets in soon.
	evictionOdds = 64
	// Stale routes keep what they led to alive, until so many patterns have gone.
	sweepEvery = 64
)

// A Cache holds routes of type R. Calls of Added and Removed must not overlap each other.
type Cache[R any] struct {
	Syntax matcher.Syntax

	busiest  atomic.Pointer[Entry[R]]
	table    atomic.Pointer[table[R]] // nil while it is empty
	epochs   [64]atomic.Uint64        // by first word; each counts the changes that could affect its topics
	removals int
}

type table[R any] struct {
	slots  []slot[R]
	bits   uint8
	weight atomic.Int64
}

type slot[R any] struct {
	entry atomic.Pointer[Entry[R]]
	hash  atomic.Uint64 // of the entry's topic, so that a miss need not fetch that
}

// An Entry is one of a topic's routes. It never changes.
type Entry[R any] struct {
	topic string
	stamp Stamp
	Next  *Entry[R] // for the same topic
	Route R

	weight, siblings int32 // with those after it
}

// A Stamp is the state of the patterns that could match some topic.
type Stamp struct {
	epoch   *atomic.Uint64
	version uint64
}

// Stamp is to be taken before a topic is matched. A change meanwhile then makes the route stale at once.
func (c *Cache[R]) Stamp(topic string) Stamp {
	epoch := c.epochOf(c.firstWord(topic))
	return Stamp{epoch, epoch.Load()}
}

// Get returns the first of a topic's routes, or nil.
func (c *Cache[R]) Get(topic string) *Entry[R] {
	if e := c.busiest.Load(); e.serves(topic) {
		return e
	}
	if t := c.table.Load(); t != nil {
		h := hash(topic)
		if s := t.slot(h); s.hash.Load() == h {
			if e := s.entry.Load(); e.serves(topic) {
				return e
			}
		}
	}
	return nil
}

func (e *Entry[R]) serves(topic string) bool {
	return e != nil && e.topic == topic && e.stamp.version == e.stamp.epoch.Load()
}

// slot returns the one of a hash's two slots that has it, or else one that is free, or else the first.
func (t *table[R]) slot(hash uint64) *slot[R] {
	i := hash >> ((64 - t.bits) & 63)
	first, second := &t.slots[i], &t.slots[i^1]
	if h := first.hash.Load(); h != hash && (second.hash.Load() == hash || h != 0 && second.hash.Load() == 0) {
		return second
	}
	return first
}

// Favour spares the hashing for the topic of e, which Get has returned.
func (c *Cache[R]) Favour(e *Entry[R]) {
	if c.busiest.Load() != e {
		c.busiest.Store(e)
	}
}

// Put may add a route to a topic's, and only then asks for it. All weights together are bounded.
func (c *Cache[R]) Put(topic string, stamp Stamp, weight int, route func() R) {
	t := c.table.Load()
	if t == nil {
		t = c.restart(minBits)
	}
	h := hash(topic)
	slot := t.slot(h)
	old := slot.entry.Load()
	sameTopic := old != nil && slot.hash.Load() == h && old.topic == topic
	switch {
	case old == nil || sameTopic:
	case t.bits < maxBits:
		c.restart(t.bits + moreBits)
		return
	case rand.Uint32N(evictionOdds) != 0:
		return
	}
	e := Entry[R]{stamp: stamp, weight: int32(weight)}
	if sameTopic && old.stamp == stamp && old.siblings < maxSiblings {
		e.Next, e.siblings, e.weight = old, old.siblings+1, old.weight+e.weight
	}
	growth := int64(e.weight)
	if old != nil {
		growth -= int64(old.weight)
	}
	if growth > 0 && t.weight.Load()+growth > maxWeight {
		return
	}
	e.topic, e.Route = strings.Clone(topic), route()
	if slot.entry.CompareAndSwap(old, new(e)) {
		slot.hash.Store(h)
		if busiest := c.busiest.Load(); busiest != nil && busiest.topic == topic {
			c.busiest.Store(nil) // or it would hide the new entry
		}
		t.weight.Add(growth)
	}
}

func (c *Cache[R]) restart(bits uint8) *table[R] {
	t := &table[R]{slots: make([]slot[R], 1<<bits), bits: bits}
	c.table.Store(t)
	return t
}

// Added is to be called once a new pattern matches.
func (c *Cache[R]) Added(pattern string) { c.outdate(pattern) }

// Removed is to be called once a pattern matches no longer.
func (c *Cache[R]) Removed(pattern string) {
	c.outdate(pattern)
	if c.removals++; c.removals%sweepEvery == 0 {
		c.busiest.Store(nil)
		c.table.Store(nil)
	}
}

// outdate makes stale every route that the pattern could match.
func (c *Cache[R]) outdate(pattern string) {
	if first := c.firstWord(pattern); c.Syntax.IsLiteral(first) {
		c.epochOf(first).Add(1)
		return
	}
	for i := range c.epochs {
		c.epochs[i].Add(1)
	}
}

func (c *Cache[R]) firstWord(topic string) string {
	first, _, _ := strings.Cut(topic, cmp.Or(c.Syntax.Delimiter, "."))
	return first
}

func (c *Cache[R]) epochOf(firstWord string) *atomic.Uint64 { return &c.epochs[hash(firstWord)>>58] }

// Package elastic has a map that gives memory back as it empties, which Go's own never does.
package elastic

import (
	"iter"
	"maps"
)

// A map that has never held more than this is not worth rebuilding.
const small = 128

// Map is a map whose zero value is ready to use. It is not safe for concurrent use.
type Map[K comparable, V any] struct {
	entries map[K]V
	peak    int
}

// Len returns the number of entries.
func (m *Map[K, V]) Len() int { return len(m.entries) }

// Get returns the value for key, or the zero value.
func (m *Map[K, V]) Get(key K) V { return m.entries[key] }

// Values iterates in no particular order. The map must not change meanwhile.
func (m *Map[K, V]) Values() iter.Seq[V] { return maps.Values(m.entries) }

// Set adds or replaces an entry.
func (m *Map[K, V]) Set(key K, value V) {
	if m.entries == nil {
		m.entries = make(map[K]V)
	}
	m.entries[key] = value
	m.peak = max(m.peak, len(m.entries))
}

// Delete removes an entry, if it is there.
func (m *Map[K, V]) Delete(key K) {
	delete(m.entries, key)
	if m.peak > small && len(m.entries) < m.peak/8 {
		m.entries, m.peak = maps.Collect(maps.All(m.entries)), len(m.entries)
	}
}

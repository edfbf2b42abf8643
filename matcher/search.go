package matcher

import (
	"slices"
	"strings"
)

// A search is the state of one Match: a depth-first walk of the trie, on the caller's stack.
// The result is passed along rather than kept here, so that a caller's buffer does not escape.
type search[V comparable] struct {
	trie    *Trie[V]
	topic   string
	edges   buckets[V]
	base    int     // where this search's values begin in the result
	words   [8]word // the topic's first words, each cut and hashed when first needed
	known   int     // how many of words are set
	sliding int     // how many "#" nodes above are trying one length after another
	scratch *scratch[V]
}

// A cursor stands before a word of the topic, or past the topic's end once no word is left.
type cursor struct{ index, offset int }

type word struct {
	end  int
	hash uint32
}

// scratch is the memory that only unusually large or ambiguous searches need.
type scratch[V comparable] struct {
	spanned      []*node[V] // the "#" nodes reached below another "#"
	spannedIndex listIndex[*node[V]]
	resultIndex  listIndex[V]
}

// visit appends the values at and below n, which has matched the words before at.
func (s *search[V]) visit(n *node[V], at cursor, dst []V) []V {
	if some := n.some.Load(); some != nil {
		dst = s.span(some, at, dst)
	}
	if at.offset > len(s.topic) {
		return s.collect(n, dst)
	}
	if n.takesWord() {
		dst, _ = s.step(n, at, dst)
	}
	return dst
}

// step visits the children of n that match the word at the cursor, and moves past that word.
func (s *search[V]) step(n *node[V], at cursor, dst []V) ([]V, cursor) {
	w := s.word(at)
	next := cursor{at.index + 1, w.end + len(s.trie.syntax.Delimiter)}
	if n.literals.Load() > 0 {
		if child := s.edges.find(n, s.topic[at.offset:w.end], w.hash); child != nil {
			dst = s.visit(child, next, dst)
		}
	}
	if one := n.one.Load(); one != nil {
		dst = s.visit(one, next, dst)
	}
	return dst, next
}

// span lets the "#" node n take every number of the words from at on.
//
// The walk first reaches n at the earliest word it can, and that one call covers all later
// arrivals. Skipping those is what keeps patterns with many "#" from taking exponential time.
func (s *search[V]) span(n *node[V], at cursor, dst []V) []V {
	if s.sliding > 0 && !s.firstArrival(n) {
		return dst
	}
	dst = s.collect(n, dst)
	if some := n.some.Load(); some != nil {
		dst = s.span(some, at, dst)
	}
	if n.takesWord() {
		s.sliding++
		for at.offset <= len(s.topic) {
			dst, at = s.step(n, at, dst)
		}
		s.sliding--
	}
	return dst
}

func (s *search[V]) firstArrival(n *node[V]) bool {
	m := s.borrow()
	if m.spannedIndex.contains(m.spanned, n) {
		return false
	}
	m.spanned = append(m.spanned, n)
	return true
}

// collect appends those values of n that earlier nodes did not have, oldest first.
func (s *search[V]) collect(n *node[V], dst []V) []V {
	earlier := dst[s.base:]
	for e := n.values.newest.Load(); e != nil; e = e.older.Load() {
		var repeated bool
		if len(earlier) <= scanLimit {
			repeated = slices.Contains(earlier, e.value)
		} else {
			repeated = s.borrow().resultIndex.contains(earlier, e.value)
		}
		if !repeated {
			dst = append(dst, e.value)
		}
	}
	slices.Reverse(dst[s.base+len(earlier):])
	return dst
}

func (s *search[V]) word(at cursor) word {
	if at.index < s.known {
		return s.words[at.index]
	}
	text, _, _ := strings.Cut(s.topic[at.offset:], s.trie.syntax.Delimiter)
	w := word{end: at.offset + len(text), hash: hashWord(text)}
	if at.index < len(s.words) {
		s.words[at.index] = w
		s.known++
	}
	return w
}

func (s *search[V]) borrow() *scratch[V] {
	if s.scratch == nil {
		if s.scratch, _ = s.trie.scratch.Get().(*scratch[V]); s.scratch == nil {
			s.scratch = new(scratch[V])
		}
	}
	return s.scratch
}

func (s *search[V]) release() {
	if m := s.scratch; m != nil {
		clear(m.spanned)
		m.spanned = m.spanned[:0]
		m.spannedIndex.reset()
		m.resultIndex.reset()
		s.trie.scratch.Put(m)
	}
}

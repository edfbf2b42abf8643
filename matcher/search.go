package matcher

import "slices"

// A search is the state of one Match. It finds the nodes of the matching patterns, and then
// gathers their values.
//
// An offset is where a word of the topic begins. Once no word is left it is past the topic's end.
type search[V comparable] struct {
	trie    *Trie[V]
	topic   string
	sliding int // how many "#" nodes above are trying one length after another
	found   [16]*node[V]
	count   int // of found
	scratch *scratch[V]
}

// scratch is the memory that only searches with many results, or with "#" below "#", need.
type scratch[V comparable] struct {
	moreFound    []*node[V]
	spanned      []*node[V]
	spannedIndex listIndex[*node[V]]
	resultIndex  listIndex[V]
}

func (s *search[V]) run(dst []V) []V {
	offset := 0
	if s.topic == "" {
		offset = 1 // it has no words, rather than one empty word
	}
	if some := s.trie.root.some.Load(); some != nil {
		s.span(some, offset)
	}
	s.walk(&s.trie.root, offset)

	base := len(dst)
	dst = s.gather(s.found[:s.count], dst, base)
	if s.scratch != nil {
		dst = s.gather(s.scratch.moreFound, dst, base)
		s.scratch.reset()
		s.trie.scratch.Put(s.scratch)
	}
	return dst
}

// walk matches the words from offset on against all that is below from, but for its own "#" child.
// It takes each word once for all the nodes still in the running, so their cache misses overlap.
func (s *search[V]) walk(from *node[V], offset int) {
	var (
		w    word
		rows [2]frontier[V] // one is read while the other is filled
		turn int
	)
	rows[0][0] = from
	nodes := rows[0][:1]
	for offset <= len(s.topic) && len(nodes) > 0 {
		for ; len(nodes) > frontierSize/2; nodes = nodes[1:] { // each node may lead to two
			s.walk(nodes[0], offset)
		}
		offset = s.read(&w, offset)
		turn ^= 1
		nodes = rows[turn].fill(nodes, &w, s.trie.edges.load())
		for _, n := range nodes {
			if some := n.some.Load(); some != nil {
				s.span(some, offset)
			}
		}
	}
	for _, n := range nodes {
		s.accept(n)
	}
}

// span lets the "#" node n take every number of the words from offset on.
//
// A search first reaches n at the earliest word that it can, and that one call covers all later
// arrivals. Skipping those keeps a pattern with many "#" from taking exponential time.
func (s *search[V]) span(n *node[V], offset int) {
	if s.sliding > 0 && !s.firstArrival(n) {
		return
	}
	s.accept(n)
	if some := n.some.Load(); some != nil {
		s.span(some, offset)
	}
	if n.takesWord() {
		s.sliding++
		for skipped := new(word); offset <= len(s.topic); offset = s.read(skipped, offset) {
			s.walk(n, offset)
		}
		s.sliding--
	}
}

// read sets w to the word at offset, and returns the offset of the next.
func (s *search[V]) read(w *word, offset int) int {
	delimiter := s.trie.syntax.Delimiter
	return offset + w.read(s.topic[offset:], delimiter) + len(delimiter)
}

func (s *search[V]) firstArrival(n *node[V]) bool {
	m := s.borrow()
	if m.spannedIndex.contains(m.spanned, n) {
		return false
	}
	m.spanned = append(m.spanned, n)
	return true
}

// accept notes that the pattern which ends at n, if there is one, matches.
func (s *search[V]) accept(n *node[V]) {
	switch {
	case n.newest.Load() == nil:
	case s.count < len(s.found):
		s.found[s.count] = n
		s.count++
	default:
		m := s.borrow()
		m.moreFound = append(m.moreFound, n)
	}
}

// gather appends each node's values, oldest first, but for those already in dst[base:].
func (s *search[V]) gather(nodes []*node[V], dst []V, base int) []V {
	for _, n := range nodes {
		earlier := dst[base:]
		for e := n.newest.Load(); e != nil; e = e.older.Load() {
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
		slices.Reverse(dst[base+len(earlier):])
	}
	return dst
}

func (s *search[V]) borrow() *scratch[V] {
	if s.scratch == nil {
		s.scratch, _ = s.trie.scratch.Get().(*scratch[V])
		if s.scratch == nil {
			s.scratch = new(scratch[V])
		}
	}
	return s.scratch
}

func (m *scratch[V]) reset() {
	clear(m.moreFound) // or the pool would keep removed nodes alive
	clear(m.spanned)
	m.moreFound, m.spanned = m.moreFound[:0], m.spanned[:0]
	m.spannedIndex.reset()
	m.resultIndex.reset()
}

// A frontier is room for the nodes that have matched the words so far.
type frontier[V comparable] [frontierSize]*node[V]

const frontierSize = 16

// fill returns the children of parents that match w.
func (f *frontier[V]) fill(parents []*node[V], w *word, edges buckets[V]) []*node[V] {
	count := 0
	for _, n := range parents {
		if n.literals.mayHold(w) {
			if child := edges.find(n, w); child != nil {
				f[count] = child
				count++
			}
		}
		if one := n.one.Load(); one != nil {
			f[count] = one
			count++
		}
	}
	return f[:count]
}

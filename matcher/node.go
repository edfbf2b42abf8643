package matcher

import "sync/atomic"

// A node stands for the first words of one or more patterns. It fills one cache line.
//
// Match takes no lock, so all that it reads is either atomic or fixed before a writer links it in.
// That holds for entries and buckets too.
type node[V comparable] struct {
	parent *node[V]
	key    wordKey
	hash   uint32 // of all the words that lead here

	// The edge table holds the children for literal words, and literals spares it most lookups
	// that would fail. A word stays in literals until the last such child goes.
	literals  wordFilter
	one, some atomic.Pointer[node[V]] // the children for the wildcards

	newest atomic.Pointer[entry[V]] // the values of the pattern that ends here
	rare   *rareFields[V]
}

// rareFields are those that most nodes do without. Match reads only long.
type rareFields[V comparable] struct {
	long         string // the word, unless the key holds it
	moreLiterals int    // how many literal children there are besides the first
	index        *entryIndex[V]
}

func (n *node[V]) needRare() *rareFields[V] {
	if n.rare == nil {
		n.rare = new(rareFields[V])
	}
	return n.rare
}

func (n *node[V]) isChild(parent *node[V], w *word) bool {
	return n.parent == parent && n.key == w.key && (w.long == "" || w.long == n.rare.long)
}

// takesWord reports whether n has a child that matches exactly one word.
func (n *node[V]) takesWord() bool { return !n.literals.isEmpty() || n.one.Load() != nil }

func (n *node[V]) isUnused() bool {
	return !n.takesWord() && n.some.Load() == nil && n.newest.Load() == nil
}

func (n *node[V]) noteLiteral(w *word) {
	if !n.literals.isEmpty() {
		n.needRare().moreLiterals++
	}
	n.literals.add(w)
}

func (n *node[V]) forgetLiteral() {
	if n.rare != nil && n.rare.moreLiterals > 0 {
		n.rare.moreLiterals--
	} else {
		n.literals.clear()
	}
}

// Package matcher finds the wildcard patterns that match a topic, by the rules of a RabbitMQ
// topic exchange.
//
// Topics and patterns are split into words at each ".". Empty words count, but the empty string
// has no words. In a pattern, the word "*" matches one word and "#" any number, including none.
// They are wildcards only as whole words, and never in a topic. Words are compared by bytes.
// A [Syntax] chooses other symbols, such as MQTT's.
package matcher

import (
	"fmt"
	"strings"
	"sync"
)

// A Trie holds values under patterns. Make one with [New].
//
// Its methods are safe for concurrent use. Add and Remove take turns with each other, and cost
// the same however much the trie holds. Match takes no lock and never waits.
type Trie[V comparable] struct {
	syntax  Syntax
	root    node[V]
	edges   edgeTable[V]
	scratch sync.Pool // of *scratch[V]

	mu sync.Mutex // held by Add and Remove
}

// New returns an empty trie that uses the given syntax, or AMQP's if there is none.
// It panics if it is given several, or one that [Syntax.Validate] refuses.
func New[V comparable](syntax ...Syntax) *Trie[V] {
	if len(syntax) > 1 {
		panic(fmt.Errorf("matcher: New takes at most one Syntax, not %d", len(syntax)))
	}
	if len(syntax) == 0 {
		return &Trie[V]{syntax: amqp}
	}
	if err := syntax[0].Validate(); err != nil {
		panic(err)
	}
	return &Trie[V]{syntax: syntax[0].orDefault()}
}

// Add puts v under pattern. It reports false if v was already there.
//
// It panics if v could never be found again: if it is a NaN, or an interface that holds a value
// which cannot be compared.
func (t *Trie[V]) Add(pattern string, v V) bool {
	t.checkMade()
	if same := v; same != v {
		panic(fmt.Errorf("matcher: cannot add %v, which is not equal to itself", v))
	}
	t.mu.Lock()
	defer t.mu.Unlock()

	n := &t.root
	if pattern != "" {
		for text := range strings.SplitSeq(pattern, t.syntax.Delimiter) {
			child := t.child(n, text)
			if child == nil {
				child = t.attach(n, text)
			}
			n = child
		}
	}
	return n.addValue(v)
}

// Remove takes v from under pattern, and frees what Add took. It reports false if v was not there.
func (t *Trie[V]) Remove(pattern string, v V) bool {
	t.checkMade()
	t.mu.Lock()
	defer t.mu.Unlock()

	n := &t.root
	if pattern != "" {
		for text := range strings.SplitSeq(pattern, t.syntax.Delimiter) {
			if n = t.child(n, text); n == nil {
				return false
			}
		}
	}
	if !n.removeValue(v) {
		return false
	}
	for ; n != &t.root && n.isUnused(); n = n.parent {
		t.detach(n)
	}
	return true
}

// Match appends to dst the values of every pattern that matches topic, and returns the result.
// It appends each value once, and allocates nothing while dst has room. The values of one pattern
// come in the order in which they were added; the patterns come in no stated order.
//
// Match sees every Add and Remove that returned before it began. Of those that run beside it,
// it may see any or none, so it can miss a value that moves between two patterns meanwhile.
//
// No pattern costs more steps than its words times the topic's.
func (t *Trie[V]) Match(topic string, dst []V) []V {
	t.checkMade()
	s := search[V]{trie: t, topic: topic}
	return s.run(dst)
}

func (t *Trie[V]) checkMade() {
	if t.syntax.Delimiter == "" {
		panic("matcher: make a Trie with New")
	}
}

// child returns the node that a pattern's word leads to from parent, or nil.
func (t *Trie[V]) child(parent *node[V], text string) *node[V] {
	switch text {
	case t.syntax.One:
		return parent.one.Load()
	case t.syntax.Some:
		return parent.some.Load()
	default:
		var w word
		w.read(text, t.syntax.Delimiter)
		return t.edges.load().find(parent, &w)
	}
}

// attach gives parent a new child.
func (t *Trie[V]) attach(parent *node[V], text string) *node[V] {
	var w word
	w.read(text, t.syntax.Delimiter)
	n := &node[V]{parent: parent, key: w.key, hash: hashEdge(parent.hash, w.hash)}
	switch text {
	case t.syntax.One:
		parent.one.Store(n)
	case t.syntax.Some:
		parent.some.Store(n)
	default:
		if w.long != "" {
			n.needRare().long = strings.Clone(w.long) // or it would keep the caller's whole string alive
		}
		t.edges.add(n)
		parent.noteLiteral(&w)
	}
	return n
}

// detach undoes attach. A Match that has already reached n finds nothing there.
func (t *Trie[V]) detach(n *node[V]) {
	switch parent := n.parent; n {
	case parent.one.Load():
		parent.one.Store(nil)
	case parent.some.Load():
		parent.some.Store(nil)
	default:
		t.edges.remove(n)
		parent.forgetLiteral()
	}
}

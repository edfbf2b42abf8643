package rabbitmq

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mq/mq/matcher"
)

// A namespace names exchanges and queues. Colons separate the parts, and no part holds one.
type namespace string

func (n namespace) join(parts ...string) string { return string(n) + ":" + strings.Join(parts, ":") }

// topics is the exchange that routes by pattern.
func (n namespace) topics() string { return n.join("topics") }

// direct is the exchange that leads to one group, by its label, or to one queue, by its name.
func (n namespace) direct() string { return n.join("direct") }

func (n namespace) letters() string  { return n.join("letters") }
func (n namespace) backup() string   { return n.join("backup") }
func (n namespace) sentinel() string { return n.join("sentinel") }

// A group names the parts of one driver.Queue.
type group struct {
	namespace
	label string
}

func (n namespace) group(name string) group { return group{n, label(name)} }

func (g group) partition(i int) string { return g.join("queue", g.label, strconv.Itoa(i)) }
func (g group) private() string        { return g.join("private", g.label) }
func (g group) settings() string       { return g.join("settings", g.label) }
func (g group) shards() string         { return g.join("shards", g.label) }
func (g group) unsharded() string      { return g.join("unsharded", g.label) }
func (g group) members() string        { return g.join("members", g.label) }
func (g group) slot(i int) string      { return g.join("seat", g.label, strconv.Itoa(i)) }

const (
	maxLabel  = 128
	digestLen = 32
)

// label spells any text in characters that RabbitMQ keeps as they are. No two texts share one.
func label(name string) string {
	var spelled []byte
	for _, b := range []byte(name) {
		if 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '.' || b == '-' || b == '_' {
			spelled = append(spelled, b)
		} else {
			spelled = fmt.Appendf(spelled, "%%%02X", b)
		}
	}
	if len(spelled) > maxLabel {
		return string(spelled[:maxLabel-1-digestLen]) + "~" + digest(name)
	}
	return string(spelled)
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:digestLen/2])
}

// RabbitMQ's matcher backtracks. Its time doubles with each word of a topic that is a literal
// wildcard, and is a power of the topic's length for each # of a pattern. So the broker is given
// tamer ones, which match no less, and the bus filters with the real ones.

// routingKey replaces the words * and #, which only a wildcard can match, by ?.
func routingKey(topic string) string {
	if !strings.ContainsAny(topic, "*#") {
		return topic
	}
	words := strings.Split(topic, ".")
	for i, word := range words {
		if word == "*" || word == "#" {
			words[i] = "?"
		}
	}
	return strings.Join(words, ".")
}

// bindingKey leaves two # at most: all from the second to the last becomes one.
func bindingKey(pattern string) string {
	words := slices.CompactFunc(strings.Split(pattern, "."), func(a, b string) bool { return a == "#" && b == "#" })
	var hashes []int
	for i, word := range words {
		if word == "#" {
			hashes = append(hashes, i)
		}
	}
	if len(hashes) > 2 {
		words = slices.Delete(words, hashes[1], hashes[len(hashes)-1])
	}
	return strings.Join(words, ".")
}

// wideBindings holds the binding keys of a queue that take more topics than their patterns match.
type wideBindings struct{ keys *matcher.Trie[struct{}] }

func newWideBindings(patterns []string) wideBindings {
	w := wideBindings{matcher.New[struct{}]()}
	for _, pattern := range patterns {
		// The word ? also takes the topics in which routingKey has put it.
		if key := bindingKey(pattern); key != pattern || slices.Contains(strings.Split(key, "."), "?") {
			w.keys.Add(key, struct{}{})
		}
	}
	return w
}

// take reports whether they take a message with this routing key, for the sake of this topic.
func (w wideBindings) take(key, topic string) bool {
	var match [1]struct{}
	return len(w.keys.Match(key, match[:0])) > 0 && (key == topic || key == routingKey(topic))
}

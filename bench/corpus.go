package bench

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server/gsl"
)

// A corpus is a seeded set of wildcard patterns and of distinct topics, such as
// "region3.*.item12.#" and "region3.shop7.item12.event0". Every topic matches at least one pattern,
// and about two on average, however many patterns there are.
type corpus struct {
	patterns []string
	topics   []string
}

const corpusTopics = 100_000

var levels = [...]string{"region", "shop", "item", "event"}

// newCorpus makes only as many topics as a run of the given length will use.
func newCorpus(patterns, iterations int) corpus {
	topics := min(iterations, corpusTopics)
	random := rand.New(rand.NewPCG(1, 2))
	vocabulary := int(0.7 * math.Sqrt(float64(patterns)))
	word := func(level int) string { return levels[level] + strconv.Itoa(random.IntN(vocabulary)) }

	var c corpus
	for len(c.patterns) < patterns {
		length := len(levels)
		if random.IntN(5) == 0 {
			length -= 1 + random.IntN(2)
		}
		var words []string
		literals := 0
		for level := range length {
			if random.IntN(10) < 3 {
				words = append(words, "*")
			} else {
				words = append(words, word(level))
				literals++
			}
		}
		if length < len(levels) {
			words = append(words, "#")
		}
		if literals >= 2 {
			c.patterns = append(c.patterns, strings.Join(words, "."))
		}
	}

	for seen := make(map[string]bool, topics); len(c.topics) < topics; {
		var words [len(levels)]string
		copy(words[:], strings.Split(c.patterns[random.IntN(patterns)], "."))
		for level, w := range words {
			if w == "*" || w == "#" || w == "" {
				words[level] = word(level)
			}
		}
		if topic := strings.Join(words[:], "."); !seen[topic] {
			seen[topic] = true
			c.topics = append(c.topics, topic)
		}
	}
	// Laid end to end, the topics are read in order, and fetching them is no part of the figures.
	c.topics = strings.Fields(strings.Join(c.topics, " "))
	return c
}

// natsPattern respells a pattern. NATS's ">" needs a word and "#" does not, but here it always has one.
func natsPattern(pattern string) string { return strings.Replace(pattern, "#", ">", 1) }

// hits returns how often each pattern matches in a run that takes n topics in a cycle.
// It asks NATS's matcher, so that ours is not checked against itself.
func (c corpus) hits(n int) ([]int, error) {
	list := gsl.NewSublist[int]()
	for i, pattern := range c.patterns {
		if err := list.Insert(natsPattern(pattern), i); err != nil {
			return nil, err
		}
	}
	hits := make([]int, len(c.patterns))
	for i, topic := range c.topics {
		list.Match(topic, func(pattern int) { hits[pattern] += turns(i, len(c.topics), n) })
	}
	return hits, nil
}

// turns returns how many of n steps around a cycle of the given length land on place i.
func turns(i, length, n int) int { return (n - i + length - 1) / length }

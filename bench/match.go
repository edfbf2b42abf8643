package bench

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/nats-io/nats-server/v2/server/gsl"

	"github.com/mq/mq/matcher"
)

// An index takes patterns in its own spelling, and returns a function that counts a topic's matches.
type index struct {
	spell func(pattern string) string
	build func(patterns []string) (count func(topic string) int, err error)
}

var trieIndex = index{
	spell: func(pattern string) string { return pattern },
	build: func(patterns []string) (func(string) int, error) {
		trie := matcher.New[int]()
		for i, pattern := range patterns {
			trie.Add(pattern, i)
		}
		var found []int
		return func(topic string) int {
			found = trie.Match(topic, found[:0])
			return len(found)
		}, nil
	},
}

var gslIndex = index{
	spell: natsPattern,
	build: func(patterns []string) (func(string) int, error) {
		list := gsl.NewSublist[int]()
		for i, pattern := range patterns {
			if err := list.Insert(pattern, i); err != nil {
				return nil, err
			}
		}
		return func(topic string) (found int) {
			list.Match(topic, func(int) { found++ })
			return found
		}, nil
	},
}

// match looks up one topic after another, and reports the memory that a pattern takes. The text
// of the patterns is not charged to an index that keeps pointing at it.
func match(x index, patterns int) Workload {
	return func(b *testing.B) error {
		c := newCorpus(patterns, b.N)
		hits, err := c.hits(b.N)
		if err != nil {
			return err
		}
		want := 0
		for i, pattern := range c.patterns {
			want += hits[i]
			c.patterns[i] = x.spell(pattern)
		}

		before := liveBytes()
		count, err := x.build(c.patterns)
		if err != nil {
			return err
		}
		size := liveBytes() - before
		runtime.KeepAlive(c.patterns)

		return timed(b, func() error {
			got := 0
			for i := range b.N {
				got += count(c.topics[i%corpusTopics])
			}
			if got != want {
				return fmt.Errorf("found %d matches, want %d", got, want)
			}
			b.ReportMetric(size/float64(patterns), string(Memory))
			return nil
		})
	}
}

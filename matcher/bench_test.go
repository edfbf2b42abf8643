package matcher_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mq/mq/matcher"
)

func BenchmarkAmbiguous(b *testing.B) {
	for _, c := range ambiguous {
		b.Run(c.name, func(b *testing.B) {
			trie := matcher.New[int]()
			for i, pattern := range c.patterns {
				trie.Add(pattern, i)
			}
			var dst []int
			for b.Loop() {
				dst = trie.Match(c.topic, dst[:0])
			}
		})
	}
}

// BenchmarkAddRemove replaces the oldest value each time, so it pays for its share of any resizing.
func BenchmarkAddRemove(b *testing.B) {
	for name, pattern := range shapes {
		for _, others := range []int{50, 50_000} {
			b.Run(fmt.Sprintf("%s/%d", name, others), func(b *testing.B) {
				trie := matcher.New[int]()
				patterns := make([]string, 2*others)
				for i := range patterns {
					patterns[i] = pattern(i)
					if i < others {
						trie.Add(patterns[i], i)
					}
				}
				for i := 0; b.Loop(); i++ {
					trie.Remove(patterns[i%len(patterns)], i)
					trie.Add(patterns[(i+others)%len(patterns)], i+others)
				}
			})
		}
	}
}

// BenchmarkRepeatedValues matches two patterns that hold the same values.
func BenchmarkRepeatedValues(b *testing.B) {
	for _, values := range []int{50, 5_000, 50_000} {
		b.Run(fmt.Sprint(values), func(b *testing.B) {
			trie := matcher.New[int]()
			for v := range values {
				trie.Add("a.*", v)
				trie.Add("a.#", v)
			}
			var dst []int
			for b.Loop() {
				dst = trie.Match("a.b", dst[:0])
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*values), "ns/value")
		})
	}
}

func BenchmarkParallelMatch(b *testing.B) {
	for _, writers := range []int{0, 1} {
		b.Run(fmt.Sprintf("writers=%d", writers), func(b *testing.B) {
			trie := matcher.New[int]()
			for i := range 1000 {
				trie.Add(fmt.Sprintf("user.%d.*", i), i)
			}
			var (
				writing sync.WaitGroup
				done    atomic.Bool
			)
			for range writers {
				writing.Go(func() {
					for !done.Load() {
						trie.Add("user.new.*", -1)
						trie.Remove("user.new.*", -1)
					}
				})
			}
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				var dst [4]int
				for pb.Next() {
					trie.Match("user.500.created", dst[:0])
				}
			})
			done.Store(true)
			writing.Wait()
		})
	}
}

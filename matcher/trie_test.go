package matcher_test

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/matcher"
)

func repeat(word string, n int) string { return strings.Join(slices.Repeat([]string{word}, n), ".") }

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// ambiguous holds inputs that a matcher which backtracks freely takes minutes over, or gets wrong.
var ambiguous = []struct {
	name     string
	patterns []string
	topic    string
	want     []int
}{
	{"shared prefix", []string{"a.#", "a.#.b"}, "a.b.b", []int{0, 1}},
	{"alternating", []string{repeat("#.*", 7), repeat("#.*", 7) + ".b"}, repeat("a", 64), []int{0}},
	{"60 hashes", []string{repeat("#", 60), repeat("#", 60) + ".b"}, repeat("a", 64), []int{0}},
	{"literal stars", []string{repeat("*", 64), repeat("*", 63)}, repeat("*", 64), []int{0}},
	{"literal hashes", []string{repeat("#", 60) + ".b", repeat("#", 60)}, repeat("#", 64), []int{1}},
	{"40 gaps", []string{repeat("#.a", 40) + ".b", repeat("#.a", 40)}, repeat("a", 64), []int{1}},
}

func TestAmbiguousPatterns(t *testing.T) {
	for _, c := range ambiguous {
		trie := matcher.New[int]()
		for i, pattern := range c.patterns {
			trie.Add(pattern, i)
		}
		assert.ElementsMatch(t, c.want, trie.Match(c.topic, nil), c.name)
	}
}

func TestMatchKeepsWhatDstHolds(t *testing.T) {
	trie := matcher.New[int]()
	trie.Add("a", 1)
	trie.Add("*", 1)
	assert.Equal(t, []int{2, 1, 1}, trie.Match("a", []int{2, 1}))
}

func TestManyValuesComeOnceAndInOrder(t *testing.T) {
	want := upTo(50_000)
	trie := matcher.New[int]()
	for _, v := range want {
		for _, pattern := range []string{"a.b", "a.*", "#"} {
			trie.Add(pattern, v)
		}
	}
	assert.True(t, slices.Equal(want, trie.Match("a.b", nil)))
}

func TestZeroTrieSaysHowToMakeOne(t *testing.T) {
	var trie matcher.Trie[int]
	for _, use := range []func(){func() { trie.Add("a", 1) }, func() { trie.Remove("a", 1) }, func() { trie.Match("a", nil) }} {
		assert.PanicsWithValue(t, "matcher: make a Trie with New", use)
	}
}

func TestValueThatCannotBeComparedIsRefused(t *testing.T) {
	trie := matcher.New[any]()
	assert.Panics(t, func() { trie.Add("a", []int{1}) })
	assert.PanicsWithError(t, "matcher: cannot add NaN, which is not equal to itself", func() {
		trie.Add("a", math.NaN())
	})
	assert.True(t, trie.Add("a", 1))
	assert.Equal(t, []any{1}, trie.Match("a", nil))
}

func TestMatchDoesNotAllocate(t *testing.T) {
	trie := matcher.New[int]()
	for i, pattern := range sentences(7, "a", "*") {
		trie.Add(pattern+".b", i)
	}
	trie.Add("#.a word that is too long for a key", 1)
	trie.Add("a.#", 2)
	trie.Add("*.#", 2)
	var found int
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		var dst [2]int
		found = len(trie.Match("a.a.a.a.a.a.a.a word that is too long for a key", dst[:0]))
	}))
	assert.Equal(t, 2, found)
}

func TestMatchReusesItsScratchMemory(t *testing.T) {
	trie := matcher.New[int]()
	for v := range 1000 {
		trie.Add("#.a.#", v)
		trie.Add("a.*", v)
	}
	// The race detector makes sync.Pool drop some of what it is given, so take the best run.
	var dst []int
	least := math.Inf(1)
	for range 20 {
		least = min(least, testing.AllocsPerRun(1, func() { dst = trie.Match("a.a", dst[:0]) }))
	}
	assert.Zero(t, least)
	assert.Len(t, dst, 1000)
}

// shapes are ways for many values to spread over patterns.
var shapes = map[string]func(i int) string{
	"one pattern": func(int) string { return "user.*" },
	"short words": func(i int) string { return "user." + strconv.Itoa(i) + ".*.#" },
	"long words":  func(i int) string { return fmt.Sprintf("user.%036d", i) },
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // a sync.Pool takes two cycles to empty
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestRemoveFreesWhatAddTook(t *testing.T) {
	const values, kept = 20_000, 20
	for name, pattern := range shapes {
		trie := matcher.New[int]()
		for i := range kept {
			trie.Add(pattern(i), i)
		}
		before := liveHeap()
		for i := kept; i < values; i++ {
			trie.Add(pattern(i), i)
		}
		require.Greater(t, liveHeap()-before, int64(values), name)
		for i := kept; i < values; i++ {
			trie.Remove(pattern(i), i)
		}
		assert.Less(t, liveHeap()-before, int64(16<<10), name)
		assert.Contains(t, trie.Match(pattern(1), nil), 1, name)
	}
}

func TestRemovedValueCanBeCollected(t *testing.T) {
	trie := matcher.New[*[64]byte]()
	for range 100 {
		trie.Add("#.a.#", new([64]byte))
		trie.Add("a", new([64]byte))
	}
	value := new([64]byte)
	trie.Add("a", value)
	require.Contains(t, trie.Match("a", nil), value)
	trie.Remove("a", value)

	gone := weak.Make(value)
	runtime.GC()
	assert.Nil(t, gone.Value())
	runtime.KeepAlive(trie)
}

func TestMatchBesideWriters(t *testing.T) {
	const stable, writers, perWriter = 40, 2, 200
	matching := []string{"a.b.c", "a.*.c", "#", "a.#.c", "#.b.#", "*.*.*"}
	trie := matcher.New[int]()
	for v := range stable {
		trie.Add(matching[v%3], v)
	}

	var (
		writing, reading sync.WaitGroup
		done             atomic.Bool
	)
	for range 2 {
		reading.Go(func() {
			for more := true; more; runtime.Gosched() {
				more = !done.Load()
				got := trie.Match("a.b.c", nil)
				slices.Sort(got)
				if !assert.Equal(t, upTo(stable), got[:min(stable, len(got))], "lost or stray") ||
					!assert.Len(t, slices.Compact(slices.Clone(got)), len(got), "repeated") {
					return
				}
			}
		})
	}
	for writer := range writers {
		writing.Go(func() {
			for round := range 30 {
				for _, change := range []func(string, int) bool{trie.Add, trie.Remove} {
					for i := range perWriter {
						v := stable + writer*perWriter + i
						assert.True(t, change(matching[(i+round)%len(matching)], v))
						assert.True(t, change(matching[(i+round+1)%len(matching)], v))
						assert.True(t, change("a.b."+strconv.Itoa(v), -v)) // resizes the edge table
					}
					runtime.Gosched()
				}
			}
		})
	}
	writing.Wait()
	done.Store(true)
	reading.Wait()
	assert.ElementsMatch(t, upTo(stable), trie.Match("a.b.c", nil))
}

package matcher_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mq/mq/matcher"
)

var syntaxes = []matcher.Syntax{
	{Delimiter: ".", One: "*", Some: "#"},
	{Delimiter: "/", One: "+", Some: "#"},
	{Delimiter: "::", One: "?", Some: "..."},
	{Delimiter: "\x00", One: "*", Some: "**"},
	{Delimiter: "\xff", One: "*", Some: "#"},
}

// matches is the rule written plainly: it tracks which prefixes of the topic the pattern can take.
func matches(syntax matcher.Syntax, pattern, topic string) bool {
	split := func(s string) []string {
		if s == "" {
			return nil
		}
		return strings.Split(s, syntax.Delimiter)
	}
	words := split(topic)
	taken := make([]bool, len(words)+1)
	taken[0] = true
	for _, p := range split(pattern) {
		next := make([]bool, len(taken))
		for i := range next {
			if p == syntax.Some {
				next[i] = slices.Contains(taken[:i+1], true)
			} else {
				next[i] = i > 0 && taken[i-1] && (p == syntax.One || p == words[i-1])
			}
		}
		taken = next
	}
	return taken[len(words)]
}

// A model is a trie beside a plain set that must behave the same.
type model struct {
	syntax   matcher.Syntax
	trie     *matcher.Trie[int]
	bindings map[binding]bool
}

type binding struct {
	pattern string
	value   int
}

func newModel(syntax matcher.Syntax) *model {
	return &model{syntax, matcher.New[int](syntax), map[binding]bool{}}
}

func (m *model) add(t *testing.T, b binding) {
	require.Equal(t, !m.bindings[b], m.trie.Add(b.pattern, b.value), "adding %#v", b)
	m.bindings[b] = true
}

func (m *model) remove(t *testing.T, b binding) {
	require.Equal(t, m.bindings[b], m.trie.Remove(b.pattern, b.value), "removing %#v", b)
	delete(m.bindings, b)
}

func (m *model) check(t *testing.T, topic string) {
	var want []int
	for b := range m.bindings {
		if matches(m.syntax, b.pattern, topic) {
			want = append(want, b.value)
		}
	}
	slices.Sort(want)
	got := m.trie.Match(topic, nil)
	slices.Sort(got)
	require.Equal(t, slices.Compact(want), got, "topic %q in %q", topic, m.syntax)
}

// sentences returns every sequence of up to length words.
func sentences(length int, words ...string) []string {
	all := []string{""}
	level := words
	for range length {
		all = append(all, level...)
		var longer []string
		for _, start := range level {
			for _, word := range words {
				longer = append(longer, start+"."+word)
			}
		}
		level = longer
	}
	return all
}

func TestEverySmallPatternAgainstEverySmallTopic(t *testing.T) {
	for name, alphabet := range map[string]struct{ patterns, topics []string }{
		"long":      {sentences(5, "a", "b", "*", "#"), sentences(6, "a", "b")},
		"odd words": {sentences(4, "a", "", "*", "#"), sentences(4, "a", "", "*", "#")},
		"wide":      {sentences(7, "a", "*"), sentences(7, "a", "b")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newModel(syntaxes[0])
			for i, pattern := range alphabet.patterns {
				m.add(t, binding{pattern, i})
			}
			for _, topic := range alphabet.topics {
				m.check(t, topic)
			}
		})
	}
}

func TestWordsThatDifferInOneByteOrInLength(t *testing.T) {
	for _, syntax := range syntaxes {
		var words []string
		for length := range 19 {
			word := strings.Repeat("x", length)
			words = append(words, word, word+"\x00", word+"\x01", word+"\xfe", word+"/", "y"+word)
		}
		m := newModel(syntax)
		for i, word := range words {
			m.add(t, binding{word + syntax.Delimiter + syntax.Some, i})
		}
		for _, word := range words {
			m.check(t, word)
			m.check(t, word+syntax.Delimiter+"and a long tail after it")
		}
	}
}

func TestRandomAddsAndRemoves(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		syntax := syntaxes[int(seed)%len(syntaxes)]
		words := []string{"a", "b", "", ":", "eight by", "longer than any key", syntax.One, syntax.Some}
		sentence := func() string {
			picked := make([]string, random.IntN(2+int(seed)%7))
			for i := range picked {
				picked[i] = words[random.IntN(len(words))]
			}
			return strings.Join(picked, syntax.Delimiter)
		}

		m := newModel(syntax)
		var added []binding
		// Growing, shrinking to nothing and growing again takes each table through all its sizes.
		for _, addsInTen := range []int{8, 1, 7} {
			for step := range 600 {
				b := binding{sentence(), random.IntN(100)}
				if random.IntN(10) < addsInTen {
					m.add(t, b)
					added = append(added, b)
				} else if m.remove(t, b); len(added) > 0 {
					i := random.IntN(len(added))
					m.remove(t, added[i])
					added = slices.Delete(added, i, i+1)
				}
				if step%10 == 0 {
					m.check(t, sentence())
				}
			}
		}
	}
}

// FuzzMatch takes patterns one to a line. A line that repeats an earlier one removes its pattern.
func FuzzMatch(f *testing.F) {
	f.Add("a.#\na.#.b\n#.*.#.b\na.#", "a.c.b", ".")
	f.Add("\n/\n*/#\nsixteen bytes ok/*", "sixteen bytes ok/", "/")
	f.Add("a:::*\n#:::b", "a:::b", "::")
	f.Fuzz(func(t *testing.T, patterns, topic, delimiter string) {
		syntax := matcher.Syntax{Delimiter: cmp.Or(delimiter, "."), One: "*", Some: "#"}
		if syntax.Validate() != nil || len(patterns) > 1000 || len(topic) > 300 {
			t.Skip()
		}
		m := newModel(syntax)
		for pattern := range strings.SplitSeq(patterns, "\n") {
			if b := (binding{pattern, len(pattern)}); m.bindings[b] {
				m.remove(t, b)
			} else {
				m.add(t, b)
			}
		}
		m.check(t, topic)

		if syntax.IsLiteral(topic) {
			pattern := strings.Join([]string{topic, topic, "end"}, syntax.Delimiter)
			require.Equal(t, []string{topic, topic}, strings.SplitN(pattern, syntax.Delimiter, 3)[:2])
		}
	})
}

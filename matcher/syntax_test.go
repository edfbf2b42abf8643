package matcher_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/matcher"
)

func TestInvalidSyntaxIsRefused(t *testing.T) {
	for cause, syntax := range map[string]matcher.Syntax{
		"Delimiter is empty":       {One: "*", Some: "#"},
		"One is empty":             {Delimiter: "/"},
		"Some is empty":            {Delimiter: "/", One: "+"},
		`are both "*"`:             {Delimiter: ".", One: "*", Some: "*"},
		`One "." would be split`:   {Delimiter: ".", One: ".", Some: "#"},
		`Some "#:" would be split`: {Delimiter: "::", One: "*", Some: "#:"},
	} {
		err := syntax.Validate()
		require.ErrorContains(t, err, cause)
		assert.PanicsWithError(t, err.Error(), func() { matcher.New[int](syntax) })
	}
	assert.PanicsWithError(t, "matcher: New takes at most one Syntax, not 2", func() {
		matcher.New[int](syntaxes[:2]...)
	})
}

func TestZeroSyntaxIsAMQP(t *testing.T) {
	require.NoError(t, matcher.Syntax{}.Validate())
	trie := matcher.New[int](matcher.Syntax{})
	trie.Add("a.*.#", 1)
	assert.Equal(t, []int{1}, trie.Match("a.b.c.d", nil))
}

func TestIsLiteral(t *testing.T) {
	for word, want := range map[string]bool{
		"room": true, "": true, "a*": true, "##": true, "+": true, "*": false, "#": false, "a.b": false, ".": false,
	} {
		assert.Equal(t, want, matcher.Syntax{}.IsLiteral(word), "%q", word)
	}

	colons := matcher.Syntax{Delimiter: "::", One: "*", Some: "#"}
	assert.True(t, colons.IsLiteral("a:b.c"))
	assert.False(t, colons.IsLiteral("#:"), "the next delimiter would split it into a wildcard")
}

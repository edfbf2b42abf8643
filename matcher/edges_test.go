package matcher

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// The seeds are random, so only made-up hashes can force long runs of collisions.
func TestEdgeTableWhenEveryHashCollides(t *testing.T) {
	var table edgeTable[int]
	parent := new(node[int])
	words := make([]word, 400) // enough for an overflow count to reach its limit
	nodes := make([]*node[int], len(words))
	for i := range words {
		words[i] = word{key: wordKey{low: uint64(i / 2)}, long: []string{"one text", "another"}[i%2]}
		nodes[i] = &node[int]{parent: parent, key: words[i].key, rare: &rareFields[int]{long: words[i].long}}
		table.add(nodes[i])
	}
	require.Nil(t, table.load().find(new(node[int]), &words[0]), "another parent")

	for i, n := range nodes {
		require.Same(t, n, table.load().find(parent, &words[i]))
		table.remove(n)
		require.Nil(t, table.load().find(parent, &words[i]))
	}
	require.Empty(t, table.load())
}

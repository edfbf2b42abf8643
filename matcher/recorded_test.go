package matcher_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/matcher"
)

func TestMatchesAsRabbitMQDid(t *testing.T) {
	var recorded struct {
		Patterns []string
		Cases    []struct {
			Topic   string
			Matches []int
		}
	}
	data, err := os.ReadFile("testdata/topic-matches.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &recorded))
	require.NotEmpty(t, recorded.Cases)

	trie := matcher.New[int]()
	for i, pattern := range recorded.Patterns {
		require.True(t, trie.Add(pattern, i))
	}
	for _, c := range recorded.Cases {
		assert.ElementsMatch(t, c.Matches, trie.Match(c.Topic, nil), "topic %q", c.Topic)
	}
}

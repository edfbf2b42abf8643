package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryContenderDelivers(t *testing.T) {
	var out strings.Builder
	small := table()
	small.Rounds, small.Rows = 1, []row{
		{Name: "published", Messages: 20, Publishers: 2, Batch: 4},
		{Name: "handled", Messages: 20, Batch: 4, Handlers: 3, Slow: true},
	}
	require.NoError(t, small.Print(&out))
	assert.Regexp(t, `\| published \| 20 (\| [\d.]+ ){5}\|\n\| handled \| 20 `, out.String())
}

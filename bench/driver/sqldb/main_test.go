package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/internal/testenv"
)

func TestEveryContenderDelivers(t *testing.T) {
	var out strings.Builder
	small := table(testenv.Postgres(t))
	small.Rounds, small.Rows = 1, []row{{Name: "few", Messages: 9, Publishers: 2, Batch: 4, Handlers: 1}}
	require.NoError(t, small.Print(&out))
	assert.Regexp(t, `\| few \| 9 (\| [\d.]+ ){6}\|\n`, out.String())
}

func TestEveryLatencyIsMeasured(t *testing.T) {
	var out strings.Builder
	require.NoError(t, printLatencies(t.Context(), &out, testenv.Postgres(t), 2, 100))
	assert.Regexp(t, `(.*(\| \d+ / \d+ ){2}\|\n){2}(.*(\| \d+ ){2}\|\n){3}$`, out.String())
}

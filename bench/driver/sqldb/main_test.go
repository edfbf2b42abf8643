package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func postgresURL(t *testing.T) string {
	url := os.Getenv("POSTGRES_URL")
	if url == "" {
		require.NotEqual(t, "true", os.Getenv("CI"), "POSTGRES_URL is not set")
		t.Skip("set POSTGRES_URL, as scripts/postgres shows")
	}
	return url
}

func TestEveryContenderDelivers(t *testing.T) {
	var out strings.Builder
	small := table(postgresURL(t))
	small.Rounds, small.Rows = 1, []row{{Name: "few", Messages: 9, Publishers: 2, Batch: 4, Handlers: 1}}
	require.NoError(t, small.Print(&out))
	assert.Regexp(t, `\| few \| 9 (\| [\d.]+ ){6}\|\n`, out.String())
}

func TestEveryLatencyIsMeasured(t *testing.T) {
	var out strings.Builder
	require.NoError(t, printLatencies(t.Context(), &out, postgresURL(t), 2, 100))
	assert.Regexp(t, `(.*(\| \d+ / \d+ ){2}\|\n){2}(.*(\| \d+ ){2}\|\n){3}$`, out.String())
}

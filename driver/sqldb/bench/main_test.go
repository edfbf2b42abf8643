package main

import (
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func postgresURL(t testing.TB) string {
	url := os.Getenv("POSTGRES_URL")
	if url == "" {
		require.NotEqual(t, "true", os.Getenv("CI"), "POSTGRES_URL is not set")
		t.Skip("set POSTGRES_URL, as scripts/postgres shows")
	}
	return url
}

func Benchmark(b *testing.B) {
	for _, r := range rows() {
		for _, c := range r.contenders(postgresURL(b)) {
			b.Run(r.name+"/"+c.Name, func(b *testing.B) { require.NoError(b, c.Run(b)) })
		}
	}
}

func TestEveryContenderDelivers(t *testing.T) {
	var out strings.Builder
	require.NoError(t, report(&out, postgresURL(t), []row{{name: "few", messages: 9, publishers: 2, batch: 4, consumed: true}}, 1))
	assert.Regexp(t, `\| few (\| [\d.]+ ){6}\|\n`, out.String())
}

func TestADuplicateFailsTheRun(t *testing.T) {
	tally := tally{seen: make([]atomic.Int32, 2), done: make(chan struct{})}
	tally.handle(order{})
	tally.handle(order{})
	assert.EqualError(t, tally.await(t.Context(), nil), "message 0 was handled 2 times")
}

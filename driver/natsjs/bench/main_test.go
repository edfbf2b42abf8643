package main

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func Benchmark(b *testing.B) {
	for _, r := range rows() {
		for _, c := range r.contenders() {
			b.Run(r.name+"/"+c.Name, func(b *testing.B) { require.NoError(b, c.Run(b)) })
		}
	}
}

func TestEveryContenderDelivers(t *testing.T) {
	var out strings.Builder
	require.NoError(t, report(&out, []row{
		{name: "published", messages: 20, publishers: 2, batch: 4},
		{name: "handled", messages: 20, handlers: 3, slow: true},
	}, 1))
	assert.Regexp(t, `\| published \| 20 (\| [\d.]+ ){5}\|\n\| handled \| 20 `, out.String())
}

func TestADuplicateFailsTheRun(t *testing.T) {
	tally := tally{seen: make([]atomic.Int32, 2), done: make(chan struct{})}
	tally.handle(order{})
	tally.handle(order{})
	assert.EqualError(t, tally.check(), "message 0 was handled 2 times")
}

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/amqptest"
)

func TestEveryContenderDelivers(t *testing.T) {
	var out strings.Builder
	small := table(amqptest.NewServer(t).URL)
	small.Rounds, small.Rows = 1, []row{
		{Name: "confirmed", Messages: 20, Publishers: 2, Batch: 1, Handlers: 1},
		{Name: "committed", Messages: 20, Batch: 4, Handlers: 3, Slow: true},
	}
	require.NoError(t, small.Print(&out))
	assert.Regexp(t, `\| confirmed \| 20 (\| [\d.]+ ){5}\|\n\| committed \| 20 `, out.String())
}

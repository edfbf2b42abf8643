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
	require.NoError(t, table(&out, amqptest.NewServer(t).URL, []row{
		{name: "confirmed", messages: 20, publishers: 2, batch: 1, handlers: 1},
		{name: "committed", messages: 20, batch: 4, handlers: 3, slow: true},
	}, 1))
	assert.Regexp(t, `\| confirmed \| 20 (\| [\d.]+ ){5}\|\n\| committed \| 20 `, out.String())
}

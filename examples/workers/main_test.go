package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

func TestAlbumsStayInOrderWhileMembersChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		m, start := mq.NewMQ(), time.Now()
		require.NoError(t, run(t.Context(), m, &out))
		require.NoError(t, m.Close())
		require.Equal(t, `24 photos wait for the group's first member
2 members share them
halfway one leaves, and 1 does the rest
pulled from alps   [1 2 3 4 5 6]
pulled from beach  [1 2 3 4 5 6]
pulled from city   [1 2 3 4 5 6]
pulled from desert [1 2 3 4 5 6]
`, out.String())
		require.Less(t, time.Since(start), 12*20*time.Millisecond, "one member alone would take 12 rounds")
	})
}

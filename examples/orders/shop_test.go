package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

const story = `Published
  order 1 (ana)  orders.eu.paid
  order 2 (ana)  orders.eu.paid
  order 3 (ben)  orders.us.paid
  order 4 (cho)  orders.us.paid
  order 5 (dev)  orders.eu.cancelled

Europe, on orders.eu.#
  order 1 (ana)
  order 2 (ana)
  order 5 (dev)

Warehouse, on orders.*.paid: a retry holds back only its own customer
  order 1 (ana)  attempt 1  failed: the courier is busy
  order 3 (ben)  attempt 1  shipped to Boston
  order 4 (cho)  attempt 1  failed: no address
  order 1 (ana)  attempt 2  shipped to Lisbon
  order 2 (ana)  attempt 1  shipped to Lisbon

Dead letters
  order 4 (cho)  rejected by warehouse: no address
`

func TestShopTellsItsStory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		m := newBus()
		require.NoError(t, runShop(t.Context(), m, &out))
		require.NoError(t, m.Close())
		require.Equal(t, story, out.String())
	})
}

package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/amqptest"
	"github.com/mq/mq/driver/anydriver"
	"github.com/mq/mq/examples/orders/shop"
	"github.com/mq/mq/integration/internal/natstest"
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

const patience = 30 * time.Second

// runShop runs the shop on the broker at url, or in memory as examples/orders does if there is none.
func runShop(ctx context.Context, url string, c shop.Config, out io.Writer) error {
	if url == "" {
		return shop.Run(ctx, c, out)
	}
	return run(ctx, url, c, out)
}

func tellStory(t *testing.T, url string) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var out strings.Builder
	require.NoError(t, runShop(ctx, url, shop.Config{}, &out))
	require.Equal(t, story, out.String())
}

func TestShopTellsItsStory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { tellStory(t, "") })
}

func onBrokers(t *testing.T, test func(t *testing.T, url string)) {
	t.Run("AMQP", func(t *testing.T) { t.Parallel(); test(t, amqptest.NewServer(t).URL) })
	t.Run("NATS", func(t *testing.T) { t.Parallel(); test(t, natstest.URL(t)) })
	t.Run("SQLite", func(t *testing.T) { t.Parallel(); test(t, "sqlite:"+t.TempDir()+"/shop.db") })
}

func TestTheStoryIsTheSameOnABroker(t *testing.T) {
	onBrokers(t, func(t *testing.T, url string) {
		tellStory(t, url)
		tellStory(t, url)

		d, err := anydriver.Open(t.Context(), url)
		require.NoError(t, err)
		m := mq.NewMQ(mq.WithDriver(d))
		defer m.Close()
		letters, err := m.ListDeadLetters(t.Context(), "", 0)
		require.NoError(t, err)
		assert.Empty(t, letters, "the shop clears up after itself")
	})
}

func TestAnUnknownURLIsRefused(t *testing.T) {
	assert.ErrorIs(t, run(t.Context(), "pigeon:", shop.Config{}, io.Discard), anydriver.ErrUnknownScheme)
	assert.ErrorContains(t, run(t.Context(), "", shop.Config{}, io.Discard), "-url")
}

func TestLiveShopShowsItsTrouble(t *testing.T) {
	t.Run("in memory", func(t *testing.T) { watchLive(t, "") })
	onBrokers(t, watchLive)
}

func watchLive(t *testing.T, url string) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	printed, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		err := runShop(ctx, url, shop.Config{Live: true}, out)
		out.CloseWithError(err)
		ended <- err
	}()
	greeting, err := bufio.NewReader(printed).ReadString('\n')
	require.NoError(t, err)
	page := regexp.MustCompile(`http://127\.0\.0\.1:\d+/`).FindString(greeting)
	require.NotEmpty(t, page, greeting)

	for view, want := range map[string]string{"subscriptions": "search-index", "retries": "cannot find Atlantis", "letters": "{ID: 4, "} {
		assert.EventuallyWithT(t, func(t *assert.CollectT) {
			response, err := http.Get(page + "?json=" + view)
			require.NoError(t, err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			assert.Contains(t, string(body), want)
		}, patience, 50*time.Millisecond)
	}
	interrupt()
	assert.NoError(t, <-ended)
}

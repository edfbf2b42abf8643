package browser

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/mqdebug"
)

var screenshots = flag.String("screenshots", "", "a `folder` for pictures of a busy page, which take a minute")

func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("give -screenshots a folder")
	}
	require.NoError(t, os.MkdirAll(*screenshots, 0o750))
	for _, subscriptions := range []int{5, 5000} {
		t.Run(fmt.Sprint(subscriptions), func(t *testing.T) {
			t.Parallel()
			b := openTab(t, startChromium(t), serve(t, busyShop(t, subscriptions), mqdebug.WithValues(), mqdebug.WithActions()).URL+prefix)
			b.typeInto("#topic", "orders.eu.paid")
			b.do(chromedp.Blur(chromedp.CSS("#topic")), chromedp.Sleep(62*time.Second)) // until the charts are full
			b.photograph(fmt.Sprintf("%d-light.png", subscriptions), "light", 1280)
			b.photograph(fmt.Sprintf("%d-dark.png", subscriptions), "dark", 1280)
			b.photograph(fmt.Sprintf("%d-narrow.png", subscriptions), "light", 420)
			problems, _ := b.seen()
			assert.Empty(t, problems)
		})
	}
}

func (b *tab) photograph(name, scheme string, width int64) {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(b.t, err)
	b.do(chromedp.EmulateViewport(width, 800))
	png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	require.NoError(b.t, err)
	require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name), png, 0o600))
}

// Order is the shop's message.
type Order struct {
	ID       int
	Customer string
	Address  string
	Cents    int
}

// busyShop returns a bus under a load that swells and ebbs, with some of each kind of trouble.
func busyShop(t *testing.T, subscriptions int) *mq.MQ {
	m := newBus(t)
	subscribe(t, m, "orders.*.paid", func(o Order) error {
		switch {
		case o.Address == "":
			return mq.Reject(errors.New("no address"))
		case o.ID == 2500 || o.ID == 7000:
			return errors.New("courier: POST /shipments: 503 Service Unavailable")
		}
		return nil
	}, mq.WithGroup("warehouse"), mq.WithMaxAttempts(20))
	subscribe(t, m, "orders.*.paid", func(msg mq.Message[Order]) error {
		if msg.Attempt == 1 && rand.N(50) == 0 {
			return mq.RetryAfter(0, errors.New("ledger: deadlock detected"))
		}
		return nil
	}, mq.WithName("billing"))
	subscribe(t, m, "orders.#", func(Order) { time.Sleep(4 * time.Millisecond) }, mq.WithName("search-index"))
	subscribe(t, m, "orders.eu.#", func(Order) {}, mq.WithName("europe"))
	subscribe(t, m, "orders.*.cancelled", func(Order) {}, mq.WithName("refunds")).Pause()
	for i := range subscriptions - 5 {
		subscribe(t, m, fmt.Sprintf("tracking.%d.#", i), func(Order) {}, mq.WithName(fmt.Sprint("tracking-", i)))
	}

	go func() {
		topics := []string{"orders.eu.paid", "orders.us.paid", "orders.eu.paid", "orders.us.paid", "orders.eu.cancelled"}
		for id, start := 1, time.Now(); t.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
			for range 10 + int(6*math.Sin(time.Since(start).Seconds()/4)) {
				o := Order{id, fmt.Sprint("customer-", rand.N(900)), "Lisbon", 500 + rand.N(9000)}
				if id%5000 == 1000 {
					o.Address = ""
				}
				_ = m.Publish(topics[id%len(topics)], o, mq.WithKey(o.Customer)) // fails only as the test ends
				if subscriptions > 5 {
					_ = m.Publish(fmt.Sprintf("tracking.%d.moved", rand.N(rand.N(200)+1)), o)
				}
				id++
			}
		}
	}()
	return m
}

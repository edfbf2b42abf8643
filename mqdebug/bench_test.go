package mqdebug

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/rounds"
)

// troubledBus has idle subscriptions, a full page of dead letters, and keys that wait for a retry.
func troubledBus(b *testing.B, subscriptions, retries int) *fixture {
	f := newFixture(b)
	for i := range subscriptions - 3 {
		f.subscribe(fmt.Sprint("room-", i), fmt.Sprint("rooms.", i), acknowledge)
	}
	f.subscribe("busy", "busy", func(int) {})
	f.subscribe("broken", "broken", reject)
	f.subscribe("flaky", "flaky", retryLater, mq.WithCapacity(retries, 1<<30))
	for i := range 100 {
		f.publish("broken", order{i, strings.Repeat("x", 100)})
	}
	for i := range retries {
		f.publish("flaky", i, mq.WithKey(fmt.Sprint(i)))
	}
	require.Eventually(b, func() bool { return f.Stats().Delayed == retries }, time.Minute, 10*time.Millisecond)
	return f
}

// refresh makes the requests that an open page makes each second.
func refresh(b *testing.B, server *httptest.Server) {
	for _, view := range []string{"subscriptions", "retries", "letters", "takers&topic=busy"} {
		response, err := server.Client().Get(server.URL + "?json=" + view)
		if assert.NoError(b, err) {
			_, err = io.Copy(io.Discard, response.Body)
			assert.NoError(b, err)
			assert.Equal(b, http.StatusOK, response.StatusCode)
			response.Body.Close()
		}
	}
}

// BenchmarkOpenPage publishes flat out, in windows with and without one refresh. The windows are
// short, to even out the machine's moods, so the page is four times as busy as a real one.
func BenchmarkOpenPage(b *testing.B) {
	const window = freshFor / 2 // so that each refresh takes a new sample
	for _, subscriptions := range []int{5, 5000} {
		b.Run(fmt.Sprint(subscriptions, " subscriptions"), func(b *testing.B) {
			f := troubledBus(b, subscriptions, 1000)
			server := httptest.NewServer(f.page)
			defer server.Close()
			throughput := func(meanwhile func()) float64 {
				start, n, done := time.Now(), 0, make(chan struct{})
				go func() { defer close(done); meanwhile() }()
				for ; n%1024 != 0 || time.Since(start) < window; n++ {
					if err := mq.Topic[int]("busy").Publish(b.Context(), f.MQ, n); err != nil {
						b.Fatal(err)
					}
				}
				<-done
				return float64(n) / time.Since(start).Seconds()
			}

			samples := rounds.Measure(b.Loop,
				func() float64 { return throughput(func() {}) },
				func() float64 { return throughput(func() { refresh(b, server) }) })
			closed, open := samples[0], samples[1]
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(rounds.Median(closed), "closed-msgs/s")
			b.ReportMetric(rounds.MedianRatio(open, closed), "open/closed")
		})
	}
}

// BenchmarkRefresh is the work of one second of an open page, its HTTP client's included.
func BenchmarkRefresh(b *testing.B) {
	for _, c := range []struct{ subscriptions, retries int }{{5, 1000}, {5000, 1000}, {5, 100_000}, {5, 1_000_000}} {
		b.Run(fmt.Sprintf("%d subscriptions, %d retries", c.subscriptions, c.retries), func(b *testing.B) {
			f := troubledBus(b, c.subscriptions, c.retries)
			server := httptest.NewServer(f.page)
			defer server.Close()
			sampler := &f.page.(*handler).sampler
			sampler.current(f.MQ)
			b.ReportAllocs()
			for b.Loop() {
				sampler.mu.Lock()
				sampler.latest.at = sampler.latest.at.Add(-time.Second)
				sampler.mu.Unlock()
				refresh(b, server)
			}
		})
	}
}

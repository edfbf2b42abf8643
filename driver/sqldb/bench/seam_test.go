package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/sqldb"
)

// These benchmarks call the driver itself, and report medians of interleaved samples.

func onEachDatabase(b *testing.B, run func(b *testing.B, url string)) {
	b.Run("sqlite", func(b *testing.B) { require.NoError(b, inFile(func(url string) error { run(b, url); return nil })) })
	b.Run("postgres", func(b *testing.B) {
		require.NoError(b, inSchema(postgresURL(b), func(url string) error { run(b, url); return nil }))
	})
}

// A line is a namespace with one queue, and its consumer.
type line struct {
	*testing.B
	db       *sqldb.DB
	consumer driver.Consumer
}

func openLine(b *testing.B, url, namespace string, unordered bool) line {
	db, err := sqldb.Open(b.Context(), url, sqldb.WithNamespace(namespace), sqldb.WithLease(time.Hour))
	require.NoError(b, err)
	b.Cleanup(func() { db.Close() })
	c, err := db.Open(b.Context(), driver.Queue{Name: group, Patterns: []string{topic}, Partitions: 1, Unordered: unordered})
	require.NoError(b, err)
	return line{b, db, c}
}

func (l line) fill(n int, due time.Time) {
	msgs := slices.Repeat([]driver.Message{{ID: "id", Topic: topic, Body: make([]byte, 64), Due: due}}, min(n, 10_000))
	for ; n > 0; n -= len(msgs) {
		require.NoError(l, l.db.Publish(l.Context(), msgs[:min(n, len(msgs))]))
	}
}

func (l line) take(n int) (receipts []driver.Receipt) {
	for len(receipts) < n {
		got, err := l.consumer.Receive(l.Context(), n-len(receipts))
		require.NoError(l, err)
		for _, d := range got {
			receipts = append(receipts, d.Receipt)
		}
	}
	return receipts
}

type samples map[string][]time.Duration

func (s samples) since(name string, start time.Time) { s[name] = append(s[name], time.Since(start)) }

func (s samples) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for name, all := range s {
		slices.Sort(all)
		b.ReportMetric(float64(all[len(all)/2].Microseconds()), name+"-µs")
	}
}

// BenchmarkFetch times a fetch of ten messages from a queue of a thousand, and from one that also has
// a million waiting, and a hundred thousand each that are delayed and unacknowledged.
func BenchmarkFetch(b *testing.B) {
	for _, unordered := range []bool{false, true} {
		b.Run(fmt.Sprint("unordered=", unordered), func(b *testing.B) {
			onEachDatabase(b, func(b *testing.B, url string) {
				lines := map[string]line{"short": openLine(b, url, "short", unordered), "long": openLine(b, url, "long", unordered)}
				lines["short"].fill(1000, time.Time{})
				lines["long"].fill(100_000, time.Now().Add(time.Hour))
				lines["long"].fill(1_100_000, time.Time{})
				lines["long"].take(100_000)
				times := make(samples)
				for b.Loop() {
					for name, l := range lines {
						start := time.Now()
						receipts := l.take(10)
						times.since(name, start)
						require.NoError(b, l.consumer.Ack(b.Context(), receipts))
						l.fill(10, time.Time{})
					}
				}
				times.report(b)
			})
		})
	}
}

// BenchmarkWake times a publish until it returns, and until a waiting consumer has the message: one of
// the publisher's own driver, and one of another.
func BenchmarkWake(b *testing.B) {
	onEachDatabase(b, func(b *testing.B, url string) {
		here, there := openLine(b, url, "", false), openLine(b, url, "", false)
		times := make(samples)
		for b.Loop() {
			for name, publisher := range map[string]line{"same": here, "other": there} {
				started := make(chan time.Time, 1)
				var publishing errgroup.Group
				publishing.Go(func() error {
					time.Sleep(rand.N(20 * time.Millisecond)) // so that it falls anywhere between two polls
					start := time.Now()
					err := publisher.db.Publish(b.Context(), []driver.Message{{ID: "id", Topic: topic}})
					times.since("commit", start)
					started <- start
					return err
				})
				receipts := here.take(1)
				arrived := time.Now()
				require.NoError(b, publishing.Wait())
				times[name] = append(times[name], arrived.Sub(<-started))
				require.NoError(b, here.consumer.Ack(b.Context(), receipts))
			}
		}
		times.report(b)
	})
}

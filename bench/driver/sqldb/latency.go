package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/sqldb"
	"github.com/mq/mq/internal/rounds"
)

// latencies are times at the driver itself.
type latencies struct {
	ordered, unordered  struct{ short, long samples }
	commit, same, other samples
}

type samples []time.Duration

func (s samples) median() int64 { return rounds.Median(s).Microseconds() }

// printLatencies prints medians of n interleaved samples. The long queue has so many messages waiting.
func printLatencies(ctx context.Context, out io.Writer, url string, n, long int) error {
	var on [2]latencies
	for i, in := range []database{inFile, inSchema(url)} {
		l := &on[i]
		if err := errors.Join(
			in(func(url string) error {
				return timeFetches(ctx, url, false, n, long, &l.ordered.short, &l.ordered.long)
			}),
			in(func(url string) error {
				return timeFetches(ctx, url, true, n, long, &l.unordered.short, &l.unordered.long)
			}),
			in(func(url string) error { return l.timeWakes(ctx, url, n) }),
		); err != nil {
			return err
		}
	}
	write := func(name string, cell func(*latencies) any) {
		fmt.Fprintf(out, "| %s | %v | %v |\n", name, cell(&on[0]), cell(&on[1]))
	}
	pair := func(short, long samples) any { return fmt.Sprint(short.median(), " / ", long.median()) }
	fmt.Fprint(out, "| | SQLite | PostgreSQL |\n|---|--:|--:|\n")
	write("fetch 10, of a thousand / of the long queue", func(l *latencies) any { return pair(l.ordered.short, l.ordered.long) })
	write("the same, unordered", func(l *latencies) any { return pair(l.unordered.short, l.unordered.long) })
	write("a publish, after a pause", func(l *latencies) any { return l.commit.median() })
	write("from its start until a waiting consumer has it", func(l *latencies) any { return l.same.median() })
	write("the same, for a consumer of another driver", func(l *latencies) any { return l.other.median() })
	return nil
}

// A line is a namespace with one queue, and its consumer. After an error it does nothing.
type line struct {
	ctx      context.Context
	db       *sqldb.DB
	consumer driver.Consumer
	err      error
}

func openLine(ctx context.Context, url, namespace string, unordered bool) *line {
	l := &line{ctx: ctx}
	if l.db, l.err = sqldb.Open(ctx, url, sqldb.WithNamespace(namespace), sqldb.WithLease(time.Hour)); l.err == nil {
		l.consumer, l.err = l.db.Open(ctx, driver.Queue{Name: group, Patterns: []string{topic}, Partitions: 1, Unordered: unordered})
	}
	return l
}

// close returns the line's error.
func (l *line) close() error {
	if l.db == nil {
		return l.err
	}
	return errors.Join(l.err, l.db.Close())
}

func (l *line) fill(n int, due time.Time) {
	msgs := slices.Repeat([]driver.Message{{ID: "id", Topic: topic, Body: make([]byte, 64), Due: due}}, min(n, 10_000))
	for ; n > 0 && l.err == nil; n -= len(msgs) {
		l.err = l.db.Publish(l.ctx, msgs[:min(n, len(msgs))])
	}
}

func (l *line) take(n int) (receipts []driver.Receipt) {
	for len(receipts) < n && l.err == nil {
		var got []driver.Delivery
		got, l.err = l.consumer.Receive(l.ctx, n-len(receipts))
		for _, d := range got {
			receipts = append(receipts, d.Receipt)
		}
	}
	return receipts
}

func (l *line) ack(receipts []driver.Receipt) {
	if l.err == nil {
		l.err = l.consumer.Ack(l.ctx, receipts)
	}
}

// timeFetches times fetches of ten messages from a queue of a thousand, and from a long one that
// also has a tenth as many delayed, and as many unacknowledged.
func timeFetches(ctx context.Context, url string, unordered bool, n, waiting int, ofShort, ofLong *samples) error {
	short, long := openLine(ctx, url, "short", unordered), openLine(ctx, url, "long", unordered)
	short.fill(1000, time.Time{})
	long.fill(waiting/10, time.Now().Add(time.Hour))
	long.fill(waiting+waiting/10, time.Time{})
	long.take(waiting / 10)
	queues, timings := []*line{short, long}, []*samples{ofShort, ofLong}
	for _, i := range rounds.Interleave(rounds.Times(n), len(queues)) {
		l, times := queues[i], timings[i]
		start := time.Now()
		receipts := l.take(10)
		*times = append(*times, time.Since(start))
		l.ack(receipts)
		l.fill(10, time.Time{})
	}
	return errors.Join(short.close(), long.close())
}

// timeWakes times a publish until it returns, and until a waiting consumer has the message: one of
// the publisher's own driver, and one of another.
func (l *latencies) timeWakes(ctx context.Context, url string, n int) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	here, there := openLine(ctx, url, "", false), openLine(ctx, url, "", false)
	publishers, timings := []*sqldb.DB{here.db, there.db}, []*samples{&l.same, &l.other}
	for _, i := range rounds.Interleave(rounds.Times(n), len(publishers)) {
		if errors.Join(err, here.err, there.err) != nil {
			break
		}
		publisher, times := publishers[i], timings[i]
		var start time.Time
		var publishing errgroup.Group
		publishing.Go(func() error {
			time.Sleep(rand.N(20 * time.Millisecond)) // so that it falls anywhere between two polls
			start = time.Now()
			err := publisher.Publish(ctx, []driver.Message{{ID: "id", Topic: topic}})
			l.commit = append(l.commit, time.Since(start))
			if err != nil {
				cancel()
			}
			return err
		})
		receipts := here.take(1)
		arrived := time.Now()
		err = errors.Join(err, publishing.Wait())
		*times = append(*times, arrived.Sub(start))
		here.ack(receipts)
	}
	return errors.Join(err, here.close(), there.close())
}

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq/bench"
)

const (
	topic = "orders"
	group = "billing"
	// peerConnections is the size of a peer's pool. mq uses six.
	peerConnections = 32
)

// An order is the message.
type order struct {
	ID       int
	Customer string
	Quantity int
	Amount   float64
}

// A client is one contender's way to a database. Nobody changes how PostgreSQL syncs its commits.
type client interface {
	// publish returns once all are committed.
	publish(ctx context.Context, orders []order) error
	consume(ctx context.Context, handle func(order)) error
	// unsettled returns 0 once the database knows that every message has been handled.
	unsettled(ctx context.Context) (int64, error)
	close() error
}

type opener func(ctx context.Context, url string) (client, error)

// A row is a workload. Without publishers, its messages are stored before the clock starts.
type row struct {
	name              string
	messages          int
	publishers, batch int
	consumed          bool
}

func rows() []row {
	return []row{
		{name: "publish, 1 publisher", messages: 1000, publishers: 1, batch: 1},
		{name: "publish, 100 publishers", messages: 6000, publishers: 100, batch: 1},
		{name: "publish, batches of 256", messages: 20000, publishers: 1, batch: 256},
		{name: "consume a backlog", messages: 20000, consumed: true},
		{name: "end to end, 100 publishers", messages: 6000, publishers: 100, batch: 1, consumed: true},
		{name: "end to end, batches of 256", messages: 20000, publishers: 1, batch: 256, consumed: true},
	}
}

func (r row) contenders(url string) []bench.Contender {
	onPostgres := func(open opener) bench.Workload {
		return func(b *testing.B) error { return inSchema(url, func(url string) error { return r.run(b, open, url) }) }
	}
	return []bench.Contender{
		{Name: "mq", Run: onPostgres(openMQ)},
		{Name: "river", Run: onPostgres(openRiver)},
		{Name: "watermill", Run: onPostgres(openWatermill)},
		{Name: "sqlite", Run: func(b *testing.B) error { return inFile(func(url string) error { return r.run(b, openMQ, url) }) }},
	}
}

// inSchema gives use the URL of an empty schema, which it drops afterwards.
func inSchema(address string, use func(url string) error) error {
	ctx, schema := context.Background(), "bench_"+strings.ToLower(rand.Text())
	conn, err := pgx.Connect(ctx, address)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	u, err := url.Parse(address)
	if err != nil {
		return err
	}
	query := u.Query()
	query.Set("search_path", schema)
	u.RawQuery = query.Encode()
	if _, err := conn.Exec(ctx, "CREATE SCHEMA "+schema); err != nil {
		return err
	}
	err = use(u.String())
	_, dropErr := conn.Exec(ctx, "DROP SCHEMA "+schema+" CASCADE")
	return errors.Join(err, dropErr)
}

func inFile(use func(url string) error) error {
	dir, err := os.MkdirTemp("", "sqldb-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return use("sqlite:" + url.PathEscape(filepath.Join(dir, "mq.db")))
}

func (r row) run(b *testing.B, open opener, url string) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	c, err := open(ctx, url)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.close()) }()
	if r.publishers == 0 {
		if err := publishAll(ctx, c, b.N, 2, 1000); err != nil {
			return err
		}
	}
	t := &tally{seen: make([]atomic.Int32, b.N), done: make(chan struct{})}
	runtime.GC()
	b.ResetTimer()
	defer b.StopTimer()
	if r.consumed {
		if err := c.consume(ctx, t.handle); err != nil {
			return err
		}
	}
	if err := publishAll(ctx, c, b.N, r.publishers, r.batch); err != nil || !r.consumed {
		return err
	}
	return t.await(ctx, c)
}

func publishAll(ctx context.Context, c client, n, publishers, batch int) error {
	var all errgroup.Group
	for first := range publishers {
		all.Go(func() error {
			var orders []order
			for id := first; id < n; id += publishers {
				orders = append(orders, order{ID: id, Customer: "customer-42", Quantity: 3, Amount: 59.97})
			}
			for some := range slices.Chunk(orders, batch) {
				if err := c.publish(ctx, some); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return all.Wait()
}

// A tally is the handlers' work.
type tally struct {
	seen    []atomic.Int32
	handled atomic.Int64
	done    chan struct{}
}

func (t *tally) handle(o order) {
	t.seen[o.ID].Add(1)
	if t.handled.Add(1) == int64(len(t.seen)) {
		close(t.done)
	}
}

// await returns once all are handled and acknowledged, and fails unless each was handled once.
func (t *tally) await(ctx context.Context, c client) error {
	select {
	case <-t.done:
	case <-ctx.Done():
		return errors.New("some messages never arrived")
	}
	for id := range t.seen {
		if n := t.seen[id].Load(); n != 1 {
			return fmt.Errorf("message %d was handled %d times", id, n)
		}
	}
	for ; ; time.Sleep(2 * time.Millisecond) {
		if left, err := c.unsettled(ctx); err != nil || left == 0 {
			return err
		}
	}
}

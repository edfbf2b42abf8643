package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq/bench"
)

// An order is the message. Its customer is its key.
type order struct {
	ID       int64
	Customer int64
	Quantity int64
	Amount   float64
}

func (o order) MessageKey() string { return strconv.FormatInt(o.Customer, 10) }

const (
	customers = 1 << 14
	patience  = 2 * time.Minute
)

// A client is one contender's way to the server. Each has a stream on disk that keeps messages until
// they are acknowledged, and a durable consumer that acknowledges each after its handler.
type client interface {
	// publish returns once the server has confirmed all.
	publish(orders []order) error
	// consumer prepares handlers, which get nothing until start is called.
	consumer(concurrency int, handle func(order)) (start func() error, err error)
	close() error
}

// A row is a workload. The part without workers is left out, or done before the clock starts.
type row struct {
	name       string
	messages   int
	publishers int
	batch      int
	handlers   int
	partial    bool // a batch need not be stored all or none, as Watermill's never is
	slow       bool // a handler takes 1 to 5 ms
}

func rows() []row {
	rows := []row{
		{name: "publish, 1 publisher", messages: 4000, publishers: 1, batch: 1},
		{name: "publish, 64 publishers", messages: 30000, publishers: 64, batch: 1},
		{name: "publish, batches of 256", messages: 2560, publishers: 1, batch: 256},
		{name: "publish, partial batches of 256", messages: 5120, publishers: 1, batch: 256, partial: true},
		{name: "consume a backlog", messages: 50000, handlers: 1},
		{name: "end to end, 64 publishers", messages: 20000, publishers: 64, batch: 1, handlers: 1},
		{name: "end to end, batches of 256", messages: 2560, publishers: 1, batch: 256, handlers: 1},
	}
	for _, n := range []int{1, 20, 160, 1280} {
		rows = append(rows, row{name: fmt.Sprint("1-5 ms handlers, concurrency ", n), messages: min(120*n, 15000), handlers: n, slow: true})
	}
	return rows
}

func (r row) contenders() []bench.Contender {
	return []bench.Contender{
		{Name: "mq", Run: r.on(openMQ)}, {Name: "bare", Run: r.on(openBare)}, {Name: "watermill", Run: r.on(openWatermill)},
	}
}

// on returns the workload for one contender, on a server of its own.
func (r row) on(open func(url string, partial bool) (client, error)) bench.Workload {
	return func(b *testing.B) (err error) {
		dir, err := os.MkdirTemp("", "natsjs-bench")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoLog: true, NoSigs: true})
		if err != nil {
			return err
		}
		s.Start()
		defer s.WaitForShutdown()
		defer s.Shutdown()
		if !s.ReadyForConnections(patience) {
			return errors.New("NATS did not start")
		}
		c, err := open(s.ClientURL(), r.partial || r.publishers == 0)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, c.close()) }()
		return r.run(b, s, c)
	}
}

func (r row) run(b *testing.B, s *server.Server, c client) (err error) {
	if r.publishers == 0 {
		if err := publishAll(c, b.N, 32, 256); err != nil {
			return err
		}
	}
	t := &tally{seen: make([]atomic.Int32, b.N), slow: r.slow, done: make(chan struct{})}
	start := func() error { return nil }
	if r.handlers > 0 {
		if start, err = c.consumer(r.handlers, t.handle); err != nil {
			return err
		}
	}
	runtime.GC()
	b.ReportAllocs()
	b.ResetTimer()
	defer b.StopTimer()
	if err := start(); err != nil {
		return err
	}
	if r.publishers > 0 {
		if err := publishAll(c, b.N, r.publishers, r.batch); err != nil {
			return err
		}
	}
	if r.handlers == 0 {
		return awaitStored(s, b.N)
	}
	select {
	case <-t.done:
		return errors.Join(awaitStored(s, 0), t.check())
	case <-time.After(patience):
		return errors.New("some messages never arrived")
	}
}

func publishAll(c client, n, publishers, batch int) error {
	var all errgroup.Group
	for first := range publishers {
		all.Go(func() error {
			var orders []order
			for id := int64(first); id < int64(n); id += int64(publishers) {
				orders = append(orders, order{ID: id, Customer: id % customers, Quantity: 3, Amount: 59.97})
			}
			for some := range slices.Chunk(orders, batch) {
				if err := c.publish(some); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return all.Wait()
}

// awaitStored waits until the streams of orders hold n messages, so acknowledgements are timed too.
func awaitStored(s *server.Server, n int) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		info, err := s.Jsz(&server.JSzOptions{Accounts: true, Streams: true})
		if err != nil {
			return err
		}
		for _, account := range info.AccountDetails {
			for _, stream := range account.Streams {
				if stream.Name == streamName && stream.State.Msgs == uint64(n) {
					return nil
				}
			}
		}
	}
	return fmt.Errorf("the stream never came to hold %d messages", n)
}

// A tally is the handlers' work.
type tally struct {
	seen    []atomic.Int32
	handled atomic.Int64
	slow    bool
	done    chan struct{}
}

func (t *tally) handle(o order) {
	if t.slow {
		time.Sleep(time.Duration(1+o.ID%5) * time.Millisecond)
	}
	t.seen[o.ID].Add(1)
	if t.handled.Add(1) == int64(len(t.seen)) {
		close(t.done)
	}
}

func (t *tally) check() error {
	for id := range t.seen {
		if n := t.seen[id].Load(); n != 1 {
			return fmt.Errorf("message %d was handled %d times", id, n)
		}
	}
	return nil
}

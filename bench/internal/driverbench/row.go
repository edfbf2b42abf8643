package driverbench

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// An Order is the message. Its customer is its key.
type Order struct {
	ID, Customer, Quantity int64
	Amount                 float64
	Note                   string `json:",omitempty" msgpack:",omitempty"`
}

// MessageKey returns the customer.
func (o Order) MessageKey() string { return strconv.FormatInt(o.Customer, 10) }

const customers = 1 << 14

// A Client is one contender's way to the broker.
type Client interface {
	// Publish returns once the broker has made the orders durable.
	Publish(ctx context.Context, orders []Order) error
	// Consumer prepares handlers, which get nothing until start is called. It acknowledges each
	// message after its handler.
	Consumer(ctx context.Context, concurrency int, handle func(Order)) (start func() error, err error)
	Close() error
}

// A Row is a workload.
type Row struct {
	Name       string
	Messages   int
	Publishers int // with none, the messages are stored before the clock starts
	Batch      int // how many messages are published at once
	Handlers   int
	Slow       bool // a handler takes 1 to 5 ms
	Padding    int  // bytes of random text in each message

	profiles, contender string
}

// SizeRows returns rows of messages from 1 KiB to 4 MiB, end to end.
func SizeRows() []Row {
	return []Row{
		{Name: "1 KiB, end to end, 8 publishers", Messages: 2000, Publishers: 8, Batch: 1, Handlers: 1, Padding: 1 << 10},
		{Name: "64 KiB, end to end, 8 publishers", Messages: 800, Publishers: 8, Batch: 1, Handlers: 1, Padding: 64 << 10},
		{Name: "4 MiB, end to end, 2 publishers", Messages: 24, Publishers: 2, Batch: 1, Handlers: 1, Padding: 4 << 20},
	}
}

// Time runs the workload on c, which it closes, and fails unless each message is handled once. If
// there are handlers, the clock stops when settled, unless nil, says that the broker has every
// acknowledgement.
func (r Row) Time(ctx context.Context, c Client, settled func() (bool, error)) (took time.Duration, err error) {
	defer func() { err = errors.Join(err, c.Close()) }()
	orders := r.orders()
	if r.Publishers == 0 {
		if err := publishAll(ctx, c, orders, 4, r.Batch); err != nil {
			return 0, err
		}
	}
	t := &tally{seen: make([]atomic.Int32, r.Messages), slow: r.Slow, done: make(chan struct{})}
	consume := func() error { return nil }
	if r.Handlers > 0 {
		if consume, err = c.Consumer(ctx, r.Handlers, t.handle); err != nil {
			return 0, err
		}
	}
	if r.Publishers > 0 {
		if err := consume(); err != nil {
			return 0, err
		}
	}
	return r.clock(func() (err error) {
		if r.Publishers > 0 {
			err = publishAll(ctx, c, orders, r.Publishers, r.Batch)
		} else {
			err = consume()
		}
		if err != nil || r.Handlers == 0 {
			return err
		}
		return t.await(ctx, settled)
	})
}

func (r Row) clock(work func() error) (time.Duration, error) {
	runtime.GC()
	if r.profiles != "" {
		file, err := os.CreateTemp(r.profiles, r.contender+"-*.pprof")
		if err != nil {
			return 0, err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return 0, err
		}
		defer pprof.StopCPUProfile()
	}
	start := time.Now()
	err := work()
	return time.Since(start), err
}

func (r Row) orders() []Order {
	noise := make([]byte, r.Padding)
	rand.Read(noise)
	note := base64.StdEncoding.EncodeToString(noise)[:r.Padding]
	orders := make([]Order, r.Messages)
	for id := range int64(r.Messages) {
		orders[id] = Order{ID: id, Customer: id % customers, Quantity: 3, Amount: 59.97, Note: note}
	}
	return orders
}

func publishAll(ctx context.Context, c Client, orders []Order, publishers, batch int) error {
	var all errgroup.Group
	for share := range slices.Chunk(orders, (len(orders)+publishers-1)/publishers) {
		all.Go(func() error {
			for some := range slices.Chunk(share, batch) {
				if err := c.Publish(ctx, some); err != nil {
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
	slow    bool
	done    chan struct{}
}

func (t *tally) handle(o Order) {
	if t.slow {
		time.Sleep(time.Duration(1+o.ID%5) * time.Millisecond)
	}
	t.seen[o.ID].Add(1)
	if t.handled.Add(1) == int64(len(t.seen)) {
		close(t.done)
	}
}

func (t *tally) await(ctx context.Context, settled func() (bool, error)) error {
	select {
	case <-t.done:
	case <-ctx.Done():
		return fmt.Errorf("only %d of %d messages were handled: %w", t.handled.Load(), len(t.seen), context.Cause(ctx))
	}
	for id := range t.seen {
		if n := t.seen[id].Load(); n != 1 {
			return fmt.Errorf("message %d was handled %d times", id, n)
		}
	}
	for ; settled != nil && ctx.Err() == nil; time.Sleep(time.Millisecond) {
		if done, err := settled(); done || err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

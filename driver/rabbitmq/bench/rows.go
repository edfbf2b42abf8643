package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq/bench"
)

// An order is the message. No two share a key.
type order struct {
	ID, Quantity int64
	Amount       float64
}

func (o order) MessageKey() string { return strconv.FormatInt(o.ID, 10) }

const (
	topic = "orders"
	group = "billing"
)

// A row is a workload. Without publishers, the queue is filled before the clock starts.
type row struct {
	name                                  string
	messages, publishers, batch, handlers int
	slow                                  bool // a handler takes 1 to 5 ms
}

func allRows() []row {
	rows := []row{
		{name: "publish, 1 publisher", messages: 300, publishers: 1, batch: 1},
		{name: "publish, 64 publishers", messages: 6400, publishers: 64, batch: 1},
		{name: "publish, batches of 256", messages: 10240, publishers: 1, batch: 256},
		{name: "consume a backlog", messages: 15360, batch: 256, handlers: 1},
		{name: "end to end, 64 publishers", messages: 6400, publishers: 64, batch: 1, handlers: 1},
	}
	for _, n := range []int{1, 20, 160, 1280} {
		name := fmt.Sprint("1-5 ms handlers, concurrency ", n)
		rows = append(rows, row{name: name, messages: min(128*n, 10240), publishers: 2, batch: 256, handlers: n, slow: true})
	}
	return rows
}

// A site is a run's own topic exchange and quorum queue, named as the driver would.
type site struct{ url, namespace string }

func (s site) exchange() string { return s.namespace + ":topics" }
func (s site) queue() string    { return s.namespace + ":queue:" + group + ":0" }

// A contender publishes persistent messages, each batch all or nothing, and acknowledges each
// message after its handler.
type contender interface {
	// publish returns once the broker has made the orders durable.
	publish([]order) error
	subscribe(handle func(order)) error
	close() error
}

// An opener's goroutines report their errors to fail.
type opener func(s site, r row, fail func(error)) (contender, error)

func (r row) on(url string, open opener) bench.Workload {
	return func(b *testing.B) (err error) {
		if b.N != r.messages {
			return nil // the testing package's trial run
		}
		s := site{url, "bench" + rand.Text()}
		remove, err := s.declare()
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, remove()) }()
		ctx, fail := context.WithCancelCause(context.Background())
		defer fail(nil)
		c, err := open(s, r, fail)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, c.close()) }()
		return r.run(ctx, b, c)
	}
}

func (r row) run(ctx context.Context, b *testing.B, c contender) error {
	calls, done := make([]atomic.Int32, r.messages), make(chan struct{})
	var handled atomic.Int64
	subscribe := func() error {
		if r.handlers == 0 {
			close(done)
			return nil
		}
		return c.subscribe(func(o order) {
			if r.slow {
				time.Sleep(time.Duration(1+o.ID%5) * time.Millisecond)
			}
			if calls[o.ID].Add(1) == 1 && handled.Add(1) == int64(r.messages) {
				close(done)
			}
		})
	}
	prepare, timed := subscribe, func() error { return r.publishAll(c) }
	if r.publishers == 0 {
		prepare, timed = timed, prepare
	}
	if err := prepare(); err != nil {
		return err
	}
	b.ResetTimer()
	defer b.StopTimer()
	if err := timed(); err != nil {
		return err
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(time.Minute):
		return fmt.Errorf("only %d of %d messages were handled", handled.Load(), r.messages)
	}
}

func (r row) publishAll(c contender) error {
	orders := make([]order, r.messages)
	for i := range orders {
		orders[i] = order{ID: int64(i), Quantity: 3, Amount: 59.97}
	}
	var publishers errgroup.Group
	for share := range slices.Chunk(orders, r.messages/max(r.publishers, 1)) {
		publishers.Go(func() error {
			for batch := range slices.Chunk(share, r.batch) {
				if err := c.publish(batch); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return publishers.Wait()
}

// declare makes the exchange, and returns a function that removes all that a contender adds.
func (s site) declare() (remove func() error, err error) {
	conn, err := amqp.Dial(s.url)
	if err != nil {
		return nil, err
	}
	ch, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	return func() error {
		_, err := ch.QueueDelete(s.queue(), false, false, false)
		for _, name := range []string{":topics", ":direct", ":settings:" + group} {
			err = errors.Join(err, ch.ExchangeDelete(s.namespace+name, false, false))
		}
		return errors.Join(err, conn.Close())
	}, ch.ExchangeDeclare(s.exchange(), amqp.ExchangeTopic, true, false, false, false, nil)
}

// declareQueue makes a peer's queue.
func (s site) declareQueue(ch *amqp.Channel) error {
	if _, err := ch.QueueDeclare(s.queue(), true, false, false, false, amqp.Table{"x-queue-type": "quorum"}); err != nil {
		return err
	}
	return ch.QueueBind(s.queue(), topic, s.exchange(), false, nil)
}

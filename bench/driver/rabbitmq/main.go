// Bench times the bus on RabbitMQ beside a hand-tuned loop on the bare client and Watermill's
// adapter, and prints a Markdown table. It is a module of its own, so that the peers stay out of
// users' builds.
//
//	AMQP_URL=$(scripts/rabbitmq start) go run ./bench/driver/rabbitmq -rows consume -rounds 9
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mq/mq/bench/internal/driverbench"
	"github.com/mq/mq/driver/rabbitmq"
)

type (
	row    = driverbench.Row
	order  = driverbench.Order
	client = driverbench.Client
)

const topic, group = driverbench.Topic, driverbench.Group

func main() { table(os.Getenv("AMQP_URL")).Main() }

func table(url string) driverbench.Table {
	rows := []row{
		{Name: "publish, 1 publisher", Messages: 300, Publishers: 1, Batch: 1},
		{Name: "publish, 64 publishers", Messages: 6400, Publishers: 64, Batch: 1},
		{Name: "publish, batches of 256", Messages: 10240, Publishers: 1, Batch: 256},
		{Name: "consume a backlog", Messages: 15360, Batch: 256, Handlers: 1},
		{Name: "end to end, 64 publishers", Messages: 6400, Publishers: 64, Batch: 1, Handlers: 1},
	}
	for _, n := range []int{1, 20, 160, 1280} {
		name := fmt.Sprint("1-5 ms handlers, concurrency ", n)
		rows = append(rows, row{Name: name, Messages: min(128*n, 10240), Publishers: 2, Batch: 256, Handlers: n, Slow: true})
	}
	return driverbench.Table{
		Subject: contender("mq", url, openMQ),
		Peers:   []driverbench.Contender{contender("bare client", url, openBare), contender("Watermill", url, openWatermill)},
		Rows:    append(rows, driverbench.SizeRows()...), Rounds: 3,
	}
}

// An opener's client publishes persistent messages, each batch all or nothing. Its goroutines report
// their errors to fail.
type opener func(s sandbox, r row, fail func(error)) (client, error)

func contender(name, url string, open opener) driverbench.Contender {
	return driverbench.Contender{Name: name, Run: func(ctx context.Context, r row) (_ time.Duration, err error) {
		s := sandbox{url, "bench" + rand.Text()}
		remove, err := s.declare()
		if err != nil {
			return 0, fmt.Errorf("the broker at AMQP_URL: %w", err)
		}
		defer func() { err = errors.Join(err, remove()) }()
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		c, err := open(s, r, fail)
		if err != nil {
			return 0, err
		}
		return r.Time(ctx, c, nil)
	}}
}

func openMQ(s sandbox, _ row, _ func(error)) (client, error) {
	d, err := rabbitmq.Open(context.Background(), s.url, rabbitmq.WithNamespace(s.namespace))
	if err != nil {
		return nil, err
	}
	return driverbench.OpenBus(context.Background(), d)
}

// A sandbox is a run's own topic exchange and quorum queue, named as the driver would.
type sandbox struct{ url, namespace string }

func (s sandbox) exchange() string { return s.namespace + ":topics" }
func (s sandbox) queue() string    { return s.namespace + ":queue:" + group + ":0" }

// declare makes the exchange, and returns a function that removes all that a contender adds.
func (s sandbox) declare() (remove func() error, err error) {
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
func (s sandbox) declareQueue(ch *amqp.Channel) error {
	if _, err := ch.QueueDeclare(s.queue(), true, false, false, false, amqp.Table{"x-queue-type": "quorum"}); err != nil {
		return err
	}
	return ch.QueueBind(s.queue(), topic, s.exchange(), false, nil)
}

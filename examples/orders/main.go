// Orders runs a small shop on the bus, to show wildcards, order per customer, a retry and a dead letter.
//
//	go run ./examples/orders                              # one morning, in memory
//	go run ./examples/orders -url nats://localhost:4222   # the same on a broker
//	go run ./examples/orders -live                        # under load, with the debug page
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/mq/mq"
	"github.com/mq/mq/driver/anydriver"
)

type config struct {
	url  string
	live bool
	port int
}

func main() {
	var c config
	flag.StringVar(&c.url, "url", "", "run on the broker or database at this `URL`: amqp://, nats://, postgres:// or sqlite:")
	flag.BoolVar(&c.live, "live", false, "keep taking orders until interrupted, and serve the debug page on loopback")
	flag.IntVar(&c.port, "port", 6060, "of the page; 0 picks a free one")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second interrupt ends the program at once
	if err := run(ctx, c, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, c config, out io.Writer) (err error) {
	m, err := newBus(ctx, c.url)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.Close()) }()
	if c.live {
		return runLive(ctx, m, c.port, out)
	}
	return runMorning(ctx, m, out)
}

// newBus returns a bus that logs nothing, since the shop shows its own dead letters.
func newBus(ctx context.Context, url string) (*mq.MQ, error) {
	opts := []mq.Option{mq.WithLogger(slog.New(slog.DiscardHandler))}
	if url != "" {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		d, err := anydriver.Open(ctx, url)
		if err != nil {
			return nil, err
		}
		// Private queues go away with the program. A real shop would use WithGroup, whose queues stay.
		opts = append(opts, mq.WithDriver(d), mq.WithPrivateQueue())
	}
	return mq.NewMQ(opts...), nil
}

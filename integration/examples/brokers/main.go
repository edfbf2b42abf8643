// Brokers runs the shop of examples/orders on a broker or a database. Only the bus's options differ.
//
//	go run ./integration/examples/brokers -url sqlite:shop.db
//	go run ./integration/examples/brokers -url nats://localhost:4222 -live
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"os"
	"time"

	"github.com/mq/mq"
	"github.com/mq/mq/driver/anydriver"
	"github.com/mq/mq/examples/orders/shop"
)

func main() {
	url := flag.String("url", "", "the `URL` of the broker or database: amqp://, nats://, postgres:// or sqlite:")
	shop.Main(func(ctx context.Context, c shop.Config) error { return run(ctx, *url, c, os.Stdout) })
}

func run(ctx context.Context, url string, c shop.Config, out io.Writer) error {
	if url == "" {
		return errors.New("name a broker with -url, such as -url sqlite:shop.db")
	}
	opening, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	d, err := anydriver.Open(opening, url)
	if err != nil {
		return err
	}
	// Private queues go away with the program. A real shop would use WithGroup, whose queues stay.
	return shop.Run(ctx, c, out, mq.WithDriver(d), mq.WithPrivateQueue())
}

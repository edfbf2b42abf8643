package natsjs_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/mq/mq"
	"github.com/mq/mq/driver/natsjs"
)

func Example() {
	url, stop := startServer()
	defer stop()

	d, err := natsjs.Open(context.Background(), url, natsjs.WithNamespace("shop"))
	if err != nil {
		panic(err)
	}
	m := mq.NewMQ(mq.WithDriver(d))
	defer m.Close()

	billed := make(chan string)
	if _, err := m.Subscribe("orders.*", func(item string) { billed <- item }, mq.WithGroup("billing")); err != nil {
		panic(err)
	}
	if err := m.Publish("orders.eu", "teapot"); err != nil {
		panic(err)
	}
	fmt.Println("billed", <-billed)
	// Output: billed teapot
}

// startServer stands in for running nats-server -js.
func startServer() (url string, stop func()) {
	dir, err := os.MkdirTemp("", "natsjs")
	if err != nil {
		log.Fatal(err)
	}
	b := newBroker(server.Options{}, dir)
	if err := b.start(); err != nil {
		log.Fatal(err)
	}
	return b.ClientURL(), func() { b.stop(); _ = os.RemoveAll(dir) }
}

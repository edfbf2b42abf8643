package natsjs_test

import (
	"context"
	"fmt"

	"github.com/mq/mq"
	"github.com/mq/mq/driver/natsjs"
)

// This needs a server, such as that of nats-server -js.
func Example() {
	d, err := natsjs.Open(context.Background(), "nats://localhost:4222", natsjs.WithNamespace("shop"))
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
}

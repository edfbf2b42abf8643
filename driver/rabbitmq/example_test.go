package rabbitmq_test

import (
	"context"
	"fmt"

	"github.com/mq/mq"
	"github.com/mq/mq/driver/rabbitmq"
)

func ExampleOpen() {
	d, err := rabbitmq.Open(context.Background(), "amqp://guest:guest@localhost:5672/", rabbitmq.WithNamespace("shop"))
	if err != nil {
		panic(err)
	}
	m := mq.NewMQ(mq.WithDriver(d))
	defer m.Close()

	billed := make(chan string, 1)
	if _, err := m.Subscribe("orders.*", func(id string) { billed <- id }, mq.WithGroup("billing")); err != nil {
		panic(err)
	}
	if err := m.Publish("orders.placed", "A-17"); err != nil {
		panic(err)
	}
	fmt.Println("billed", <-billed)
}

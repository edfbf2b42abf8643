package rabbitmq_test

import (
	"context"
	"fmt"
	"log"

	"github.com/mq/mq"
	"github.com/mq/mq/amqptest"
	"github.com/mq/mq/driver/rabbitmq"
)

func ExampleOpen() {
	broker, err := amqptest.Listen("127.0.0.1:0") // stands in for RabbitMQ
	if err != nil {
		log.Fatal(err)
	}
	d, err := rabbitmq.Open(context.Background(), broker.URL, rabbitmq.WithNamespace("shop"))
	if err != nil {
		log.Fatal(err)
	}
	m := mq.NewMQ(mq.WithDriver(d))

	billed := make(chan string, 1)
	if _, err := m.Subscribe("orders.*", func(id string) { billed <- id }, mq.WithGroup("billing")); err != nil {
		log.Fatal(err)
	}
	if err := m.Publish("orders.placed", "A-17"); err != nil {
		log.Fatal(err)
	}
	fmt.Println("billed", <-billed)
	fmt.Println(m.Shutdown(context.Background()))
	broker.Close()
	// Output:
	// billed A-17
	// <nil>
}

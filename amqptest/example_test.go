package amqptest_test

import (
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mq/mq/amqptest"
)

// In a test, amqptest.NewServer(t) takes the place of Listen and Close.
func Example() {
	srv := must(amqptest.Listen("127.0.0.1:0"))
	defer srv.Close()
	conn := must(amqp.Dial(srv.URL))
	defer conn.Close()
	ch := must(conn.Channel())

	must(ch.QueueDeclare("failed", true, false, false, false, nil))
	must(ch.QueueDeclare("orders", true, false, false, false, amqp.Table{
		"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "failed",
	}))
	check(ch.Publish("", "orders", false, false, amqp.Publishing{Body: []byte("order 7")}))
	order := <-must(ch.Consume("orders", "", false, false, false, false, nil))
	check(order.Reject(false))
	check(ch.Close()) // its reply shows that the server has seen the rejection

	failed, _ := srv.Queue("failed")
	fmt.Printf("%s was %s\n", failed.Ready[0].Body, failed.Ready[0].Headers["x-first-death-reason"])
	// Output: order 7 was rejected
}

func ExampleServer_NackNextPublishes() {
	srv := must(amqptest.Listen("127.0.0.1:0"))
	defer srv.Close()
	conn := must(amqp.DialConfig(srv.URL, amqp.Config{Dial: srv.Dial}))
	defer conn.Close()
	ch := must(conn.Channel())
	check(ch.Confirm(false))

	srv.NackNextPublishes(1)
	for range 2 {
		confirm := must(ch.PublishWithDeferredConfirm("amq.topic", "orders.paid", false, false, amqp.Publishing{}))
		fmt.Println("confirmed:", confirm.Wait())
	}
	// Output:
	// confirmed: false
	// confirmed: true
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

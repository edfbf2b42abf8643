package mqtest_test

import (
	"fmt"
	"testing"

	"github.com/mq/mq"
	"github.com/mq/mq/mqtest"
)

// In these examples, run stands in for the testing package.

func ExamplePublished() {
	run(func(t testing.TB) {
		bus := mqtest.New(t)
		_, _ = bus.Subscribe("orders.placed", func(o Order) error { return bus.Publish("orders.paid", o) })

		_ = bus.Publish("orders.placed", Order{ID: 7})
		bus.Settle()

		for _, msg := range mqtest.Published[Order](bus, "orders.*") {
			fmt.Println(msg.Topic, msg.Value.ID)
		}
	})
	// Output:
	// orders.placed 7
	// orders.paid 7
}

func ExampleBus_TakeDeadLetters() {
	run(func(t testing.TB) {
		bus := mqtest.New(t)
		_, _ = bus.Subscribe("orders.placed", func(Order) error { return mq.Reject(errDeclined) })

		_ = bus.Publish("orders.placed", Order{ID: 7})
		bus.Settle()

		for _, letter := range bus.TakeDeadLetters() {
			fmt.Printf("%s: %v\n", letter.Reason, letter.Err)
		}
	})
	// Output: rejected: card declined
}

func ExampleBus_FailPublish() {
	run(func(t testing.TB) {
		bus := mqtest.New(t)
		bus.FailPublish("orders.#", 1, errDown)

		fmt.Println(bus.Publish("orders.placed", Order{ID: 7}))
		fmt.Println(bus.Publish("orders.placed", Order{ID: 7}))
	})
	// Output:
	// broker is down
	// <nil>
}

func ExampleBus_Duplicate() {
	run(func(t testing.TB) {
		bus := mqtest.New(t)
		bus.Duplicate("orders.#")
		_, _ = bus.Subscribe("orders.placed", func(msg mq.Message[Order]) { fmt.Println("charging", msg.ID()) })

		_ = bus.Publish("orders.placed", Order{ID: 7}, mq.WithID("order-7"))
		bus.Settle()
	})
	// Output:
	// charging order-7
	// charging order-7
}

func ExampleBus_Shuffle() {
	run(func(t testing.TB) {
		bus := mqtest.New(t)
		bus.Shuffle(1)
		_, _ = bus.Subscribe("steps", func(msg mq.Message[int]) { fmt.Println(msg.Key, msg.Value) })

		for _, key := range []string{"ann", "bob"} {
			_ = bus.Publish("steps", 1, mq.WithKey(key))
			_ = bus.Publish("steps", 2, mq.WithKey(key))
		}
		bus.Settle()
	})
	// Output:
	// ann 1
	// bob 1
	// bob 2
	// ann 2
}

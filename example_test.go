package mq_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/mq/mq"
)

type Order struct {
	ID       int
	Customer string
}

const OrderPaid mq.Topic[Order] = "orders.paid"

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	m := mq.NewMQ()
	defer m.Close() // delivers what has been published

	_, err := m.Subscribe("orders.*.paid", func(o Order) { fmt.Println("shipping order", o.ID) })
	check(err)

	check(m.Publish("orders.eu.paid", Order{ID: 7}))
	check(m.Publish("orders.eu.cancelled", Order{ID: 8}))
	check(m.Publish("orders.us.paid", Order{ID: 9}))
	// Output:
	// shipping order 7
	// shipping order 9
}

func ExampleFunc() {
	m := mq.NewMQ()
	defer m.Close()

	ship := func(_ context.Context, o Order) error {
		fmt.Println("shipping order", o.ID)
		return nil
	}
	_, err := m.Subscribe("orders.*.paid", mq.Func(ship))
	check(err)

	check(m.Publish("orders.eu.paid", Order{ID: 7}))
	// Output: shipping order 7
}

func ExampleTopic() {
	m := mq.NewMQ()
	defer m.Close()

	_, err := OrderPaid.Subscribe(m, func(_ context.Context, msg mq.Message[Order]) error {
		fmt.Println(msg.Topic, msg.Value.ID, msg.Header("trace"))
		return nil
	})
	check(err)

	check(OrderPaid.Publish(context.Background(), m, Order{ID: 7}, mq.WithHeader("trace", "4bf9")))
	// Output: orders.paid 7 4bf9
}

// A message that waits for a retry holds back the later ones of its key, and no others.
func ExampleWithKey() {
	m := mq.NewMQ()
	defer m.Close()

	_, err := OrderPaid.Subscribe(m, func(_ context.Context, msg mq.Message[Order]) error {
		if msg.Value.ID == 1 && msg.Attempt == 1 {
			return errors.New("the warehouse is busy")
		}
		fmt.Println("order", msg.Value.ID, "on attempt", msg.Attempt)
		return nil
	}, mq.WithConcurrency(8))
	check(err)

	for id := 1; id <= 3; id++ {
		check(OrderPaid.Publish(context.Background(), m, Order{ID: id}, mq.WithKey("ann")))
	}
	// Output:
	// order 1 on attempt 2
	// order 2 on attempt 1
	// order 3 on attempt 1
}

// Handlers of different events can share a pattern. Each gets its own type.
func ExampleMQ_Subscribe() {
	type UserCreated struct{ Name string }
	type UserDeleted struct{ Name string }
	m := mq.NewMQ()
	defer m.Close()

	_, err := m.Subscribe("user.*", func(u UserCreated) { fmt.Println("hello,", u.Name) })
	check(err)
	_, err = m.Subscribe("user.*", func(_ context.Context, u *UserDeleted) error {
		_, err := fmt.Println("goodbye,", u.Name)
		return err
	})
	check(err)

	check(m.Publish("user.created", UserCreated{"Ann"}))
	check(m.Publish("user.deleted", UserDeleted{"Bob"}))
	// Unordered output:
	// hello, Ann
	// goodbye, Bob
}

func ExampleMQ_Redrive() {
	m := mq.NewMQ(mq.WithLogger(slog.New(slog.DiscardHandler)))
	defer m.Close()

	_, err := m.Subscribe("orders.paid", func(o Order) error {
		if o.Customer == "" {
			return mq.Reject(errors.New("no customer"))
		}
		fmt.Println("shipping to", o.Customer)
		return nil
	}, mq.WithName("shipping"))
	check(err)
	check(m.Publish("orders.paid", Order{ID: 7}))

	letter := <-m.DeadLetters()
	fmt.Printf("%s: %s: %v\n", letter.Subscription, letter.Reason, letter.Err)

	letter.Value = Order{ID: 7, Customer: "Ann"}
	check(m.Redrive(context.Background(), letter))
	// Output:
	// shipping: rejected: no customer
	// shipping to Ann
}

func ExampleMQ_Shutdown() {
	m := mq.NewMQ(mq.WithLogger(slog.New(slog.DiscardHandler)))
	_, err := m.Subscribe("reminders", func(text string) { fmt.Println("sent:", text) })
	check(err)
	check(m.Publish("reminders", "today"))
	check(m.Publish("reminders", "tomorrow", mq.WithDelay(24*time.Hour)))

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if left, ok := errors.AsType[*mq.UndeliveredError](m.Shutdown(ctx)); ok {
		for _, msg := range left.Messages {
			fmt.Println("handed back:", msg.Value)
		}
	}
	// Output:
	// sent: today
	// handed back: tomorrow
}

func ExampleWithLimit() {
	m := mq.NewMQ()
	defer m.Close()

	first, _ := m.Subscribe("doors.*", func(visitor string) { fmt.Println("welcome,", visitor) }, mq.WithLimit(1))
	_ = m.Publish("doors.front", "Ann")
	_ = m.Publish("doors.back", "Bob")
	<-first.Done()
	// Output: welcome, Ann
}

func ExampleWithDeadLetterLimit() {
	m := mq.NewMQ(mq.WithDeadLetterLimit(2), mq.WithLogger(slog.New(slog.DiscardHandler)))
	defer m.Close()

	_, _ = m.Subscribe("clicks", func(int) error { return mq.Reject(errors.New("malformed")) })
	for click := range 5 {
		_ = m.Publish("clicks", click)
	}
	_ = m.Wait(context.Background())

	letters, _ := m.ListDeadLetters(context.Background(), "", 0)
	for _, l := range letters {
		fmt.Println(l.Value, l.Err)
	}
	// Output:
	// 3 malformed
	// 4 malformed
}

func ExampleWithCapacity() {
	m := mq.NewMQ(mq.WithPublishTimeout(0))
	defer m.Close()

	sub, err := m.Subscribe("jobs", func(int) {}, mq.WithCapacity(2, 1<<20))
	check(err)
	sub.Pause()
	defer sub.Resume()

	for job := range 3 {
		fmt.Println(job, "full:", errors.Is(m.Publish("jobs", job), mq.ErrFull))
	}
	// Output:
	// 0 full: false
	// 1 full: false
	// 2 full: true
}

// A group collects messages before its first member has joined.
func ExampleWithGroup() {
	m := mq.NewMQ()
	defer m.Close()

	check(m.DeclareGroup(context.Background(), "packers", "orders.paid"))
	for id := 1; id <= 3; id++ {
		check(m.Publish("orders.paid", Order{ID: id}))
	}
	for range 2 {
		_, err := m.Subscribe("orders.paid", func(o Order) { fmt.Println("packed", o.ID) }, mq.WithGroup("packers"))
		check(err)
	}
	// Unordered output:
	// packed 1
	// packed 2
	// packed 3
}

func ExampleTopic_SubscribeBatch() {
	m := mq.NewMQ()
	defer m.Close()

	_, err := OrderPaid.SubscribeBatch(m, func(_ context.Context, batch []mq.Message[Order]) error {
		fmt.Println("saving", len(batch), "from order", batch[0].Value.ID)
		return nil
	}, mq.WithBatch(2, 1<<20, time.Second))
	check(err)

	check(OrderPaid.PublishBatch(context.Background(), m, []Order{{ID: 1}, {ID: 2}, {ID: 3}}))
	// Output:
	// saving 2 from order 1
	// saving 1 from order 3
}

func ExampleTopic_Pull() {
	ctx := context.Background()
	m := mq.NewMQ()
	defer m.Close()

	orders, err := OrderPaid.Pull(m, mq.WithLease(time.Minute))
	check(err)
	check(OrderPaid.PublishBatch(ctx, m, []Order{{ID: 1}, {ID: 2}}))

	deliveries, err := orders.Receive(ctx, 10)
	check(err)
	for _, d := range deliveries {
		fmt.Println("order", d.Value.ID)
		check(d.Ack())
	}
	// Output:
	// order 1
	// order 2
}

func ExampleWithMiddleware() {
	announce := func(next mq.Handler) mq.Handler {
		return func(ctx context.Context, msg mq.Message[any]) error {
			fmt.Println("handling", msg.Topic)
			return next(ctx, msg)
		}
	}
	m := mq.NewMQ(mq.WithMiddleware(announce))
	defer m.Close()

	_, err := m.Subscribe("orders.#", func(o Order) { fmt.Println("order", o.ID) })
	check(err)
	check(m.Publish("orders.eu.paid", Order{ID: 7}))
	// Output:
	// handling orders.eu.paid
	// order 7
}

// With a codec, a value that a broker could not carry is found without one.
func ExampleWithCodec() {
	type Request struct{ Reply chan string }
	m := mq.NewMQ(mq.WithCodec(mq.JSON))
	defer m.Close()

	err := m.Publish("requests", Request{Reply: make(chan string)})
	fmt.Println(errors.Is(err, mq.ErrBadValue))
	// Output: true
}

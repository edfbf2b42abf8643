package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/mq/mq"
	"github.com/mq/mq/middleware"
)

func check(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		log.Fatal(err)
	}
}

func ExampleAuditTo() {
	var m *mq.MQ
	m = mq.NewMQ(mq.WithMiddleware(middleware.AuditTo(func(ctx context.Context, r middleware.Record) error {
		return m.PublishContext(ctx, "audit", r)
	})))
	defer m.Close()

	_, err := m.Subscribe("audit", func(r middleware.Record) {
		fmt.Println(r.Subscription, r.Topic, r.Attempt, r.Outcome)
	})
	check(err)
	_, err = m.Subscribe("orders.*", func(msg mq.Message[int]) error {
		if msg.Attempt == 1 {
			return errors.New("the bank is busy")
		}
		return nil
	}, mq.WithName("billing"))
	check(err, m.Publish("orders.paid", 7))
	// Output:
	// billing orders.paid 1 failed
	// billing orders.paid 2 acknowledged
}

func ExampleDedupe() {
	m := mq.NewMQ(mq.WithMiddleware(middleware.Dedupe(10_000)))
	defer m.Close()

	_, err := m.Subscribe("payments", func(msg mq.Message[int]) { fmt.Println("charging", msg.ID()) })
	check(err)
	for _, id := range []string{"order-1", "order-1", "order-2"} {
		check(m.Publish("payments", 100, mq.WithID(id)))
	}
	// Output:
	// charging order-1
	// charging order-2
}

// ticks lets a call through on each tick. Most programs use rate.NewLimiter of golang.org/x/time/rate.
type ticks <-chan time.Time

func (t ticks) Wait(ctx context.Context) error {
	select {
	case <-t:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func ExampleThrottle() {
	m := mq.NewMQ()
	defer m.Close()

	hundredPerSecond := middleware.Throttle(ticks(time.Tick(10 * time.Millisecond)))
	_, err := m.Subscribe("mail", func(to string) { fmt.Println("writing to", to) }, mq.WithMiddleware(hundredPerSecond))
	check(err, m.Publish("mail", "ana"), m.Publish("mail", "ben"))
	// Output:
	// writing to ana
	// writing to ben
}

func ExampleCorrelate() {
	m := mq.NewMQ(mq.WithMiddleware(middleware.Correlate), mq.WithPublishMiddleware(middleware.CorrelatePublish))
	defer m.Close()

	_, err := m.Subscribe("orders.paid", func(ctx context.Context, order int) error {
		return m.PublishContext(ctx, "orders.shipped", order)
	})
	check(err)
	_, err = m.Subscribe("orders.shipped", func(ctx context.Context, order int) {
		fmt.Println("order", order, "was shipped for", middleware.CorrelationID(ctx))
	})
	check(err)

	ctx := middleware.WithCorrelationID(context.Background(), "request-42")
	check(m.PublishContext(ctx, "orders.paid", 7))
	// Output: order 7 was shipped for request-42
}

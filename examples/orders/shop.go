package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/mq/mq"
)

// Order is what the shop publishes.
type Order struct {
	ID       int
	Customer string
	Address  string
}

// MessageKey keeps each customer's orders in order.
func (o Order) MessageKey() string { return o.Customer }

func (o Order) String() string { return fmt.Sprintf("order %d (%s)", o.ID, o.Customer) }

var morning = []struct {
	topic string
	order Order
}{
	{"orders.eu.paid", Order{1, "ana", "Lisbon"}},
	{"orders.eu.paid", Order{2, "ana", "Lisbon"}},
	{"orders.us.paid", Order{3, "ben", "Boston"}},
	{"orders.us.paid", Order{4, "cho", ""}},
	{"orders.eu.cancelled", Order{5, "dev", "Dublin"}},
}

// runShop publishes a morning's orders, and then prints what each subscriber made of them.
func runShop(ctx context.Context, m *mq.MQ, out io.Writer) error {
	// A subscription makes one call at a time unless told otherwise, so these need no lock.
	var europe, warehouse strings.Builder

	_, err := m.Subscribe("orders.eu.#", func(o Order) {
		fmt.Fprintf(&europe, "  %v\n", o)
	}, mq.WithName("europe"))
	if err != nil {
		return err
	}
	_, err = m.Subscribe("orders.*.paid", func(msg mq.Message[Order]) error {
		if err := ship(msg); err != nil {
			fmt.Fprintf(&warehouse, "  %v  attempt %d  failed: %v\n", msg.Value, msg.Attempt, err)
			return err
		}
		fmt.Fprintf(&warehouse, "  %v  attempt %d  shipped to %s\n", msg.Value, msg.Attempt, msg.Value.Address)
		return nil
	}, mq.WithName("warehouse"), mq.WithBackoff(mq.Steps(500*time.Millisecond)))
	if err != nil {
		return err
	}

	fmt.Fprintln(out, "Published")
	for _, event := range morning {
		if err := m.PublishContext(ctx, event.topic, event.order); err != nil {
			return err
		}
		fmt.Fprintf(out, "  %v  %s\n", event.order, event.topic)
	}
	if err := m.Wait(ctx); err != nil {
		return err
	}

	fmt.Fprintf(out, "\nEurope, on orders.eu.#\n%s", &europe)
	fmt.Fprintf(out, "\nWarehouse, on orders.*.paid: a retry holds back only its own customer\n%s", &warehouse)
	return printDeadLetters(ctx, m, out)
}

// ship stands for a courier that is busy when it is first called.
func ship(msg mq.Message[Order]) error {
	switch {
	case msg.Value.Address == "":
		return mq.Reject(errors.New("no address")) // a retry would not help
	case msg.Value.ID == 1 && msg.Attempt == 1:
		return errors.New("the courier is busy")
	}
	return nil
}

func printDeadLetters(ctx context.Context, m *mq.MQ, out io.Writer) error {
	letters, err := m.ListDeadLetters(ctx, "", 0)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "\nDead letters")
	for _, l := range letters {
		fmt.Fprintf(out, "  %v  %s by %s: %v\n", l.Value, l.Reason, l.Subscription, l.Err)
	}
	return nil
}

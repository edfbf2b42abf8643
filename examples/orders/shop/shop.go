// Package shop is the application of the orders and brokers examples. It runs on whatever bus it is given.
package shop

import (
	"errors"
	"fmt"
	"io"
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

// openShop subscribes the shop's two handlers. A subscription makes one call at a time unless told
// otherwise, so their logs need no lock.
func openShop(m *mq.MQ, europeLog, warehouseLog io.Writer, opts ...mq.SubscribeOption) (europe, warehouse *mq.Subscription, err error) {
	europe, err = m.Subscribe("orders.eu.#", func(o Order) {
		fmt.Fprintf(europeLog, "  %v\n", o)
	}, append(opts, mq.WithName("europe"))...)
	if err != nil {
		return nil, nil, err
	}
	warehouse, err = m.Subscribe("orders.*.paid", func(msg mq.Message[Order]) error {
		if err := ship(msg); err != nil {
			fmt.Fprintf(warehouseLog, "  %v  attempt %d  failed: %v\n", msg.Value, msg.Attempt, err)
			return err
		}
		fmt.Fprintf(warehouseLog, "  %v  attempt %d  shipped to %s\n", msg.Value, msg.Attempt, msg.Value.Address)
		return nil
	}, append(opts, mq.WithName("warehouse"), mq.WithBackoff(mq.Steps(time.Second, 5*time.Second)))...)
	return europe, warehouse, err
}

// ship stands for a courier that is busy now and then, and cannot find Atlantis.
func ship(msg mq.Message[Order]) error {
	switch {
	case msg.Value.Address == "":
		return mq.Reject(errors.New("no address")) // a retry would not help
	case msg.Value.Address == "Atlantis":
		return errors.New("the courier cannot find Atlantis")
	case msg.Value.ID%100 == 1 && msg.Attempt == 1:
		return errors.New("the courier is busy")
	}
	return nil
}

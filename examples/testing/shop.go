// Package shop is a small event-driven service. Its tests are the example: they show package mqtest
// at work, and need no broker and no sleep.
package shop

import (
	"context"
	"fmt"

	"github.com/mq/mq"
)

// The shop's topics.
const (
	TopicOpened = "accounts.opened"
	TopicPlaced = "orders.placed"
)

// AccountOpened says that there is a new customer.
type AccountOpened struct{ Customer, Card string }

// OrderPlaced says that a customer wants to buy.
type OrderPlaced struct {
	Order, Customer string
	Cents           int
}

// Publisher is all that the shop needs of a bus.
type Publisher interface {
	PublishContext(ctx context.Context, topic string, v any, opts ...mq.PublishOption) error
}

// Shop takes customers' requests. It keys each event by its customer, so that an order is never
// handled before the account that it belongs to.
type Shop struct{ Events Publisher }

// OpenAccount announces a customer.
func (s Shop) OpenAccount(ctx context.Context, customer, card string) error {
	if err := s.Events.PublishContext(ctx, TopicOpened, AccountOpened{customer, card}, mq.WithKey(customer)); err != nil {
		return fmt.Errorf("opening the account of %s: %w", customer, err)
	}
	return nil
}

// PlaceOrder announces an order. If it fails, the order has not been placed.
func (s Shop) PlaceOrder(ctx context.Context, order OrderPlaced) error {
	if err := s.Events.PublishContext(ctx, TopicPlaced, order, mq.WithKey(order.Customer)); err != nil {
		return fmt.Errorf("placing order %s: %w", order.Order, err)
	}
	return nil
}

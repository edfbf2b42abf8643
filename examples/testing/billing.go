package shop

import (
	"context"
	"errors"
	"time"

	"github.com/mq/mq"
)

// ErrNoAccount says that an order has come from a customer whom billing does not know.
var ErrNoAccount = errors.New("the customer has no account")

// A Gateway charges a card.
type Gateway func(ctx context.Context, card string, cents int) error

// billing handles one event at a time, so it needs no lock.
type billing struct {
	charge Gateway
	cards  map[string]string // by customer
	paid   map[string]bool   // by order
}

// StartBilling charges each order once. If the gateway fails, it retries five times.
func StartBilling(m *mq.MQ, charge Gateway) error {
	b := &billing{charge, make(map[string]string), make(map[string]bool)}
	// Order holds within a subscription, so one has to take both topics.
	_, err := m.Subscribe(TopicPlaced, b.handle,
		mq.WithName("billing"), mq.WithPatterns(TopicOpened), mq.WithTypes(AccountOpened{}, OrderPlaced{}),
		mq.WithMaxAttempts(6), mq.WithBackoff(mq.Steps(time.Second, time.Minute, time.Hour)))
	return err
}

func (b *billing) handle(ctx context.Context, event any) error {
	switch e := event.(type) {
	case AccountOpened:
		b.cards[e.Customer] = e.Card
	case OrderPlaced:
		return b.bill(ctx, e)
	}
	return nil
}

func (b *billing) bill(ctx context.Context, order OrderPlaced) error {
	card, known := b.cards[order.Customer]
	if !known {
		return mq.Reject(ErrNoAccount)
	}
	if b.paid[order.Order] { // a broker may deliver a message twice
		return nil
	}
	if err := b.charge(ctx, card, order.Cents); err != nil {
		return err
	}
	b.paid[order.Order] = true
	return nil
}

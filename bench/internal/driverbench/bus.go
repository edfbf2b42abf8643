package driverbench

import (
	"context"
	"errors"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
)

// The names that every contender uses.
const (
	Topic = "orders"
	Group = "billing"
)

type bus struct{ *mq.MQ }

// OpenBus returns the bus on d, with every default, as a client that closes d.
func OpenBus(ctx context.Context, d driver.Driver) (Client, error) {
	b := bus{mq.NewMQ(mq.WithDriver(d))}
	if err := b.DeclareGroup(ctx, Group, Topic); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b bus) Publish(ctx context.Context, orders []Order) error {
	if len(orders) == 1 {
		return b.PublishContext(ctx, Topic, orders[0])
	}
	return mq.Topic[Order](Topic).PublishBatch(ctx, b.MQ, orders)
}

func (b bus) Consumer(_ context.Context, concurrency int, handle func(Order)) (func() error, error) {
	return func() error {
		_, err := b.Subscribe(Topic, handle, mq.WithGroup(Group), mq.WithConcurrency(concurrency))
		return err
	}, nil
}

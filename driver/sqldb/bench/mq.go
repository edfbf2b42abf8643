package main

import (
	"context"

	"github.com/mq/mq"
	"github.com/mq/mq/driver/sqldb"
)

// mqClient has every default.
type mqClient struct {
	db  *sqldb.DB
	bus *mq.MQ
}

func openMQ(ctx context.Context, url string) (client, error) {
	db, err := sqldb.Open(ctx, url)
	if err != nil {
		return nil, err
	}
	bus := mq.NewMQ(mq.WithDriver(db))
	return mqClient{db, bus}, bus.DeclareGroup(ctx, group, topic)
}

func (c mqClient) publish(ctx context.Context, orders []order) error {
	return mq.Topic[order](topic).PublishBatch(ctx, c.bus, orders)
}

func (c mqClient) consume(_ context.Context, handle func(order)) error {
	_, err := c.bus.Subscribe(topic, handle, mq.WithGroup(group))
	return err
}

func (c mqClient) unsettled(ctx context.Context) (int64, error) {
	queues, err := c.db.Queues(ctx, group)
	if err != nil {
		return 0, err
	}
	return queues[0].Messages, nil
}

func (c mqClient) close() error { return c.bus.Close() }

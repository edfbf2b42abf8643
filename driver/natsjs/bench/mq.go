package main

import (
	"context"

	"github.com/mq/mq"
	"github.com/mq/mq/driver/natsjs"
)

const (
	streamName = "mq_messages"
	topic      = "orders"
	group      = "billing"
)

type mqClient struct{ bus *mq.MQ }

func openMQ(url string, partial bool) (client, error) {
	var opts []natsjs.Option
	if partial {
		opts = append(opts, natsjs.WithPartialBatches())
	}
	d, err := natsjs.Open(context.Background(), url, opts...)
	if err != nil {
		return nil, err
	}
	bus := mq.NewMQ(mq.WithDriver(d))
	return mqClient{bus}, bus.DeclareGroup(context.Background(), group, topic)
}

func (c mqClient) publish(orders []order) error {
	if len(orders) == 1 {
		return c.bus.Publish(topic, orders[0])
	}
	return mq.Topic[order](topic).PublishBatch(context.Background(), c.bus, orders)
}

func (c mqClient) consumer(concurrency int, handle func(order)) (func() error, error) {
	return func() error {
		_, err := c.bus.Subscribe(topic, handle, mq.WithGroup(group), mq.WithConcurrency(concurrency))
		return err
	}, nil
}

func (c mqClient) close() error { return c.bus.Shutdown(context.Background()) }

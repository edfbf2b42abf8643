package main

import (
	"context"

	"github.com/mq/mq"
	"github.com/mq/mq/driver/rabbitmq"
)

type bus struct {
	*mq.MQ
	handlers int
}

func openMQ(s site, r row, _ func(error)) (contender, error) {
	d, err := rabbitmq.Open(context.Background(), s.url, rabbitmq.WithNamespace(s.namespace))
	if err != nil {
		return nil, err
	}
	b := bus{mq.NewMQ(mq.WithDriver(d)), r.handlers}
	return b, b.DeclareGroup(context.Background(), group, topic)
}

func (b bus) publish(orders []order) error {
	return mq.Topic[order](topic).PublishBatch(context.Background(), b.MQ, orders)
}

func (b bus) subscribe(handle func(order)) error {
	_, err := b.Subscribe(topic, handle, mq.WithGroup(group), mq.WithConcurrency(b.handlers))
	return err
}

func (b bus) close() error { return b.Shutdown(context.Background()) }

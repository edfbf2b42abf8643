package main

import (
	"context"
	"errors"
	"strconv"
	"sync"

	"github.com/ThreeDotsLabs/watermill"
	adapter "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/vmihailenco/msgpack/v5"
)

// watermillClient is Watermill's adapter at its fastest: no router, a pooled channel for each publisher, and a
// deep prefetch. A subscription handles one message at a time, so there is one for each handler,
// which keeps no key order.
type watermillClient struct {
	handlers   int
	fail       func(error)
	publisher  *adapter.Publisher
	subscriber *adapter.Subscriber
	workers    sync.WaitGroup
}

// declared keeps each subscription from declaring the queue again.
type declared struct {
	*adapter.DefaultTopologyBuilder
}

func (declared) BuildTopology(*amqp.Channel, adapter.BuildTopologyParams, adapter.Config, watermill.LoggerAdapter) error {
	return nil
}

func openWatermill(s sandbox, r row, fail func(error)) (_ client, err error) {
	config := adapter.NewDurableQueueConfig(s.url)
	config.Exchange = adapter.ExchangeConfig{GenerateName: adapter.GenerateExchangeNameConstant(s.exchange()), Type: amqp.ExchangeTopic, Durable: true}
	config.Queue.GenerateName = adapter.GenerateQueueNameConstant(s.queue())
	config.TopologyBuilder = declared{new(adapter.DefaultTopologyBuilder)}
	config.Publish.ChannelPoolSize = max(r.Publishers, 1)
	config.Publish.Transactional, config.Publish.ConfirmDelivery = r.Batch > 1, r.Batch == 1
	config.Consume.Qos.PrefetchCount = max(prefetch/max(r.Handlers, 1), 4)

	m := &watermillClient{handlers: r.Handlers, fail: fail}
	if m.publisher, err = adapter.NewPublisher(config, watermill.NopLogger{}); err != nil {
		return nil, err
	}
	if m.subscriber, err = adapter.NewSubscriber(config, watermill.NopLogger{}); err != nil {
		return nil, err
	}
	ch, err := m.subscriber.Connection().Channel()
	if err != nil {
		return nil, err
	}
	return m, s.declareQueue(ch)
}

func (m *watermillClient) Publish(_ context.Context, orders []order) error {
	var msgs []*message.Message
	for _, o := range orders {
		body, err := msgpack.Marshal(&o)
		if err != nil {
			return err
		}
		msg := message.NewMessage(strconv.FormatInt(o.ID, 10), body)
		msg.Metadata = message.Metadata{"key": o.MessageKey(), "type": "order"}
		msgs = append(msgs, msg)
	}
	return m.publisher.Publish(topic, msgs...)
}

func (m *watermillClient) Consumer(_ context.Context, _ int, handle func(order)) (func() error, error) {
	return func() error { return m.subscribe(handle) }, nil
}

func (m *watermillClient) subscribe(handle func(order)) error {
	for range m.handlers {
		msgs, err := m.subscriber.Subscribe(context.Background(), topic)
		if err != nil {
			return err
		}
		m.workers.Go(func() {
			for msg := range msgs {
				var o order
				if err := msgpack.Unmarshal(msg.Payload, &o); err != nil {
					m.fail(err)
				}
				handle(o)
				msg.Ack()
			}
		})
	}
	return nil
}

func (m *watermillClient) Close() error {
	defer m.workers.Wait()
	return errors.Join(m.subscriber.Close(), m.publisher.Close())
}

package main

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	adapter "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/vmihailenco/msgpack/v5"
)

// watermillClient is the adapter at its fastest: no router, and acknowledgements that are not waited
// for. With more than one subscriber it does not keep a key's order, as the others do.
type watermillClient struct {
	url        string
	js         jetstream.JetStream
	publisher  *adapter.Publisher
	subscriber *adapter.Subscriber
	workers    sync.WaitGroup
	failure    firstError
}

func openWatermill(url string, _ bool) (client, error) {
	js, err := declare(url, jetstream.ConsumerConfig{DeliverSubject: nats.NewInbox(), DeliverGroup: group, MaxAckPending: 4096})
	if err != nil {
		return nil, err
	}
	publisher, err := adapter.NewPublisherWithNatsConn(js.Conn(), adapter.PublisherPublishConfig{
		Marshaler: &adapter.NATSMarshaler{}, SubjectCalculator: adapter.DefaultSubjectCalculator,
	}, nil)
	return &watermillClient{url: url, js: js, publisher: publisher}, err
}

func (c *watermillClient) Publish(_ context.Context, orders []order) error {
	msgs := make([]*message.Message, len(orders))
	for i := range orders {
		o := &orders[i]
		body, err := msgpack.Marshal(o)
		if err != nil {
			return err
		}
		msgs[i] = message.NewMessage(strconv.FormatInt(o.ID, 10), body)
		msgs[i].Metadata.Set("Key", o.MessageKey())
		msgs[i].Metadata.Set("Type", "order")
	}
	return c.publisher.Publish(topic, msgs...)
}

func (c *watermillClient) Consumer(_ context.Context, concurrency int, handle func(order)) (start func() error, err error) {
	// Paused, or the first subscriber would be sent the whole window before the second has joined.
	if _, err = c.js.PauseConsumer(context.Background(), streamName, group, time.Now().Add(time.Hour)); err != nil {
		return nil, err
	}
	c.subscriber, err = adapter.NewSubscriber(adapter.SubscriberConfig{
		URL: c.url, QueueGroupPrefix: group, SubscribersCount: concurrency,
		SubjectCalculator: func(group, topic string) *adapter.SubjectDetail {
			return &adapter.SubjectDetail{Primary: topic, QueueGroup: group}
		},
		JetStream: adapter.JetStreamConfig{
			AckAsync: true, DurablePrefix: group, SubscribeOptions: []nats.SubOpt{nats.ManualAck(), nats.Bind(streamName, group)},
		},
	}, nil)
	if err != nil {
		return nil, err
	}
	msgs, err := c.subscriber.Subscribe(context.Background(), topic)
	if err != nil {
		return nil, err
	}
	for range concurrency {
		c.workers.Go(func() {
			for msg := range msgs {
				var o order
				c.failure.note(msgpack.Unmarshal(msg.Payload, &o))
				handle(o)
				msg.Ack()
			}
		})
	}
	return func() error {
		_, err := c.js.ResumeConsumer(context.Background(), streamName, group)
		return err
	}, nil
}

func (c *watermillClient) Close() (err error) {
	if c.subscriber != nil {
		err = c.subscriber.Close()
	}
	c.workers.Wait()
	return errors.Join(err, c.failure.err, c.publisher.Close())
}

package main

import (
	"context"
	"errors"
	"strconv"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/vmihailenco/msgpack/v5"
)

// bare is what one would write by hand for speed: a connection for each direction, pipelined
// confirms on one channel, a deep prefetch, and a plain pool of workers, which keeps no key order.
// A lone worker acknowledges many messages at a time.
type bare struct {
	sandbox
	row
	fail                  func(error)
	publishing, consuming *amqp.Connection
	channels              chan *amqp.Channel // one for each publisher
	workers               sync.WaitGroup
}

const prefetch = 2048

func openBare(s sandbox, r row, fail func(error)) (_ client, err error) {
	b := &bare{sandbox: s, row: r, fail: fail, channels: make(chan *amqp.Channel, max(r.Publishers, 1))}
	if b.publishing, err = amqp.Dial(s.url); err != nil {
		return nil, err
	}
	if b.consuming, err = amqp.Dial(s.url); err != nil {
		return nil, err
	}
	shared, err := b.publishing.Channel()
	if err != nil {
		return nil, err
	}
	for range cap(b.channels) {
		ch := shared
		if r.Batch > 1 {
			if ch, err = b.publishing.Channel(); err == nil {
				err = ch.Tx()
			}
		}
		if err != nil {
			return nil, err
		}
		b.channels <- ch
	}
	return b, errors.Join(shared.Confirm(false), s.declareQueue(shared))
}

func (b *bare) Publish(_ context.Context, orders []order) error {
	ch := <-b.channels
	defer func() { b.channels <- ch }()
	var confirm *amqp.DeferredConfirmation
	for _, o := range orders {
		body, err := msgpack.Marshal(&o)
		if err != nil {
			return err
		}
		confirm, err = ch.PublishWithDeferredConfirm(b.exchange(), topic, false, false, amqp.Publishing{
			MessageId: strconv.FormatInt(o.ID, 10), Type: "order", Headers: amqp.Table{"key": o.MessageKey()},
			DeliveryMode: amqp.Persistent, Body: body,
		})
		if err != nil {
			return err
		}
	}
	if b.Batch > 1 {
		return ch.TxCommit()
	}
	if !confirm.Wait() {
		return errors.New("the broker did not confirm")
	}
	return nil
}

func (b *bare) Consumer(_ context.Context, _ int, handle func(order)) (func() error, error) {
	return func() error { return b.subscribe(handle) }, nil
}

func (b *bare) subscribe(handle func(order)) error {
	ch, err := b.consuming.Channel()
	if err != nil {
		return err
	}
	if err := ch.Qos(max(prefetch, 4*b.Handlers), 0, false); err != nil {
		return err
	}
	deliveries, err := ch.Consume(b.queue(), "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	alone := b.Handlers == 1
	for range b.Handlers {
		b.workers.Go(func() {
			for d := range deliveries {
				var o order
				err := msgpack.Unmarshal(d.Body, &o)
				handle(o)
				if err == nil && (!alone || d.DeliveryTag%128 == 0) {
					err = d.Ack(alone)
				}
				if err != nil {
					b.fail(err)
				}
			}
		})
	}
	return nil
}

func (b *bare) Close() error {
	defer b.workers.Wait()
	return errors.Join(b.publishing.Close(), b.consuming.Close())
}

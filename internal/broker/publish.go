package broker

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/body"
	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/msgtype"
)

func (b *backend) Publish(ctx context.Context, msgs []message.Message[any]) error {
	out, bodies := make([]driver.Message, len(msgs)), make([]body.Body, len(msgs))
	for i := range msgs {
		msg := &msgs[i]
		var err error
		if bodies[i], err = b.bus.Encode(msgtype.Of(reflect.TypeOf(msg.Value)), msg.Value); err != nil {
			return bus.InBatchOf(len(msgs), i, err)
		}
		out[i] = toDriver(&msg.Meta, bodies[i])
		if out[i].Mandatory = msg.Has(message.Mandatory); msg.Delay() > 0 {
			if out[i].Due = time.Now().Add(msg.Delay()); !b.bus.Scheduler.Running() {
				b.late.Store(out[i].ID, true)
			}
		}
	}
	if err := b.send(ctx, out); err != nil {
		return err
	}
	b.published.Add(uint64(len(msgs)))
	if b.bus.Defaults.Observers != nil {
		for i := range msgs {
			b.bus.EmitPublish(&msgs[i].Meta, bodies[i], true)
		}
	}
	return nil
}

func (b *backend) Published(uint64) uint64 { return b.published.Load() }

func (b *backend) send(ctx context.Context, msgs []driver.Message) error {
	return b.confirmed(ctx, func(ctx context.Context) error { return b.driver.Publish(ctx, msgs) })
}

// confirmed runs a call that sends messages, within the publish timeout.
func (b *backend) confirmed(ctx context.Context, send func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(b.bus.PublishTimeout, callTimeout))
	defer cancel()
	err := send(ctx)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("the broker has not confirmed the publish, but may have stored it: %w", err)
	}
	return b.explain(err)
}

func toDriver(meta *message.Meta, encoded body.Body) driver.Message {
	return driver.Message{
		ID: meta.ID(), Topic: meta.Topic, Key: meta.Key, Type: meta.Type(), Headers: meta.HeaderMap(),
		ContentType: encoded.ContentType, Body: encoded.Data,
	}
}

func (b *backend) fromDriver(msg *driver.Message) (message.Meta, body.Body) {
	return message.Restore(msg.ID, msg.Topic, msg.Key, msg.Type, msg.Headers), body.Received(msg.Body, msg.ContentType, b.bus.Codec)
}

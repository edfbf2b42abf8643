package bench

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/nats-io/nats.go"
)

func natsIn[T any](f format) opener[T] { return func() bus[T] { return &natsBus[T]{format: f} } }

func openNATSHeaders() bus[order] {
	return &natsBus[order]{header: nats.Header{tenantHeader: {tenant}, traceHeader: {trace}}}
}

// routedWatermill runs a handler inside Watermill's own middleware. It is spared the router, which
// would add a goroutine for each message.
type routedWatermill struct {
	*watermillBus[order]
	wrap    message.HandlerMiddleware
	attempt func(*message.Message) error
}

func (b routedWatermill) subscribe(topic string, t *tally[order]) error {
	messages, err := b.channel.Subscribe(context.Background(), topic)
	if err != nil {
		return err
	}
	codec := newCodec[order](compactMsgpack)
	handle := b.wrap(func(m *message.Message) ([]*message.Message, error) {
		err := b.attempt(m)
		if err == nil {
			codec.deliver(m.Payload, t)
		}
		return nil, err
	})
	b.readers.Go(func() {
		for m := range messages {
			if _, err := handle(m); err != nil {
				t.fail(err)
			}
			m.Ack()
		}
	})
	return nil
}

func openWatermillRetries() bus[order] {
	failed := false
	return routedWatermill{newWatermill[order](), middleware.Retry{MaxRetries: 1}.Middleware, func(*message.Message) error {
		if failed = !failed; failed {
			return errBroken
		}
		return nil
	}}
}

func openWatermillTimeouts() bus[order] {
	attempt := func(m *message.Message) error { return checkDeadline(m.Context()) }
	return routedWatermill{newWatermill[order](), middleware.Timeout(timeout), attempt}
}

// poisonedWatermill sends every message to its poison queue, and its subscriber reads that.
type poisonedWatermill struct{ *watermillBus[order] }

func openWatermillPoison() bus[order] { return poisonedWatermill{newWatermill[order]()} }

func (b poisonedWatermill) subscribe(topic string, t *tally[order]) error {
	const poison = "poison"
	wrap, err := middleware.PoisonQueue(b.channel, poison)
	if err != nil {
		return err
	}
	if err := b.watermillBus.subscribe(poison, t); err != nil {
		return err
	}
	return routedWatermill{b.watermillBus, wrap, func(*message.Message) error { return errBroken }}.subscribe(topic, t)
}

// The buses below give cskr/pubsub a feature the way its users would.

type delayingCskr struct{ *cskrBus[order] }

func openCskrDelays() bus[order] { return delayingCskr{newCskr[order](buffer)} }

func (b delayingCskr) publish(topic string, o order) error {
	time.AfterFunc(delay, func() { b.ps.Pub(o, topic) })
	return nil
}

type timingCskr struct{ *cskrBus[order] }

func openCskrTimeouts() bus[order] { return timingCskr{newCskr[order](buffer)} }

func (b timingCskr) subscribe(topic string, t *tally[order]) error {
	ch := b.ps.Sub(topic)
	b.readers.Go(func() {
		for o := range ch {
			ctx, cancel := context.WithTimeout(context.Background(), timeout)
			if err := checkDeadline(ctx); err != nil {
				t.fail(err)
			}
			t.take(o)
			cancel()
		}
	})
	return nil
}

package bench

import (
	"context"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/asaskevich/EventBus"
	"github.com/cskr/pubsub/v2"
)

// cskrBus is cskr/pubsub. It has no wildcards, and its subscribers share what a value points to.
type cskrBus[T any] struct {
	immediate
	ps      *pubsub.PubSub[string, T]
	readers sync.WaitGroup
}

func newCskr[T any](buffer int) *cskrBus[T] { return &cskrBus[T]{ps: pubsub.New[string, T](buffer)} }

func openCskr[T any]() bus[T] { return newCskr[T](buffer) }

// cskrFor shrinks the channels of a great many subscribers, which would take gigabytes.
func cskrFor(subscribers int) opener[order] {
	return func() bus[order] { return newCskr[order](min(buffer, 1<<20/subscribers)) }
}

func (b *cskrBus[T]) subscribe(topic string, t *tally[T]) error {
	ch := b.ps.Sub(topic)
	b.readers.Go(func() { drain(ch, t) })
	return nil
}

func (b *cskrBus[T]) publish(topic string, v T) error {
	b.ps.Pub(v, topic)
	return nil
}

func (b *cskrBus[T]) close() error {
	b.ps.Shutdown()
	b.readers.Wait()
	return nil
}

// eventBus is asaskevich/EventBus. Its handlers are asynchronous, like everyone else's, and
// transactional, which is what keeps them in order.
type eventBus[T any] struct {
	immediate
	bus EventBus.Bus
}

func openEventBus[T any]() bus[T] { return &eventBus[T]{bus: EventBus.New()} }

func (b *eventBus[T]) subscribe(topic string, t *tally[T]) error {
	return b.bus.SubscribeAsync(topic, func(v T) { t.take(v) }, true)
}

func (b *eventBus[T]) publish(topic string, v T) error {
	b.bus.Publish(topic, v)
	return nil
}

func (b *eventBus[T]) close() error {
	b.bus.WaitAsync()
	return nil
}

// watermillBus is Watermill's GoChannel, read directly rather than through a router. A publish
// waits for its acknowledgements, since otherwise messages overtake each other.
type watermillBus[T any] struct {
	immediate
	channel *gochannel.GoChannel
	codec   *codec[T]
	readers sync.WaitGroup
}

func openWatermill[T any]() bus[T] { return newWatermill[T]() }

func newWatermill[T any]() *watermillBus[T] {
	config := gochannel.Config{OutputChannelBuffer: buffer, BlockPublishUntilSubscriberAck: true}
	return &watermillBus[T]{channel: gochannel.NewGoChannel(config, nil), codec: newCodec[T](compactMsgpack)}
}

func (b *watermillBus[T]) subscribe(topic string, t *tally[T]) error {
	messages, err := b.channel.Subscribe(context.Background(), topic)
	if err != nil {
		return err
	}
	codec := newCodec[T](compactMsgpack)
	b.readers.Go(func() {
		for m := range messages {
			codec.deliver(m.Payload, t)
			m.Ack()
		}
	})
	return nil
}

func (b *watermillBus[T]) publish(topic string, v T) error {
	payload, err := b.codec.encode(v)
	if err != nil {
		return err
	}
	return b.channel.Publish(topic, message.NewMessage("", payload))
}

func (b *watermillBus[T]) close() error {
	defer b.readers.Wait()
	return b.channel.Close()
}

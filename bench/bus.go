package bench

import (
	"context"
	"sync"

	"github.com/mq/mq"
)

// A bus is a contender as the workloads see it. Each hands a subscriber its messages in order, on
// a goroutine other than the publisher's, and drops none.
type bus[T any] interface {
	start() error
	subscribe(pattern string, t *tally[T]) error
	publish(topic string, v T) error
	// flush returns once the bus has taken in all earlier calls.
	flush() error
	close() error
}

// An opener returns a new bus that has yet to start.
type opener[T any] func() bus[T]

// immediate is embedded by a bus that is ready at once, and whose calls take effect as they return.
type immediate struct{}

func (immediate) start() error { return nil }
func (immediate) flush() error { return nil }

// typedBus is mq through Topic[T], with default settings.
type typedBus[T any] struct {
	immediate
	m *mq.MQ
}

func openTyped[T any]() bus[T] { return &typedBus[T]{m: mq.NewMQ()} }

func (b *typedBus[T]) subscribe(pattern string, t *tally[T]) error {
	_, err := mq.Topic[T](pattern).Subscribe(b.m, handlerOf(t))
	return err
}

func (b *typedBus[T]) publish(topic string, v T) error {
	return mq.Topic[T](topic).Publish(context.Background(), b.m, v)
}

func (b *typedBus[T]) close() error { return b.m.Close() }

func handlerOf[T any](t *tally[T]) func(context.Context, mq.Message[T]) error {
	return func(_ context.Context, m mq.Message[T]) error {
		t.take(m.Value)
		return nil
	}
}

// reflectedBus is mq through Publish and Subscribe, with default settings.
type reflectedBus[T any] struct {
	immediate
	m *mq.MQ
}

func openReflected[T any]() bus[T] { return &reflectedBus[T]{m: mq.NewMQ()} }

func (b *reflectedBus[T]) subscribe(pattern string, t *tally[T]) error {
	_, err := b.m.Subscribe(pattern, func(v T) { t.take(v) })
	return err
}

func (b *reflectedBus[T]) publish(topic string, v T) error { return b.m.Publish(topic, v) }

func (b *reflectedBus[T]) close() error { return b.m.Close() }

// buffer is the size of every contender's channels. Larger ones are no faster, and slower
// with many subscribers.
const buffer = 1024

// channelBus is a buffered channel and a goroutine for each subscriber. It ignores topics.
type channelBus[T any] struct {
	immediate
	channels []chan T
	readers  sync.WaitGroup
}

func openChannels[T any]() bus[T] { return new(channelBus[T]) }

func (b *channelBus[T]) subscribe(_ string, t *tally[T]) error {
	ch := make(chan T, buffer)
	b.channels = append(b.channels, ch)
	b.readers.Go(func() { drain(ch, t) })
	return nil
}

func (b *channelBus[T]) publish(_ string, v T) error {
	for _, ch := range b.channels {
		ch <- v
	}
	return nil
}

func (b *channelBus[T]) close() error {
	for _, ch := range b.channels {
		close(ch)
	}
	b.readers.Wait()
	return nil
}

func drain[T any](ch <-chan T, t *tally[T]) {
	for v := range ch {
		t.take(v)
	}
}

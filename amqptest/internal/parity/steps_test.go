package parity

import (
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mq/mq/amqptest/internal/wire"
	"github.com/mq/mq/amqptest/internal/wiretest"
)

type table = wire.Table

// channel is a channel on each server. Each of its methods is a step, and ends in a comparison.
type channel struct {
	*connection
	id        uint16
	published int
}

// ping follows a method that has no answer, so that RabbitMQ's channel is known to be past it.
var ping = wire.ChannelFlow{Active: true}

// name returns a name that no other scenario uses, and has it deleted at the end.
func (s *scenario) name(short string) string {
	name := s.prefix + short
	if !slices.Contains(s.observer.names, name) {
		s.observer.names = append(s.observer.names, name)
	}
	return name
}

func (c *connection) channel() *channel {
	c.Helper()
	c.channels++
	ch := &channel{connection: c, id: c.channels}
	ch.do(wire.ChannelOpen{})
	return ch
}

func (ch *channel) do(methods ...wire.Method) []wiretest.Event {
	ch.Helper()
	ch.write(wiretest.Frames(ch.id, methods...))
	return ch.compare()
}

// refused does something that must fail with the given code, and leaves ch usable.
func (ch *channel) refused(code wire.Code, methods ...wire.Method) {
	ch.Helper()
	ch.expectRefusal(code, ch.do(methods...))
}

func (ch *channel) expectRefusal(code wire.Code, said []wiretest.Event) {
	ch.Helper()
	var got wire.Code
	for _, e := range said {
		switch m := e.Method.(type) {
		case wire.ChannelClose:
			got = m.Code
		case wire.ConnectionClose:
			got, ch.connection = m.Code, ch.connect()
		}
	}
	require.Equal(ch, code, got)
	*ch = *ch.channel()
}

func (ch *channel) exchange(short, kind string, arguments table) string {
	ch.Helper()
	ch.do(wire.ExchangeDeclare{Exchange: ch.name(short), Type: kind, Arguments: arguments})
	return ch.name(short)
}

// queue declares a queue, whose length is compared after every step from now on.
func (ch *channel) queue(short string, arguments ...table) string {
	ch.Helper()
	return ch.declare(wire.QueueDeclare{Queue: ch.name(short), Durable: true, Arguments: merge(arguments...)})
}

func (ch *channel) declare(m wire.QueueDeclare) string {
	ch.Helper()
	ch.do(m)
	ch.watched = append(ch.watched, m.Queue)
	return m.Queue
}

func binding(source, destination, key string, arguments ...table) wire.Binding {
	return wire.Binding{Source: source, Destination: destination, RoutingKey: key, Arguments: merge(arguments...)}
}

func (ch *channel) bind(exchange, queue, key string, arguments ...table) {
	ch.Helper()
	ch.do(wire.QueueBind{Binding: binding(exchange, queue, key, arguments...)})
}

// message encodes a mandatory publish, with a body that numbers it.
func (ch *channel) message(exchange, key string, p wire.Properties) []byte {
	ch.published++
	return ch.frames(wire.BasicPublish{Exchange: exchange, RoutingKey: key, Mandatory: true},
		wire.Content{Properties: p, Body: []byte("message " + strconv.Itoa(ch.published))})
}

func (ch *channel) frames(m wire.BasicPublish, content wire.Content) []byte {
	return wire.AppendContent(wiretest.Frames(ch.id, m), ch.id, &content, 8192)
}

func (ch *channel) publish(exchange, key string, p wire.Properties) []wiretest.Event {
	ch.Helper()
	ch.write(ch.message(exchange, key, p))
	return ch.do(ping)
}

// fill publishes n plain messages straight to a queue.
func (ch *channel) fill(queue string, n int) {
	ch.Helper()
	for range n {
		ch.publish("", queue, plain)
	}
}

// get takes a message without acknowledging it, and returns its tag, or 0 if there is none.
func (ch *channel) get(queue string) uint64 {
	ch.Helper()
	for _, e := range ch.do(wire.BasicGet{Queue: queue}) {
		if m, ok := e.Method.(wire.BasicGetOk); ok {
			return m.DeliveryTag
		}
	}
	return 0
}

// drain takes all of a queue's messages, of which there must be n.
func (ch *channel) drain(queue string, n int) {
	ch.Helper()
	require.Equal(ch, n, ch.drainAll(queue))
}

func (ch *channel) drainAll(queue string) (n int) {
	ch.Helper()
	for ; ; n++ {
		tag := ch.get(queue)
		if tag == 0 {
			return n
		}
		ch.ack(tag)
	}
}

// consumer starts a consumer, tagged "c", on a channel of its own.
func (c *connection) consumer(queue string, prefetch uint16, arguments ...table) *channel {
	c.Helper()
	ch := c.channel()
	ch.do(wire.BasicQos{PrefetchCount: prefetch},
		wire.BasicConsume{Queue: queue, ConsumerTag: "c", Arguments: merge(arguments...)})
	return ch
}

func (ch *channel) ack(tag uint64) {
	ch.Helper()
	ch.do(wire.BasicAck{DeliveryTag: tag}, ping)
}

func (ch *channel) reject(tag uint64) {
	ch.Helper()
	ch.do(wire.BasicReject{DeliveryTag: tag}, ping)
}

func (ch *channel) requeue(tag uint64) {
	ch.Helper()
	ch.do(wire.BasicReject{DeliveryTag: tag, Requeue: true}, ping)
}

var (
	plain  wire.Properties
	quorum = table{"x-queue-type": "quorum"}
)

func headers(t table) wire.Properties   { return wire.Properties{Headers: t} }
func priority(p uint8) wire.Properties  { return wire.Properties{Priority: &p} }
func expiring(s string) wire.Properties { return wire.Properties{Expiration: &s} }

func deadLettersTo(queue string) table {
	return table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
}

func merge(tables ...table) table {
	merged := table{}
	for _, t := range tables {
		maps.Copy(merged, t)
	}
	return merged
}

// bothTypes runs a scenario with the arguments for each type of queue.
func bothTypes(t *testing.T, run func(s *scenario, ch *channel, kind table)) {
	t.Parallel()
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			s, ch := begin(t)
			run(s, ch, table{"x-queue-type": kind})
		})
	}
}

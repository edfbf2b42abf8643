package protocol

import (
	"slices"

	"github.com/mq/mq/amqptest/internal/broker"
	"github.com/mq/mq/amqptest/internal/wire"
)

func (ch *channel) qos(m wire.BasicQos) error {
	if m.PrefetchSize != 0 {
		return wire.NotImplemented.Errorf("prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	if m.Global && ch.broker.Release < broker.V43 { // 4.3 takes any limit to be for each consumer
		ch.globalPrefetch = int(m.PrefetchCount)
	} else {
		ch.prefetch, ch.globalPrefetch = int(m.PrefetchCount), 0
	}
	ch.resumeConsumers()
	return ch.reply(wire.BasicQosOk{})
}

func (ch *channel) consume(m wire.BasicConsume) error {
	spec := broker.ConsumerSpec{
		Tag: m.ConsumerTag, NoAck: m.NoAck, Exclusive: m.Exclusive, Prefetch: ch.prefetch, Arguments: m.Arguments, Sink: ch,
	}
	if spec.Tag == "" {
		spec.Tag = broker.UniqueName("amq.ctag-")
	} else if ch.consumer(spec.Tag) != nil {
		return wire.NotAllowed.Errorf("attempt to reuse consumer tag '%s'", spec.Tag)
	}
	c, err := ch.subscribe(m.Queue, spec)
	if err != nil {
		return err
	}
	ch.consumers = append(ch.consumers, c)
	return ch.finish(nil, m.NoWait, wire.BasicConsumeOk{ConsumerTag: c.Tag})
}

func (ch *channel) subscribe(queue string, spec broker.ConsumerSpec) (*broker.Consumer, error) {
	if queue == broker.ReplyTo {
		return ch.subscribeToReplies(spec)
	}
	q, err := ch.queue(queue)
	if err == nil && ch.globalPrefetch > 0 {
		err = q.CheckGlobalPrefetch()
	}
	if err != nil {
		return nil, err
	}
	return q.Consume(spec)
}

func (ch *channel) subscribeToReplies(spec broker.ConsumerSpec) (c *broker.Consumer, err error) {
	if ch.replies != nil && spec.NoAck {
		return nil, wire.PreconditionFailed.Errorf("reply consumer already set")
	}
	ch.replies, ch.replyAddress, err = ch.broker.ConsumeReplies(spec)
	return ch.replies, err
}

func (ch *channel) cancel(m wire.BasicCancel) error {
	if c := ch.consumer(m.ConsumerTag); c != nil {
		ch.forget(c)
		c.Cancel()
	}
	return ch.finish(nil, m.NoWait, wire.BasicCancelOk{ConsumerTag: m.ConsumerTag})
}

func (ch *channel) get(m wire.BasicGet) error {
	q, err := ch.queue(m.Queue)
	if err != nil {
		return err
	}
	d, err := q.Get(m.NoAck)
	if d == nil {
		return ch.finish(err, false, wire.BasicGetEmpty{})
	}
	message := d.Message()
	ch.sendMessage(wire.BasicGetOk{Envelope: ch.envelope(d, message, m.NoAck), Messages: uint32(q.Len())}, message)
	return nil
}

// Ready implements [broker.Sink].
func (ch *channel) Ready(c *broker.Consumer) bool {
	return !ch.conn.outbox.congested() && (c.NoAck || ch.globalPrefetch == 0 || ch.pushed < ch.globalPrefetch)
}

// Deliver implements [broker.Sink].
func (ch *channel) Deliver(c *broker.Consumer, d *broker.Delivery) {
	message := d.Message()
	ch.sendMessage(wire.BasicDeliver{ConsumerTag: c.Tag, Envelope: ch.envelope(d, message, c.NoAck)}, message)
	if !c.NoAck {
		ch.pushed++
	}
}

// Cancelled implements [broker.Sink].
func (ch *channel) Cancelled(c *broker.Consumer) {
	ch.forget(c)
	if ch.conn.clientSupports("consumer_cancel_notify") {
		ch.send(wire.BasicCancel{ConsumerTag: c.Tag, NoWait: true})
	}
}

// envelope gives a delivery its tag.
func (ch *channel) envelope(d *broker.Delivery, m *broker.Message, noAck bool) wire.Envelope {
	d.Tag = ch.unacked.nextTag()
	if !noAck {
		ch.await(d)
	}
	return wire.Envelope{DeliveryTag: d.Tag, Redelivered: d.Redelivered(), Exchange: m.Exchange, RoutingKey: m.RoutingKey()}
}

func (ch *channel) consumer(tag string) *broker.Consumer {
	if i := slices.IndexFunc(ch.consumers, func(c *broker.Consumer) bool { return c.Tag == tag }); i >= 0 {
		return ch.consumers[i]
	}
	return nil
}

func (ch *channel) forget(c *broker.Consumer) {
	ch.consumers = slices.DeleteFunc(ch.consumers, func(other *broker.Consumer) bool { return other == c })
	if c == ch.replies {
		ch.replies = nil
	}
}

func (ch *channel) resumeConsumers() {
	for _, c := range ch.consumers {
		c.Resume()
	}
}

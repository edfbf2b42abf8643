package protocol

import (
	"cmp"

	"github.com/mq/mq/amqptest/internal/broker"
	"github.com/mq/mq/amqptest/internal/wire"
)

func (ch *channel) declareQueue(m wire.QueueDeclare) error {
	if broker.IsReplyAddress(m.Queue) {
		return ch.finish(ch.broker.CheckReplyAddress(m.Queue), m.NoWait, wire.QueueDeclareOk{Queue: m.Queue, Consumers: 1})
	}
	q, err := ch.findOrCreateQueue(m)
	if err != nil {
		return err
	}
	q.Touch()
	ch.lastQueue = q.Name
	return ch.finish(nil, m.NoWait, wire.QueueDeclareOk{
		Queue: q.Name, Messages: uint32(q.Len()), Consumers: uint32(q.ReportedConsumers()),
	})
}

func (ch *channel) findOrCreateQueue(m wire.QueueDeclare) (*broker.Queue, error) {
	spec := broker.QueueSpec{
		Name: broker.CleanName(m.Queue), Durable: m.Durable, AutoDelete: m.AutoDelete, Arguments: m.Arguments,
	}
	if m.Passive {
		return ch.broker.Queue(spec.Name, &ch.conn.owner)
	}
	if m.Exclusive {
		spec.Owner = &ch.conn.owner
	}
	return ch.broker.DeclareQueue(spec)
}

func (ch *channel) bindQueue(m wire.QueueBind) error {
	spec, err := ch.queueBinding(m.Binding)
	if err != nil {
		return err
	}
	return ch.finish(ch.broker.Bind(spec, &ch.conn.owner), m.NoWait, wire.QueueBindOk{})
}

func (ch *channel) unbindQueue(m wire.QueueUnbind) error {
	spec, err := ch.queueBinding(wire.Binding{
		Destination: m.Queue, Source: m.Exchange, RoutingKey: m.RoutingKey, Arguments: m.Arguments,
	})
	if err != nil {
		return err
	}
	return ch.finish(ch.broker.Unbind(spec, &ch.conn.owner), false, wire.QueueUnbindOk{})
}

// queueBinding fills in an empty queue name, and then an empty key too.
func (ch *channel) queueBinding(b wire.Binding) (spec broker.BindingSpec, err error) {
	if b.Destination == "" {
		b.Destination, err = ch.queueName("")
		b.RoutingKey = cmp.Or(b.RoutingKey, b.Destination)
	}
	return bindingSpec(b, false), err
}

func (ch *channel) purgeQueue(m wire.QueuePurge) error {
	q, err := ch.queue(m.Queue)
	if err != nil {
		return err
	}
	return ch.finish(nil, m.NoWait, wire.QueuePurgeOk{Messages: uint32(q.Purge())})
}

func (ch *channel) deleteQueue(m wire.QueueDelete) error {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	messages, err := ch.broker.DeleteQueue(broker.CleanName(name), &ch.conn.owner, m.IfUnused, m.IfEmpty)
	return ch.finish(err, m.NoWait, wire.QueueDeleteOk{Messages: uint32(messages)})
}

func (ch *channel) queue(name string) (*broker.Queue, error) {
	name, err := ch.queueName(name)
	if err != nil {
		return nil, err
	}
	return ch.broker.Queue(name, &ch.conn.owner)
}

func (ch *channel) queueName(name string) (string, error) {
	if name = cmp.Or(name, ch.lastQueue); name == "" {
		return "", wire.NotFound.Errorf("no previously declared queue")
	}
	return name, nil
}

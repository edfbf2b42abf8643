package protocol

import (
	"cmp"

	"github.com/mq/mq/amqptest/internal/broker"
	"github.com/mq/mq/amqptest/internal/wire"
)

func (ch *channel) declareExchange(m wire.ExchangeDeclare) error {
	name := broker.CleanName(m.Exchange)
	if m.Passive {
		_, err := ch.broker.Exchange(name)
		return ch.finish(cmp.Or(broker.CheckNotDefault(name), err), m.NoWait, wire.ExchangeDeclareOk{})
	}
	err := ch.broker.DeclareExchange(broker.ExchangeSpec{
		Name: name, Type: m.Type, Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal, Arguments: m.Arguments,
	})
	return ch.finish(err, m.NoWait, wire.ExchangeDeclareOk{})
}

func (ch *channel) deleteExchange(m wire.ExchangeDelete) error {
	err := ch.broker.DeleteExchange(broker.CleanName(m.Exchange), m.IfUnused)
	return ch.finish(err, m.NoWait, wire.ExchangeDeleteOk{})
}

func (ch *channel) bindExchange(m wire.ExchangeBind) error {
	err := ch.broker.Bind(bindingSpec(m.Binding, true), &ch.conn.owner)
	return ch.finish(err, m.NoWait, wire.ExchangeBindOk{})
}

func (ch *channel) unbindExchange(m wire.ExchangeUnbind) error {
	err := ch.broker.Unbind(bindingSpec(m.Binding, true), &ch.conn.owner)
	return ch.finish(err, m.NoWait, wire.ExchangeUnbindOk{})
}

func bindingSpec(b wire.Binding, toExchange bool) broker.BindingSpec {
	return broker.BindingSpec{
		Source:      broker.CleanName(b.Source),
		Destination: broker.CleanName(b.Destination),
		ToExchange:  toExchange,
		Key:         b.RoutingKey,
		Arguments:   b.Arguments,
	}
}

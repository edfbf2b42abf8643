package protocol

import "github.com/mq/mq/amqptest/internal/wire"

func (ch *channel) selectConfirms(m wire.ConfirmSelect) error {
	if ch.tx != nil {
		return wire.PreconditionFailed.Errorf("cannot switch from tx to confirm mode")
	}
	ch.confirming = true
	return ch.finish(nil, m.NoWait, wire.ConfirmSelectOk{})
}

func (ch *channel) enqueueAndConfirm(p routed) {
	ch.confirmed++
	if ch.conn.nacksDue > 0 {
		ch.conn.nacksDue--
	} else if ch.enqueue(p) {
		ch.send(wire.BasicAck{DeliveryTag: ch.confirmed})
		return
	}
	ch.send(wire.BasicNack{DeliveryTag: ch.confirmed})
}

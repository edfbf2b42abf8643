package protocol

import (
	"github.com/mq/mq/amqptest/internal/broker"
	"github.com/mq/mq/amqptest/internal/wire"
)

// A channel has a client's consumers, unsettled deliveries and unfinished publish, under the broker's lock.
type channel struct {
	conn    *connection
	broker  *broker.Broker
	id      uint16
	closing bool // it holds nothing in the broker any more

	lastQueue string // the latest declared, which an empty queue name stands for

	incoming   *incoming // the publish whose content is arriving
	confirming bool
	confirmed  uint64       // how many publishes were acked or nacked
	tx         *transaction // nil unless it is transactional

	consumers      []*broker.Consumer // oldest first
	replies        *broker.Consumer   // the one of them that uses direct reply-to
	replyAddress   string
	prefetch       int // for each new consumer
	globalPrefetch int // for all its consumers together
	pushed         int // unsettled deliveries to consumers
	unacked        unacked
	ackTimeout     *broker.Alarm
}

// openChannel handles the first method on a channel.
func (c *connection) openChannel(id uint16, method wire.Method) error {
	_, isOpen := method.(wire.ChannelOpen)
	switch {
	case c.phase != running:
		return wire.UnexpectedFrame.Errorf("a frame on channel %d before the connection is open", id)
	case len(c.channels) >= int(c.limits.ChannelMax):
		c.fail(wire.NotAllowed.Errorf("number of channels opened (%d) has reached the negotiated channel_max (%[1]d)",
			len(c.channels)), nil) // RabbitMQ blames no method for it
		return nil
	case !isOpen:
		return wire.ChannelError.Errorf("expected 'channel.open'")
	}
	ch := &channel{conn: c, broker: c.broker, id: id, unacked: unacked{byTag: map[uint64]*broker.Delivery{}}}
	ch.ackTimeout = c.broker.NewAlarm(ch.checkAckTimeout)
	c.channels[id] = ch
	return ch.reply(wire.ChannelOpenOk{})
}

// handleFrame handles a content frame, or a method frame along with its decoded method.
func (ch *channel) handleFrame(frame wire.Frame, method wire.Method) {
	var err error
	switch {
	case ch.closing:
		ch.handleWhileClosing(method)
	case ch.incoming != nil:
		method = ch.incoming.method
		err = ch.receiveContent(frame)
	case method == nil:
		err = wire.UnexpectedFrame.Errorf("expected method frame, got non method frame instead")
	default:
		err = ch.handle(method)
	}
	if err != nil {
		ch.fail(err, method)
	}
}

func (ch *channel) handle(method wire.Method) error {
	if err := ch.authorize(method); err != nil {
		return err
	}
	switch m := method.(type) {
	case wire.ChannelOpen:
		return wire.ChannelError.Errorf("second 'channel.open' seen")
	case wire.ChannelFlow:
		if !m.Active {
			return wire.NotImplemented.Errorf("active=false")
		}
		return ch.reply(wire.ChannelFlowOk(m))
	case wire.ChannelClose:
		ch.release()
		delete(ch.conn.channels, ch.id)
		return ch.reply(wire.ChannelCloseOk{})

	case wire.ExchangeDeclare:
		return ch.declareExchange(m)
	case wire.ExchangeDelete:
		return ch.deleteExchange(m)
	case wire.ExchangeBind:
		return ch.bindExchange(m)
	case wire.ExchangeUnbind:
		return ch.unbindExchange(m)

	case wire.QueueDeclare:
		return ch.declareQueue(m)
	case wire.QueueBind:
		return ch.bindQueue(m)
	case wire.QueueUnbind:
		return ch.unbindQueue(m)
	case wire.QueuePurge:
		return ch.purgeQueue(m)
	case wire.QueueDelete:
		return ch.deleteQueue(m)

	case wire.BasicPublish:
		ch.incoming = &incoming{method: m}
		return nil
	case wire.BasicQos:
		return ch.qos(m)
	case wire.BasicConsume:
		return ch.consume(m)
	case wire.BasicCancel:
		return ch.cancel(m)
	case wire.BasicGet:
		return ch.get(m)
	case wire.BasicAck:
		return ch.settle(m.DeliveryTag, m.Multiple, broker.Ack)
	case wire.BasicNack:
		return ch.settle(m.DeliveryTag, m.Multiple, refusal(m.Requeue))
	case wire.BasicReject:
		return ch.reject(m)
	case wire.BasicRecover:
		return ch.recover(m.Requeue, false)
	case wire.BasicRecoverAsync:
		return ch.recover(m.Requeue, true)

	case wire.ConfirmSelect:
		return ch.selectConfirms(m)
	case wire.TxSelect:
		return ch.selectTx()
	case wire.TxCommit:
		return ch.commit()
	case wire.TxRollback:
		return ch.rollback()
	}
	return wire.CommandInvalid.Errorf("unimplemented method")
}

func (ch *channel) handleWhileClosing(method wire.Method) {
	switch method.(type) {
	case wire.ChannelClose:
		ch.send(wire.ChannelCloseOk{})
	case wire.ChannelCloseOk:
		delete(ch.conn.channels, ch.id)
	}
}

// fail closes the channel, or the connection if the error calls for that.
func (ch *channel) fail(err error, cause wire.Method) {
	why := reason(err, cause)
	if !why.Code.ChannelOnly() {
		ch.conn.fail(err, cause)
		return
	}
	ch.release()
	ch.send(wire.ChannelClose{Reason: why})
}

// release cancels the channel's consumers, and requeues what it has not settled.
func (ch *channel) release() {
	ch.closing, ch.incoming = true, nil
	for _, c := range ch.consumers {
		c.Cancel()
	}
	ch.consumers = nil
	ch.abandonTx()
	ch.settleAll(broker.Abandon)
	ch.ackTimeout.Stop()
}

func (ch *channel) send(m wire.Method) { ch.conn.outbox.method(ch.id, m) }

func (ch *channel) sendMessage(m wire.Method, message *broker.Message) {
	ch.conn.outbox.message(ch.id, m, &message.Content, ch.conn.limits.FrameMax)
}

// reply ends a handler that has succeeded.
func (ch *channel) reply(m wire.Method) error { return ch.finish(nil, false, m) }

// finish ends a handler: it passes on err, or else sends ok unless the client does not wait for it.
func (ch *channel) finish(err error, noWait bool, ok wire.Method) error {
	if err == nil && !noWait {
		ch.send(ok)
	}
	return err
}

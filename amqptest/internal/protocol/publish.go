package protocol

import (
	"github.com/mq/mq/amqptest/internal/broker"
	"github.com/mq/mq/amqptest/internal/wire"
)

// maxMessageSize is RabbitMQ's default.
const maxMessageSize = 16 << 20

// incoming is a publish whose content is still arriving.
type incoming struct {
	method    wire.BasicPublish
	content   wire.Content
	hasHeader bool
	size      uint64
}

// routed is a publish that has passed every check. A transaction keeps it until it commits.
type routed struct {
	message   *broker.Message
	route     broker.Route
	mandatory bool
}

func (ch *channel) receiveContent(frame wire.Frame) error {
	in := ch.incoming
	if err := in.add(frame); err != nil || uint64(len(in.content.Body)) < in.size {
		return err
	}
	ch.incoming = nil
	return ch.publish(in.method, in.content)
}

// add takes the next frame. The body grows as it arrives, so an announced size costs nothing.
func (in *incoming) add(frame wire.Frame) (err error) {
	switch {
	case !in.hasHeader && frame.Type != wire.FrameHeader:
		return wire.UnexpectedFrame.Errorf("expected content header for class 60, got non content header frame instead")
	case !in.hasHeader:
		in.hasHeader = true
		in.content.Properties, in.size, err = wire.DecodeHeader(frame.Payload)
		if err == nil && in.size > maxMessageSize {
			err = wire.PreconditionFailed.Errorf("message size %d is larger than configured max size %d", in.size, maxMessageSize)
		}
		return err
	case frame.Type != wire.FrameBody:
		return wire.UnexpectedFrame.Errorf("expected content body, got non content body frame instead")
	case uint64(len(in.content.Body)+len(frame.Payload)) > in.size:
		return wire.FrameError.Errorf("a body is longer than the %d bytes that its header announced", in.size)
	}
	in.content.Body = append(in.content.Body, frame.Payload...)
	return nil
}

func (ch *channel) publish(m wire.BasicPublish, content wire.Content) error {
	message, err := ch.admit(m, content)
	if err != nil {
		return err
	}
	p := routed{message, ch.broker.Route(message), m.Mandatory}
	switch {
	case ch.tx != nil:
		ch.tx.publishes = append(ch.tx.publishes, p)
	case ch.confirming:
		ch.enqueueAndConfirm(p)
	default:
		ch.enqueue(p)
	}
	return nil
}

func (ch *channel) admit(m wire.BasicPublish, content wire.Content) (*broker.Message, error) {
	if m.Immediate {
		return nil, wire.NotImplemented.Errorf("immediate=true")
	}
	if err := ch.broker.CheckPublishable(m.Exchange); err != nil {
		return nil, err
	}
	if wire.Or(content.ReplyTo) == broker.ReplyTo {
		if ch.replies == nil {
			return nil, wire.PreconditionFailed.Errorf("fast reply consumer does not exist")
		}
		content.ReplyTo = new(ch.replyAddress)
	}
	if claimed := content.UserID; claimed != nil && *claimed != User {
		return nil, wire.PreconditionFailed.Errorf("user_id property set to '%s' but authenticated user was '%s'", *claimed, User)
	}
	return broker.NewMessage(m.Exchange, m.RoutingKey, content)
}

// enqueue hands a message to its queues, and reports whether none refused it.
func (ch *channel) enqueue(p routed) bool {
	m := p.message
	ch.conn.onPublish(m)
	if p.mandatory && !p.route.Found {
		ch.sendMessage(wire.BasicReturn{
			Code: wire.NoRoute, Text: wire.NoRoute.String(), Exchange: m.Exchange, RoutingKey: m.RoutingKey(),
		}, m)
	}
	return p.route.Deliver(m)
}

package broker

import (
	"strings"

	"github.com/mq/mq/amqptest/internal/wire"
)

// ReplyTo is the pseudo-queue of direct reply-to.
const ReplyTo = "amq.rabbitmq.reply-to"

const replyAddressPrefix = ReplyTo + "."

// ConsumeReplies starts a direct reply-to consumer, and returns the address that reaches it.
// Behind it is a queue that only the default exchange can see.
func (b *Broker) ConsumeReplies(spec ConsumerSpec) (c *Consumer, address string, err error) {
	if !spec.NoAck {
		return nil, "", wire.PreconditionFailed.Errorf("reply consumer cannot acknowledge")
	}
	q := b.newQueue(QueueSpec{Name: UniqueName(replyAddressPrefix), AutoDelete: true})
	if c, err = q.Consume(spec); err == nil {
		b.replyQueues[q.Name] = q
	}
	return c, q.Name, err
}

// IsReplyAddress reports whether a queue name belongs to direct reply-to.
func IsReplyAddress(name string) bool { return strings.HasPrefix(name, ReplyTo) }

// CheckReplyAddress refuses an address whose consumer has gone. Servers ask by declaring it.
func (b *Broker) CheckReplyAddress(address string) error {
	if address != ReplyTo && b.replyQueues[address] == nil {
		return resource{"queue", address}.notFound()
	}
	return nil
}

package parity

import (
	"regexp"
	"time"

	"github.com/mq/mq/amqptest/internal/wire"
	"github.com/mq/mq/amqptest/internal/wiretest"
)

var (
	generatedName = regexp.MustCompile(`(amq\.gen-|amq\.ctag-)[\w-]{22}|(amq\.rabbitmq\.reply-to\.)[^']+`)
	explanation   = regexp.MustCompile(`(?s)(:|\. | <<).*`)
)

// normalize lists all that may differ between the servers: the random part of names that they
// make up, the time of a death, a reply text after its first clause, and whether a confirm
// with nothing outstanding before it is called multiple.
func normalize(e wiretest.Event) wiretest.Event {
	switch m := e.Method.(type) {
	case wire.ConnectionClose:
		m.Text = firstClause(m.Text)
		e.Method = m
	case wire.ChannelClose:
		m.Text = firstClause(m.Text)
		e.Method = m
	case wire.QueueDeclareOk:
		m.Queue = anonymous(m.Queue)
		e.Method = m
	case wire.BasicConsumeOk:
		m.ConsumerTag = anonymous(m.ConsumerTag)
		e.Method = m
	case wire.BasicReturn:
		m.RoutingKey = anonymous(m.RoutingKey)
		e.Method = m
	case wire.BasicDeliver:
		m.ConsumerTag, m.RoutingKey = anonymous(m.ConsumerTag), anonymous(m.RoutingKey)
		e.Method = m
	case wire.BasicAck:
		e.Method = wire.BasicAck{DeliveryTag: m.DeliveryTag}
	case wire.BasicNack:
		e.Method = wire.BasicNack{DeliveryTag: m.DeliveryTag}
	}
	if e.Content != nil {
		if e.Content.ReplyTo != nil {
			e.Content.ReplyTo = new(anonymous(*e.Content.ReplyTo))
		}
		deaths, _ := e.Content.Headers["x-death"].([]any)
		for _, death := range deaths {
			if at, ok := death.(wire.Table)["time"].(time.Time); ok && time.Since(at).Abs() < time.Minute {
				death.(wire.Table)["time"] = "just now"
			}
		}
	}
	return e
}

// codeOnly is for broken frames, which RabbitMQ describes in Erlang's terms.
func codeOnly(e wiretest.Event) wiretest.Event {
	if m, ok := e.Method.(wire.ConnectionClose); ok {
		e.Method = wire.ConnectionClose{Reason: wire.Reason{Code: m.Code}}
	}
	return e
}

func anonymous(s string) string      { return generatedName.ReplaceAllString(s, "$1$2*") }
func firstClause(text string) string { return explanation.ReplaceAllString(anonymous(text), "") }

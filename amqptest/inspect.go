package amqptest

import (
	"bytes"
	"time"

	"github.com/mq/mq/amqptest/internal/broker"
	"github.com/mq/mq/amqptest/internal/wire"
)

// Table is an AMQP field table. A value is nil, a bool, int8, uint8, int16, uint16, int32,
// uint32, int64, float32, float64, [Decimal], string, []byte, time.Time, []any or Table.
type Table = map[string]any

// Decimal is an AMQP decimal: its field Value, a uint32, divided by ten to the power of its
// field Scale, a uint8.
type Decimal = wire.Decimal

// Message is a copy of a message. A property that was not set is zero.
type Message struct {
	Exchange    string
	RoutingKey  string
	Body        []byte
	Redelivered bool

	Headers         Table
	ContentType     string
	ContentEncoding string
	DeliveryMode    uint8
	Priority        uint8
	CorrelationID   string
	ReplyTo         string
	Expiration      string
	MessageID       string
	Timestamp       time.Time
	Type            string
	UserID          string
	AppID           string
}

// Queue is a copy of a queue's state.
type Queue struct {
	Name       string
	Type       string // "classic" or "quorum"
	Durable    bool
	AutoDelete bool
	Exclusive  bool
	Arguments  Table
	Bindings   []Binding // without the default exchange's

	Ready     []Message // in the order they would be delivered
	Unacked   int
	Consumers int
}

// Binding leads from an exchange to a queue.
type Binding struct {
	Exchange   string
	RoutingKey string
	Arguments  Table
}

// QueueNames lists the queues, sorted.
func (s *Server) QueueNames() (names []string) {
	s.broker.Do(func() { names = s.broker.QueueNames() })
	return names
}

// Queue returns the named queue as it is now, and whether there is one. Looking changes nothing.
//
// Clients do not wait for the server when they publish or acknowledge. Before looking, wait
// for a confirm, or any other reply on that connection, or call [testing/synctest.Wait].
func (s *Server) Queue(name string) (queue Queue, exists bool) {
	s.broker.Do(func() {
		if q := s.broker.PeekQueue(name); q != nil {
			queue, exists = copyQueue(q), true
		}
	})
	return queue, exists
}

// Published returns the messages that clients have published, oldest first, even those that no
// queue took. It leaves out dead letters, uncommitted messages and those dropped by
// [Server.NackNextPublishes]. A server from [Listen] remembers only the latest 1,000.
func (s *Server) Published() (messages []Message) {
	s.broker.Do(func() {
		for _, m := range s.history.messages {
			messages = append(messages, copyMessage(m, false))
		}
	})
	return messages
}

// history holds the latest publishes.
type history struct {
	messages []*broker.Message
	limit    int
}

func (h *history) add(m *broker.Message) {
	if h.messages = append(h.messages, m); len(h.messages) > h.limit {
		h.messages[0], h.messages = nil, h.messages[1:]
	}
}

func copyQueue(q *broker.Queue) Queue {
	queue := Queue{
		Name:       q.Name,
		Type:       string(q.Type),
		Durable:    q.Durable,
		AutoDelete: q.AutoDelete,
		Exclusive:  q.Owner != nil,
		Arguments:  copyTable(q.Arguments),
		Unacked:    q.Unacked(),
		Consumers:  q.Consumers(),
	}
	for _, b := range q.Bindings() {
		queue.Bindings = append(queue.Bindings, Binding{b.Source, b.Key, copyTable(b.Arguments)})
	}
	for _, d := range q.Browse() {
		queue.Ready = append(queue.Ready, copyMessage(d.Message(), d.Redelivered()))
	}
	return queue
}

func copyMessage(m *broker.Message, redelivered bool) Message {
	message := Message{
		Exchange:        m.Exchange,
		RoutingKey:      m.RoutingKey(),
		Body:            bytes.Clone(m.Body),
		Redelivered:     redelivered,
		Headers:         copyTable(m.Headers),
		ContentType:     wire.Or(m.ContentType),
		ContentEncoding: wire.Or(m.ContentEncoding),
		DeliveryMode:    wire.Or(m.DeliveryMode),
		Priority:        wire.Or(m.Priority),
		CorrelationID:   wire.Or(m.CorrelationID),
		ReplyTo:         wire.Or(m.ReplyTo),
		Expiration:      wire.Or(m.Expiration),
		MessageID:       wire.Or(m.MessageID),
		Type:            wire.Or(m.Type),
		UserID:          wire.Or(m.UserID),
		AppID:           wire.Or(m.AppID),
	}
	if m.Timestamp != nil {
		message.Timestamp = time.Unix(int64(*m.Timestamp), 0)
	}
	return message
}

// copyTable gives nil for an empty table, so that a test's expectation can leave it out.
func copyTable(t wire.Table) Table {
	if len(t) == 0 {
		return nil
	}
	return wire.CloneTable(t)
}

package broker

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/mq/mq/amqptest/internal/wire"
)

const (
	// forever stands for a TTL that is not set.
	forever time.Duration = 1<<63 - 1
	// maxMillis is the longest TTL that RabbitMQ takes: ten years.
	maxMillis = 10 * 365 * 24 * 60 * 60 * 1000

	persistentMode = 2
)

// Message is a published message. Queues share it, so it never changes.
type Message struct {
	Exchange string
	wire.Content

	keys     []string // the routing key, then those of the CC and BCC headers
	hidden   int      // how many of the keys are from BCC
	ttl      time.Duration
	deaths   []death // latest first
	failures int64   // those of its entries in the queues where it died
}

// NewMessage interprets a publish, and takes over its content.
func NewMessage(exchange, key string, content wire.Content) (*Message, error) {
	m := &Message{Exchange: exchange, Content: content, ttl: forever}
	if m.Expiration != nil {
		millis, err := strconv.ParseInt(*m.Expiration, 10, 64)
		if err != nil || millis < 0 || millis > maxMillis {
			return nil, wire.PreconditionFailed.Errorf("invalid expiration '%s': want 0 to %d milliseconds",
				*m.Expiration, int64(maxMillis))
		}
		m.ttl = time.Duration(millis) * time.Millisecond
		m.Expiration = new(strconv.FormatInt(millis, 10))
	}
	cc, err := headerKeys(m.Headers, "CC")
	if err != nil {
		return nil, err
	}
	bcc, err := headerKeys(m.Headers, "BCC")
	if err != nil {
		return nil, err
	}
	delete(m.Headers, "BCC")
	m.keys, m.hidden = slices.Concat([]string{key}, cc, bcc), len(bcc)
	return m, nil
}

// RoutingKey returns the key that consumers see.
func (m *Message) RoutingKey() string { return m.keys[0] }

// withHeaders returns a copy of m that has the given headers too.
func (m *Message) withHeaders(headers wire.Table) *Message {
	clone := *m
	clone.Headers = make(wire.Table, len(m.Headers)+len(headers))
	maps.Copy(clone.Headers, m.Headers)
	maps.Copy(clone.Headers, headers)
	return &clone
}

// headerKeys returns the extra routing keys that a header lists.
func headerKeys(headers wire.Table, name string) ([]string, error) {
	header, present := headers[name]
	list, isArray := header.([]any)
	if present && !isArray {
		return nil, wire.PreconditionFailed.Errorf("invalid message: the %s header must be an array", name)
	}
	var keys []string
	for _, element := range list {
		if key, ok := element.(string); ok {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

package rabbitmq_test

import (
	"encoding/json"
	"maps"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
)

// A layout is all that a broker held after a released version had run on it, in the namespace NS.
// Users' brokers hold the same, so a recorded layout is never edited.
type layout struct {
	Exchanges []struct {
		Name, Type string
		Durable    bool
		Arguments  amqp.Table
	}
	Queues []struct {
		Name      string
		Durable   bool
		Arguments amqp.Table
		Length    int
	}
	Bindings []struct {
		Source, Destination, Key string
		ToExchange               bool
		Arguments                amqp.Table
	}
	Messages []struct {
		Exchange, Key, ID, Type, ContentType string
		DeliveryMode                         uint8
		Headers                              amqp.Table
		Body                                 []byte
	}
}

// withIntegers gives JSON's numbers the types that the client had sent.
func withIntegers(table amqp.Table) amqp.Table {
	for name, value := range table {
		if n, ok := value.(float64); ok && n > math.MaxInt32 {
			table[name] = int64(n)
		} else if ok {
			table[name] = int32(n)
		}
	}
	return table
}

// replay recreates a layout in the sandbox's namespace, with a plain client.
func (s sandbox) replay(file string) {
	recorded, err := os.ReadFile(file)
	require.NoError(s, err)
	decoder := json.NewDecoder(strings.NewReader(strings.ReplaceAll(string(recorded), `"NS:`, `"`+s.name+":")))
	decoder.DisallowUnknownFields()
	var l layout
	require.NoError(s, decoder.Decode(&l))

	ch := s.bareChannel()
	for _, x := range l.Exchanges {
		require.NoError(s, ch.ExchangeDeclare(x.Name, x.Type, x.Durable, false, false, false, x.Arguments))
	}
	for _, q := range l.Queues {
		_, err := ch.QueueDeclare(q.Name, q.Durable, false, false, false, withIntegers(q.Arguments))
		require.NoError(s, err)
	}
	for _, b := range l.Bindings {
		bind := ch.QueueBind
		if b.ToExchange {
			bind = ch.ExchangeBind
		}
		require.NoError(s, bind(b.Destination, b.Key, b.Source, false, b.Arguments))
	}
	for _, m := range l.Messages {
		s.put(ch, m.Exchange, m.Key, amqp.Publishing{
			MessageId: m.ID, Type: m.Type, ContentType: m.ContentType, DeliveryMode: m.DeliveryMode, Headers: m.Headers, Body: m.Body,
		})
	}
	for _, q := range l.Queues {
		require.Eventually(s, func() bool {
			found, err := ch.QueueDeclarePassive(q.Name, false, false, false, false, nil)
			return err == nil && found.Messages == q.Length
		}, time.Minute, time.Millisecond, "%s does not have its %d messages", q.Name, q.Length)
	}
}

// A reading is what a handler or a listing shows of a message.
type reading struct {
	id, topic, key string
	value          any
	headers        map[string]string
}

func read[T any](m mq.Message[T]) reading {
	r := reading{m.ID(), m.Topic, m.Key, m.Value, maps.Collect(m.Headers())}
	if len(r.headers) == 0 {
		r.headers = nil
	}
	return r
}

// collect subscribes, and returns a function that waits for the next n messages.
func collect[T any](s sandbox, m *mq.MQ, pattern string, opts ...mq.SubscribeOption) (take func(n int) []reading) {
	got := make(chan reading, 1000)
	_, err := m.Subscribe(pattern, func(m mq.Message[T]) { got <- read(m) }, opts...)
	require.NoError(s, err)
	return func(n int) (taken []reading) {
		for range n {
			taken = append(taken, next(s, got))
		}
		return taken
	}
}

func TestDataOf34c09ccOpensWhole(t *testing.T) {
	onAllBrokers(t, func(t *testing.T, url string) {
		s := newSandbox(t, url)
		s.replay("testdata/34c09cc.json")
		m := s.bus()

		invoices := collect[invoice](s, m, "invoices.*", mq.WithGroup("ledger"))
		assert.Equal(t, []reading{
			{"redriven", "invoices.sent", "", invoice{1}, nil},
			{"msgpack", "invoices.sent", "acme", invoice{3}, map[string]string{"trace": "t-1", "mq-key": "mine"}},
			{"json", "invoices.sent", "acme", invoice{4}, nil},
			{"wildcard", "invoices.*", "", invoice{5}, nil},
			{strings.Repeat("long", 64), "invoices.sent", "", invoice{6}, nil},
			{"due", "invoices.sent", "", invoice{7}, nil},
		}, invoices(6))

		orders, byKey := collect[string](s, m, "orders.#", mq.WithGroup("größe:eu"), mq.WithPartitions(3)), map[string]string{}
		for _, r := range orders(12) {
			byKey[r.key] += r.value.(string)
		}
		assert.Equal(t, map[string]string{"a": "a0a1", "b": "b0b1", "c": "c0c1", "d": "d0d1", "e": "e0e1", "f": "f0f1"}, byKey)

		images := collect[[]byte](s, m, "#.raw.#.v1.#", mq.WithPatterns("thumbs"), mq.WithGroup("images"), mq.WithUnordered())
		got := images(2)
		assert.Equal(t, reading{"bytes", "raw.v1", "", []byte{0, 255}, nil}, got[0], "the message before it came by a wider binding")
		assert.Equal(t, "empty", got[1].id)
		assert.Empty(t, got[1].value)

		alerts := collect[string](s, m, "alerts", mq.WithPrivateQueue(), mq.WithName("pager"))
		letters, err := m.ListDeadLetters(s.ctx, "", 0)
		require.NoError(t, err)
		var facts [][]any
		for _, l := range letters {
			facts = append(facts, []any{l.ID(), l.Subscription, l.Reason, l.Err.Error(), l.Attempt, l.At.Year()})
		}
		assert.Equal(t, [][]any{
			{"rejected", "ledger", mq.ReasonRejected, "no such account", 1, 2000},
			{"exhausted", "größe:eu", mq.ReasonExhausted, "out of stock", 2, 2000},
			{"private", "pager", mq.ReasonRejected, "nobody is on call", 1, 2000},
		}, facts)
		require.NoError(t, m.Redrive(s.ctx, letters...))
		assert.Equal(t, []reading{{"rejected", "invoices.void", "acme", invoice{2}, map[string]string{"CC": "boss"}}}, invoices(1))
		assert.Equal(t, []reading{{"exhausted", "orders.new", "a", "lamp", nil}}, orders(1))
		assert.Equal(t, []reading{{"private", "alerts", "", "fire", nil}}, alerts(1))
		letters, err = m.ListDeadLetters(s.ctx, "", 0)
		require.NoError(t, err)
		assert.Empty(t, letters)

		require.NoError(t, m.Shutdown(s.ctx))
		d := s.driver()
		c, err := d.Open(s.ctx, driver.Queue{Name: "ledger", Patterns: []string{"invoices.*"}, Partitions: 1, Window: 1, Capacity: 10})
		require.NoError(t, err)
		require.NoError(t, d.Publish(s.ctx, []driver.Message{{ID: "new", Topic: "invoices.sent"}}))
		left := s.receive(c, 2)
		assert.Equal(t, []string{"delayed", "new"}, ids(left))
		assert.Equal(t, time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC), left[0].Due)
	})
}

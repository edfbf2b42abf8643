package rabbitmq_test

import (
	"hash/crc32"
	"maps"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
)

// These tests play a program in another language, and use only what docs/rabbitmq.md says.

type invoice struct{ Cents int }

func (invoice) MessageType() string { return "billing.Invoice" }

func shardOf(key string) string { return strconv.Itoa(int(crc32.ChecksumIEEE([]byte(key)) % 64)) }

func (s sandbox) bus(opts ...mq.Option) *mq.MQ {
	m := mq.NewMQ(append(opts, mq.WithDriver(s.driver()))...)
	s.Cleanup(func() { assert.NoError(s, m.Shutdown(s.ctx)) })
	return m
}

func next[T any](s sandbox, from <-chan T) (v T) {
	select {
	case v = <-from:
	case <-s.ctx.Done():
		s.Fatal("nothing came")
	}
	return v
}

func TestAForeignProgramPublishes(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, url string) {
		s := newSandbox(t, url)
		got := make(chan mq.Message[invoice], 1)
		_, err := s.bus().Subscribe("invoices.*", func(m mq.Message[invoice]) { got <- m }, mq.WithGroup("ledger"), mq.WithPartitions(3))
		require.NoError(t, err)
		ch := s.bareChannel()

		for _, shard := range []any{shardOf("acme"), nil, 5, "junk"} {
			headers := amqp.Table{"mq-key": "acme", "tries": 2, "tags": []any{"a", true}}
			if shard != nil {
				headers["mq-shard"] = shard
			}
			require.NoError(t, ch.Publish(s.name+":topics", "invoices.sent", false, false, amqp.Publishing{
				MessageId: "i-1", Type: "billing.Invoice", ContentType: "application/json", Headers: headers, Body: []byte(`{"Cents":250}`),
			}))
			m := next(s, got)
			assert.Equal(t, []any{"invoices.sent", "i-1", "acme", invoice{250}}, []any{m.Topic, m.ID(), m.Key, m.Value})
			assert.Equal(t, map[string]string{"tries": "2", "tags": `["a",true]`}, maps.Collect(m.Headers()))
		}
	})
}

func TestAForeignProgramConsumes(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, url string) {
		s := newSandbox(t, url)
		m, ch := s.bus(mq.WithCodec(mq.JSON)), s.bareChannel()
		q, err := ch.QueueDeclare("", false, false, true, false, nil)
		require.NoError(t, err)
		require.NoError(t, ch.QueueBind(q.Name, "invoices.#", s.name+":topics", false, nil))
		deliveries, err := ch.Consume(q.Name, "", true, false, false, false, nil)
		require.NoError(t, err)

		require.NoError(t, m.Publish("invoices.sent", invoice{250}, mq.WithID("i-1"), mq.WithKey("acme"),
			mq.WithHeader("x-request-id", "r"), mq.WithHeader("CC", "boss")))
		d := next(s, deliveries)
		assert.Equal(t, []any{"invoices.sent", "i-1", "billing.Invoice", "application/json", amqp.Persistent},
			[]any{d.RoutingKey, d.MessageId, d.Type, d.ContentType, d.DeliveryMode})
		assert.Equal(t, amqp.Table{"mq-key": "acme", "mq-shard": shardOf("acme"), "x-request-id": "r", "mq-headers": []any{"CC", "boss"}}, d.Headers)
		assert.JSONEq(t, `{"Cents":250}`, string(d.Body))
	})
}

func TestAKeyLandsInTheDocumentedQueue(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, url string) {
		s := newSandbox(t, url)
		d, ch := s.driver(), s.bareChannel()
		s.consumer(d, 3, 1)
		for _, key := range []string{"a", "b", "c", "d", "e", "f"} {
			m := driver.Message{Key: key}
			require.NoError(t, d.Publish(s.ctx, []driver.Message{m}))
			deliveries, err := ch.Consume(s.name+":queue:g:"+strconv.Itoa(m.Shard()%3), key, true, false, false, false, nil)
			require.NoError(t, err)
			assert.Equal(t, key, next(s, deliveries).Headers["mq-key"])
			require.NoError(t, ch.Cancel(key, false))
		}
	})
}

func TestOnlyWhatTheDriverAskedForInExcessIsDropped(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, url string) {
		s := newSandbox(t, url)
		m, ch := s.bus(), s.bareChannel()
		take := collect[string](s, m, "jobs.*", mq.WithPatterns("#.a.#.b.#", "what.?"), mq.WithGroup("g"))
		queue, topics := s.name+":queue:g:0", s.name+":topics"
		require.NoError(t, ch.QueueBind(queue, "legacy", topics, false, nil))
		put := func(exchange, key, id string, headers amqp.Table) {
			s.put(ch, exchange, key, amqp.Publishing{MessageId: id, ContentType: "text/plain", Headers: headers})
		}

		require.NoError(t, m.Publish("x.a.x", "the wider binding of three #"))
		require.NoError(t, m.Publish("what.*", "is sent as what.?"))
		put(topics, "x.a.x", "another program's excess", nil)
		put("", queue, "moved", nil)
		put("", queue, "moved with its topic", amqp.Table{"mq-topic": "x.a.x"})
		put(topics, "legacy", "bound by an operator", nil)
		put(topics, "jobs.new", "renamed", amqp.Table{"mq-topic": "other"})
		put(topics, "a.b", "matched", nil)
		var got [][2]string
		for _, r := range take(5) {
			got = append(got, [2]string{r.id, r.topic})
		}
		assert.Equal(t, [][2]string{
			{"moved", queue}, {"moved with its topic", "x.a.x"}, {"bound by an operator", "legacy"}, {"renamed", "other"}, {"matched", "a.b"},
		}, got)
	})
}

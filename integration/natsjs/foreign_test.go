package natsjs_test

import (
	"fmt"
	"hash/crc32"
	"maps"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

// These tests play a program in another language, which knows only the wire format in docs/nats.md.

type placed struct {
	Item string `json:"item"`
}

func (placed) MessageType() string { return "shop.Placed" }

func shardOf(key string) uint32 { return crc32.ChecksumIEEE([]byte(key)) % 64 }

func TestAnotherProgramPublishes(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	m, js := bus(t, b.ClientURL()), b.client(t)
	got := inbox[mq.Message[placed]](t, m, "orders.#", mq.WithGroup("billing"), mq.WithPartitions(4))
	send := func(subject string, header nats.Header, body string) {
		t.Helper()
		_, err := js.PublishMsg(soon(t), &nats.Msg{Subject: subject, Header: header, Data: []byte(body)})
		require.NoError(t, err)
	}

	send(fmt.Sprintf("mq.msg.%d.orders.%%.new%%20york", shardOf("café")), nats.Header{
		"Mq-Id": {"order-1"}, "mq-key": {"caf%C3%A9"}, "Mq-Type": {"shop.Placed"}, "Content-Type": {"application/json"},
		"discount": {"100%"}, "via": {"a", "b"},
	}, `{"item":"tea"}`)
	msg := next(t, got)
	assert.Equal(t, []any{"orders..new york", "order-1", "café", placed{"tea"}}, []any{msg.Topic, msg.ID(), msg.Key, msg.Value})
	assert.Equal(t, map[string]string{"discount": "100%", "via": "a, b"}, maps.Collect(msg.Headers()))

	send("mq.msg.0.orders", nil, "\x81\xa4item\xa3pot")
	msg = next(t, got)
	assert.Equal(t, []any{"mq_messages-2", placed{"pot"}}, []any{msg.ID(), msg.Value}, "no header is needed")

	due := time.Now().Add(300 * time.Millisecond)
	send("mq.to.billing.7.elsewhere", nats.Header{
		"Nats-Msg-Id": {"order-3"}, "Content-Type": {"application/json"}, "Mq-Due": {due.Format(time.RFC3339Nano)},
	}, `{"item":"cup"}`)
	msg = next(t, got)
	assert.Equal(t, []any{"elsewhere", "order-3"}, []any{msg.Topic, msg.ID()})
	assert.False(t, time.Now().Before(due))

	_, err := js.Publish(soon(t), "mq.msg.64.orders", nil, jetstream.WithRetryAttempts(0))
	assert.ErrorIs(t, err, jetstream.ErrNoStreamResponse, "no partition would read that shard")
}

func TestAnotherProgramConsumes(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	m, js := mq.NewMQ(mq.WithDriver(open(t, b.ClientURL())), mq.WithCodec(mq.JSON)), b.client(t)
	defer m.Close()
	reader, err := js.CreateConsumer(soon(t), "mq_messages", jetstream.ConsumerConfig{Durable: "python", FilterSubject: "mq.msg.*.orders.>"})
	require.NoError(t, err)
	_, err = m.Subscribe("orders.#", func(placed) error { return mq.Reject(nil) }, mq.WithGroup("billing"))
	require.NoError(t, err)
	require.NoError(t, m.Publish("orders.a>b", placed{"tea"}, mq.WithID("order-1"), mq.WithKey("café"),
		mq.WithHeader("note", "two\nlines"), mq.WithHeader("Nats-Rollup", "all")))

	msg, err := reader.Next(jetstream.FetchContext(soon(t)))
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("mq.msg.%d.orders.a%%3Eb", shardOf("café")), msg.Subject())
	assert.Equal(t, nats.Header{
		"Mq-Id": {"order-1"}, "Mq-Key": {"caf%C3%A9"}, "Mq-Type": {"shop.Placed"}, "Content-Type": {"application/json"},
		"note": {"two%0Alines"}, "%4Eats-Rollup": {"all"},
	}, msg.Headers())
	assert.JSONEq(t, `{"item":"tea"}`, string(msg.Data()))

	letters, err := js.CreateConsumer(soon(t), "mq_letters", jetstream.ConsumerConfig{FilterSubject: "mq.letter.billing.*.0"})
	require.NoError(t, err)
	letter, err := letters.Next(jetstream.FetchContext(soon(t)))
	require.NoError(t, err)
	assert.Equal(t, msg.Data(), letter.Data())
	for name, want := range map[string]string{
		"Mq-Id": "order-1", "Mq-Topic": "orders.a>b", "Mq-Queue": "billing", "Mq-Subscription": "billing", "Mq-Reason": "rejected", "Mq-Attempts": "1",
	} {
		assert.Equal(t, want, letter.Headers().Get(name), name)
	}
}

func TestAnotherProgramsLargestMessageBecomesALetter(t *testing.T) {
	t.Parallel()
	const limit = 4096
	b := startBroker(t, server.Options{MaxPayload: limit})
	m, js := bus(t, b.ClientURL()), b.client(t)
	inbox[placed](t, m, "orders", mq.WithGroup("billing"))
	body := append([]byte{0xc1}, make([]byte, limit-1)...)
	_, err := js.Publish(soon(t), "mq.msg.0.orders", body)
	require.NoError(t, err)

	var letters []*mq.DeadLetter
	require.Eventually(t, func() bool {
		letters, err = m.ListDeadLetters(soon(t), "", 0)
		return err == nil && len(letters) == 1
	}, patience, poll)
	assert.Equal(t, body, letters[0].Value)
	require.NoError(t, m.Discard(soon(t), letters...))
	stream, err := js.Stream(soon(t), "mq_letters")
	require.NoError(t, err)
	assert.Zero(t, stream.CachedInfo().State.Msgs, "no part is left")
}

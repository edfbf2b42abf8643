package amqptest_test

import (
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/amqptest"
)

func TestQueueShowsItsState(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *amqptest.Server, c client) {
		c.declare("q", amqp.Table{"x-max-priority": int32(9)})
		require.NoError(t, c.QueueBind("q", "b.#", "amq.topic", false, nil))
		require.NoError(t, c.QueueBind("q", "a", "amq.direct", false, amqp.Table{"why": "not"}))
		require.NoError(t, c.Qos(1, 0, false))
		_, err := c.Consume("q", "", false, false, false, false, nil)
		require.NoError(t, err)
		c.send("q", "unacked", "low")
		require.NoError(t, c.Publish("amq.topic", "b", false, false, amqp.Publishing{Body: []byte("high"), Priority: 5}))

		want := amqptest.Queue{
			Name: "q", Type: "classic", Durable: true, Arguments: amqptest.Table{"x-max-priority": int32(9)},
			Bindings: []amqptest.Binding{
				{Exchange: "amq.direct", RoutingKey: "a", Arguments: amqptest.Table{"why": "not"}},
				{Exchange: "amq.topic", RoutingKey: "b.#"},
			},
			Ready: []amqptest.Message{
				{Exchange: "amq.topic", RoutingKey: "b", Body: []byte("high"), Priority: 5},
				{RoutingKey: "q", Body: []byte("low")},
			},
			Unacked: 1, Consumers: 1,
		}
		assert.Equal(t, want, look(t, srv, "q"))
		assert.Equal(t, want, look(t, srv, "q"), "looking changed it")
		_, exists := srv.Queue("other")
		assert.False(t, exists)
	})
}

func TestPublishedGivesCopiesOfAllProperties(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *amqptest.Server, c client) {
		at := time.Unix(1e9, 0)
		require.NoError(t, c.Tx())
		c.send("q", "rolled back")
		require.NoError(t, c.TxRollback())
		require.NoError(t, c.Publish("amq.topic", "unrouted", false, false, amqp.Publishing{
			Body: []byte("body"), Headers: amqp.Table{"list": []any{amqp.Table{"raw": []byte("x")}}},
			ContentType: "a", ContentEncoding: "b", DeliveryMode: 2, Priority: 3, CorrelationId: "c", ReplyTo: "d",
			Expiration: "4", MessageId: "e", Timestamp: at, Type: "f", UserId: "guest", AppId: "g",
		}))
		require.NoError(t, c.TxCommit())

		spoiled := srv.Published()[0]
		clear(spoiled.Body)
		clear(spoiled.Headers["list"].([]any)[0].(amqptest.Table)["raw"].([]byte))
		assert.Equal(t, []amqptest.Message{{
			Exchange: "amq.topic", RoutingKey: "unrouted",
			Body: []byte("body"), Headers: amqptest.Table{"list": []any{amqptest.Table{"raw": []byte("x")}}},
			ContentType: "a", ContentEncoding: "b", DeliveryMode: 2, Priority: 3, CorrelationID: "c", ReplyTo: "d",
			Expiration: "4", MessageID: "e", Timestamp: at, Type: "f", UserID: "guest", AppID: "g",
		}}, srv.Published())
	})
}

func TestOnlyListenForgetsOldPublishes(t *testing.T) {
	longLived, err := amqptest.Listen("127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(longLived.Close)
	var sent []string
	for i := range 1005 {
		sent = append(sent, strconv.Itoa(i))
	}
	for srv, want := range map[*amqptest.Server][]string{longLived: sent[5:], amqptest.NewServer(t): sent} {
		c := dial(t, srv)
		c.send("nowhere", sent...)
		require.NoError(t, c.Close())
		assert.Equal(t, want, bodies(srv.Published()))
	}
}

package amqptest_test

import (
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/amqptest"
)

// The values that these tests expect of 4.3 come from the source of RabbitMQ 4.3.5.

func as43(t *testing.T, test func(t *testing.T, srv *amqptest.Server, c client)) {
	synctest.Test(t, func(t *testing.T) {
		srv := amqptest.NewServer(t, amqptest.AsRabbitMQ43())
		test(t, srv, dial(t, srv))
	})
}

func (c client) consume(queue string, arguments amqp.Table) <-chan amqp.Delivery {
	deliveries, err := c.Consume(queue, "", false, false, false, false, arguments)
	require.NoError(c.t, err)
	return deliveries
}

func TestWhat43RefusesAnd42Takes(t *testing.T) {
	declare := func(durable bool, arguments amqp.Table) func(client) error {
		return func(c client) error {
			_, err := c.QueueDeclare("q", durable, false, false, false, arguments)
			return err
		}
	}
	for _, tc := range []struct {
		code    int
		reason  string
		request func(client) error
	}{
		{406, "invalid arg 'x-consumer-timeout' for queue 'q' in vhost '/' of queue type rabbit_classic_queue", declare(true, amqp.Table{"x-consumer-timeout": 1})},
		{406, "invalid arg 'x-consumer-timeout'", declare(true, amqp.Table{"x-queue-type": "quorum", "x-consumer-timeout": -1})},
		{406, "invalid arg 'x-queue-version'", declare(true, amqp.Table{"x-queue-version": 1})},
		{541, "Feature `transient_nonexcl_queues` is deprecated", declare(false, nil)},
		{541, "Feature `queue_master_locator` is deprecated", declare(true, amqp.Table{"x-queue-master-locator": "random"})},
		{540, "x-delayed-retry-type", declare(true, amqp.Table{"x-queue-type": "quorum", "x-delayed-retry-type": "all"})},
		{406, "inequivalent arg 'x-consumer-timeout'", func(c client) error {
			c.declare("q", amqp.Table{"x-queue-type": "quorum", "x-consumer-timeout": 1})
			return declare(true, amqp.Table{"x-queue-type": "quorum"})(c)
		}},
		{406, "of queue type rabbit_classic_queue", func(c client) error {
			c.declare("q", nil)
			_, err := c.Consume("q", "", false, false, false, false, amqp.Table{"x-consumer-timeout": 1})
			return err
		}},
		{406, "uses 3 '#' wildcards", func(c client) error {
			c.declare("q", nil)
			require.NoError(c.t, c.QueueBind("q", "#.a#.#", "amq.topic", false, nil))
			return c.QueueBind("q", "#.a.#.b.#", "amq.topic", false, nil)
		}},
	} {
		inBubble(t, func(t *testing.T, _ *amqptest.Server, c client) { assert.NoError(t, tc.request(c), tc.reason) })
		as43(t, func(t *testing.T, _ *amqptest.Server, c client) {
			var refusal *amqp.Error
			require.ErrorAs(t, tc.request(c), &refusal, tc.reason)
			assert.Equal(t, tc.code, refusal.Code, tc.reason)
			assert.Contains(t, refusal.Reason, tc.reason)
		})
	}
}

func TestIn43OnlyQuorumQueuesTimeConsumersOut(t *testing.T) {
	as43(t, func(t *testing.T, srv *amqptest.Server, c client) {
		assert.Equal(t, "4.3.5", c.conn.Properties["version"])
		c.declare("classic", nil)
		c.declare("quorum", amqp.Table{"x-queue-type": "quorum"})
		c.send("classic", "kept")
		c.send("quorum", "a", "b")
		<-c.consume("classic", nil)
		start := time.Now()
		var last amqp.Delivery
		for last = range c.consume("quorum", amqp.Table{"x-consumer-timeout": 5000}) { //nolint:revive // until it is cancelled
		}
		assert.Equal(t, 5*time.Second, time.Since(start))
		require.NoError(t, last.Ack(false))
		assert.Equal(t, []string{"a", "b"}, bodies(look(t, srv, "quorum").Ready), "a late acknowledgement does nothing")

		time.Sleep(time.Hour)
		assert.Equal(t, 1, look(t, srv, "classic").Unacked)

		closed := c.NotifyClose(make(chan *amqp.Error, 1))
		c.get("quorum")
		assert.Contains(t, (<-closed).Reason, "timed out", "there is no consumer to cancel")
	})
}

func TestIn43ANackIsNoFailedDelivery(t *testing.T) {
	as43(t, func(t *testing.T, srv *amqptest.Server, c client) {
		c.declare("q", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1})
		c.send("q", "m")
		for range 3 {
			require.NoError(t, c.get("q").Nack(false, true))
		}
		d := c.get("q")
		assert.Equal(t, amqp.Table{"x-acquired-count": int64(3)}, d.Headers)
		require.NoError(t, d.Reject(true))
		d = c.get("q")
		assert.Equal(t, amqp.Table{"x-acquired-count": int64(4), "x-delivery-count": int64(1)}, d.Headers)
		require.NoError(t, d.Reject(true))
		assert.Empty(t, look(t, srv, "q").Ready)
	})
}

func TestIn43QuorumPrioritiesAreStrict(t *testing.T) {
	as43(t, func(t *testing.T, srv *amqptest.Server, c client) {
		c.declare("q", amqp.Table{"x-queue-type": "quorum"})
		c.send("q", "returned")
		returned := c.get("q")
		for _, m := range []amqp.Publishing{
			{Body: []byte("1"), Priority: 1}, {Body: []byte("none")}, {Body: []byte("5"), Priority: 5},
			{Body: []byte("31"), Priority: 31}, {Body: []byte("200"), Priority: 200},
		} {
			require.NoError(t, c.Publish("", "q", false, false, m))
		}
		require.NoError(t, returned.Nack(false, true))
		assert.Equal(t, []string{"returned", "31", "200", "5", "none", "1"}, bodies(look(t, srv, "q").Ready))
	})
}

func TestIn43AGlobalPrefetchIsForEachConsumer(t *testing.T) {
	as43(t, func(t *testing.T, srv *amqptest.Server, c client) {
		c.declare("q", amqp.Table{"x-queue-type": "quorum"})
		c.send("q", "a", "b", "c")
		require.NoError(t, c.Qos(1, 0, true))
		c.consume("q", nil)
		c.consume("q", nil)
		assert.Equal(t, 2, look(t, srv, "q").Unacked)
	})
}

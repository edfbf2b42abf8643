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

func TestDropConnections(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *amqptest.Server, c client) {
		closed := c.conn.NotifyClose(make(chan *amqp.Error, 1))
		_, err := c.QueueDeclare("exclusive", false, false, true, false, nil)
		require.NoError(t, err)
		c.declare("q", nil)
		c.send("q", "m")
		c.get("q")

		srv.DropConnections()
		assert.False(t, (<-closed).Server, "the server said goodbye")
		assert.Equal(t, []string{"q"}, srv.QueueNames())
		assert.True(t, dial(t, srv).get("q").Redelivered)
	})
}

func TestRestartKeepsOnlyWhatIsDurable(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *amqptest.Server, c client) {
		closed := c.conn.NotifyClose(make(chan *amqp.Error, 1))
		c.declare("classic", nil)
		c.declare("quorum", amqp.Table{"x-queue-type": "quorum"})
		_, err := c.QueueDeclare("transient", false, false, false, false, nil)
		require.NoError(t, err)
		for exchange, durable := range map[string]bool{"kept": true, "lost": false} {
			require.NoError(t, c.ExchangeDeclare(exchange, "fanout", durable, false, false, false, nil))
			for _, queue := range srv.QueueNames() {
				require.NoError(t, c.QueueBind(queue, "", exchange, false, nil))
			}
		}
		for _, m := range []amqp.Publishing{
			{Body: []byte("unacked"), DeliveryMode: amqp.Persistent},
			{Body: []byte("transient")},
			{Body: []byte("persistent"), DeliveryMode: amqp.Persistent},
		} {
			require.NoError(t, c.Publish("kept", "", false, false, m))
		}
		c.get("classic")

		srv.Restart()
		assert.Equal(t, amqp.ConnectionForced, (<-closed).Code)
		assert.Equal(t, []string{"classic", "quorum"}, srv.QueueNames())
		classic := look(t, srv, "classic")
		assert.Equal(t, []string{"unacked", "persistent"}, bodies(classic.Ready))
		assert.Equal(t, []amqptest.Binding{{Exchange: "kept"}}, classic.Bindings)
		assert.Len(t, look(t, srv, "quorum").Ready, 3)

		c = dial(t, srv)
		assert.True(t, c.get("classic").Redelivered)
		assert.ErrorContains(t, c.ExchangeDeclarePassive("lost", "", false, false, false, false, nil), "NOT_FOUND")
	})
}

func TestNackNextPublishes(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *amqptest.Server, c client) {
		c.declare("q", nil)
		srv.NackNextPublishes(2)
		c.send("q", "unconfirmed")
		require.NoError(t, c.Confirm(false))
		confirms := c.NotifyPublish(make(chan amqp.Confirmation, 3))
		c.send("q", "1", "2", "3")

		assert.Equal(t, []bool{false, false, true}, []bool{(<-confirms).Ack, (<-confirms).Ack, (<-confirms).Ack})
		assert.Equal(t, []string{"unconfirmed", "3"}, bodies(look(t, srv, "q").Ready))
		assert.Equal(t, []string{"unconfirmed", "3"}, bodies(srv.Published()))
	})
}

func TestBlockPublishers(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *amqptest.Server, publisher client) {
		notices := publisher.conn.NotifyBlocked(make(chan amqp.Blocking, 2))
		publisher.declare("q", nil)
		publisher.send("q", "before")
		synctest.Wait()

		unblockFirst, unblockSecond := srv.BlockPublishers(), srv.BlockPublishers()
		publisher.send("q", "1", "2")
		assert.True(t, (<-notices).Active)
		require.NoError(t, dial(t, srv).get("q").Ack(false), "others carry on")
		unblockFirst()
		unblockFirst()
		time.Sleep(time.Hour)
		assert.Empty(t, look(t, srv, "q").Ready)

		unblockSecond()
		assert.False(t, (<-notices).Active)
		assert.Equal(t, []string{"1", "2"}, bodies(look(t, srv, "q").Ready))
	})
}

func TestABlockedPublisherCanBeDropped(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *amqptest.Server, c client) {
		unblock := srv.BlockPublishers()
		c.send("q", "never read", "nor this")
		synctest.Wait()
		srv.DropConnections()
		unblock()
		synctest.Wait()
		assert.True(t, c.conn.IsClosed())
		assert.Empty(t, srv.Published())
	})
}

func TestSetPermissions(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *amqptest.Server, c client) {
		c.declare("open", nil)
		c.declare("shut", nil)
		srv.SetPermissions("^open$", "^open$", "^(open|amq.topic)$")
		for want, request := range map[string]func(client) error{
			"configure access to queue 'shut'": func(c client) error { _, err := c.QueueDelete("shut", false, false, false); return err },
			"configure access to exchange 'x'": func(c client) error { return c.ExchangeDeclare("x", "topic", true, false, false, false, nil) },
			"write access to queue 'shut'":     func(c client) error { return c.QueueBind("shut", "", "amq.topic", false, nil) },
			"read access to exchange 'amq.direct'": func(c client) error {
				require.NoError(t, c.QueueBind("open", "", "amq.topic", false, nil))
				return c.QueueBind("open", "", "amq.direct", false, nil)
			},
			"read access to queue 'shut'": func(c client) error {
				_, err := c.QueueDeclarePassive("shut", true, false, false, false, nil)
				require.NoError(t, err)
				_, _, err = c.Get("shut", true)
				return err
			},
			"write access to exchange 'amq.default'": func(c client) error {
				closed := c.NotifyClose(make(chan *amqp.Error, 1))
				c.send("open", "m")
				return <-closed
			},
		} {
			assert.ErrorContains(t, request(open(t, c.conn)), "ACCESS_REFUSED - "+want+" in vhost '/' refused for user 'guest'")
		}
		assert.Empty(t, look(t, srv, "open").Ready)
	})
}

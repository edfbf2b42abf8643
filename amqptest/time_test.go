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

func TestAnHoursTTLPassesAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *amqptest.Server, c client) {
		c.declare("due", nil)
		c.declare("wait", amqp.Table{
			"x-message-ttl": time.Hour.Milliseconds(), "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "due",
		})
		due, err := c.Consume("due", "", true, false, false, false, nil)
		require.NoError(t, err)

		start := time.Now()
		c.send("wait", "reminder")
		d := <-due
		assert.Equal(t, time.Hour, time.Since(start))
		assert.Equal(t, "expired", d.Headers["x-first-death-reason"])
	})
}

func TestRequeueingDoesNotRestartTheTTL(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *amqptest.Server, c client) {
		c.declare("q", amqp.Table{"x-message-ttl": 10_000})
		c.send("q", "m")
		d := c.get("q")
		time.Sleep(9 * time.Second)
		require.NoError(t, d.Reject(true))
		assert.Len(t, look(t, srv, "q").Ready, 1)
		time.Sleep(time.Second)
		assert.Empty(t, look(t, srv, "q").Ready)
	})
}

func TestUseRestartsAQueuesExpiry(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *amqptest.Server, c client) {
		c.declare("q", amqp.Table{"x-expires": 10_000})
		time.Sleep(9 * time.Second)
		_, _, err := c.Get("q", true)
		require.NoError(t, err)
		time.Sleep(9 * time.Second)
		c.send("q", "publishing is no use")
		look(t, srv, "q")
		time.Sleep(time.Second)
		synctest.Wait()
		assert.Empty(t, srv.QueueNames())
	})
}

func TestAnOverdueAckClosesTheChannel(t *testing.T) {
	for after, arguments := range map[time.Duration]amqp.Table{
		31 * time.Minute: nil,
		2 * time.Minute:  {"x-consumer-timeout": 90_000},
	} {
		inBubble(t, func(t *testing.T, srv *amqptest.Server, c client) {
			closed := c.NotifyClose(make(chan *amqp.Error, 1))
			c.declare("q", arguments)
			c.send("q", "m")
			start := time.Now()
			c.get("q")
			assert.Equal(t, amqp.PreconditionFailed, (<-closed).Code)
			assert.Equal(t, after, time.Since(start))
			assert.Len(t, look(t, srv, "q").Ready, 1)
		})
	}
}

func TestAtLeastOnceWaitsForItsTargets(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *amqptest.Server, c client) {
		c.declare("q", amqp.Table{
			"x-queue-type": "quorum", "x-dead-letter-exchange": "amq.fanout",
			"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish",
		})
		c.send("q", "precious")
		require.NoError(t, c.get("q").Reject(false))

		c.declare("roomy", nil)
		c.declare("full", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
		c.send("full", "in the way")
		require.NoError(t, c.QueueBind("roomy", "", "amq.fanout", false, nil))
		require.NoError(t, c.QueueBind("full", "", "amq.fanout", false, nil))
		time.Sleep(3 * time.Minute)
		assert.Equal(t, []string{"in the way"}, bodies(look(t, srv, "full").Ready))

		require.NoError(t, c.get("full").Ack(false))
		time.Sleep(time.Hour)
		assert.Equal(t, []string{"precious"}, bodies(look(t, srv, "full").Ready))
		assert.Equal(t, []string{"precious"}, bodies(look(t, srv, "roomy").Ready))
	})
}

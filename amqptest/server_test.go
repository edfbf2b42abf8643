package amqptest_test

import (
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/amqptest"
)

// client is a connection with one channel, whose helpers fail the test on any error.
type client struct {
	*amqp.Channel
	t    *testing.T
	conn *amqp.Connection
}

// inBubble runs a test with a server and a client, on a fake clock.
func inBubble(t *testing.T, test func(t *testing.T, srv *amqptest.Server, c client)) {
	synctest.Test(t, func(t *testing.T) {
		srv := amqptest.NewServer(t)
		test(t, srv, dial(t, srv))
	})
}

func dial(t *testing.T, srv *amqptest.Server) client {
	conn, err := amqp.DialConfig(srv.URL, amqp.Config{Dial: srv.Dial})
	require.NoError(t, err)
	return open(t, conn)
}

func open(t *testing.T, conn *amqp.Connection) client {
	t.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	require.NoError(t, err)
	return client{ch, t, conn}
}

func (c client) declare(name string, arguments amqp.Table) {
	_, err := c.QueueDeclare(name, true, false, false, false, arguments)
	require.NoError(c.t, err)
}

func (c client) send(queue string, bodies ...string) {
	for _, body := range bodies {
		require.NoError(c.t, c.Publish("", queue, false, false, amqp.Publishing{Body: []byte(body)}))
	}
}

func (c client) get(queue string) amqp.Delivery {
	d, ok, err := c.Get(queue, false)
	require.NoError(c.t, err)
	require.True(c.t, ok, "%s is empty", queue)
	return d
}

// look returns a queue once the bubble is idle.
func look(t *testing.T, srv *amqptest.Server, name string) amqptest.Queue {
	synctest.Wait()
	q, exists := srv.Queue(name)
	require.True(t, exists, "no queue %s", name)
	return q
}

func bodies(messages []amqptest.Message) (all []string) {
	for _, m := range messages {
		all = append(all, string(m.Body))
	}
	return all
}

func TestListenTakesOnlyLoopback(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "192.0.2.1:0", "example.invalid:0"} {
		_, err := amqptest.Listen(address)
		assert.ErrorContains(t, err, "not a loopback address", address)
	}
	_, err := amqptest.Listen("127.0.0.1")
	assert.ErrorContains(t, err, "missing port")
}

func TestListenOnAChosenPort(t *testing.T) {
	first, err := amqptest.Listen("localhost:0")
	require.NoError(t, err)
	uri, err := amqp.ParseURI(first.URL)
	require.NoError(t, err)
	address := net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))
	_, err = amqptest.Listen(address)
	require.ErrorContains(t, err, address)

	first.Close()
	second, err := amqptest.Listen(address)
	require.NoError(t, err)
	defer second.Close()
	assert.Equal(t, first.URL, second.URL)
}

func TestCloseEndsConnectionsAndKeepsQueuesVisible(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *amqptest.Server, c client) {
		c.declare("q", amqp.Table{"x-message-ttl": 1000, "x-expires": 1000})
		c.send("q", "unacked")
		c.get("q")

		srv.Close()
		assert.Equal(t, []string{"unacked"}, bodies(look(t, srv, "q").Ready))
		assert.True(t, c.conn.IsClosed())
		_, err := srv.Dial("", "")
		assert.ErrorIs(t, err, net.ErrClosed)
	})
}

func TestStreamsAreRefusedByName(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *amqptest.Server, c client) {
		_, err := c.QueueDeclare("q", true, false, false, false, amqp.Table{"x-queue-type": "stream"})
		assert.ErrorContains(t, err, "NOT_IMPLEMENTED - amqptest does not implement x-queue-type 'stream'")
	})
}

func TestConcurrentClientsLoseNothing(t *testing.T) {
	const clients, each = 4, 500
	srv := amqptest.NewServer(t)
	received := make(chan string, clients*each)
	var publishers sync.WaitGroup
	var want, got []string
	for i := range clients {
		conn, err := amqp.Dial(srv.URL)
		require.NoError(t, err)
		c := open(t, conn)
		c.declare("work", nil)
		require.NoError(t, c.Qos(7, 0, false))
		deliveries, err := c.Consume("work", "", false, false, false, false, nil)
		require.NoError(t, err)
		go func() {
			for d := range deliveries { // each message is refused once
				if !d.Redelivered {
					assert.NoError(t, d.Reject(true))
				} else if assert.NoError(t, d.Ack(false)) {
					received <- string(d.Body)
				}
			}
		}()
		var mine []string
		for n := range each {
			mine = append(mine, strconv.Itoa(i*each+n))
		}
		want = append(want, mine...)
		publishers.Go(func() { c.send("work", mine...) })
	}
	publishers.Wait()
	for range want {
		got = append(got, <-received)
	}
	slices.Sort(want)
	slices.Sort(got)
	assert.Equal(t, want, got)
}

package rabbitmq_test

import (
	"context"
	"crypto/rand"
	"net"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/amqptest"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/rabbitmq"
	"github.com/mq/mq/internal/recorder"
)

// A sandbox is a namespace for one test.
type sandbox struct {
	*testing.T
	ctx       context.Context
	url, name string
	server    *amqptest.Server // nil outside a synctest bubble
	network   *network
}

func newSandbox(t *testing.T, url string) sandbox {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	s := sandbox{T: t, ctx: ctx, url: url, name: "t" + rand.Text(), network: new(network)}
	t.Cleanup(func() {
		cancel()
		assert.NoError(t, removeNamespace(url, s.name))
	})
	return s
}

func (s sandbox) driver() driver.Driver {
	d, err := openRecording(s.ctx, s.url, s.name, s.network.option(s.server))
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, d.Close()) })
	return d
}

// consumer opens the group g, which takes all topics.
func (s sandbox) consumer(d driver.Driver, partitions, window int) driver.Consumer {
	c, err := d.Open(s.ctx, driver.Queue{Name: "g", Patterns: []string{"#"}, Partitions: partitions, Window: window, Capacity: 1 << 16})
	require.NoError(s, err)
	return c
}

func (s sandbox) receive(c driver.Consumer, n int) (got []driver.Delivery) {
	for len(got) < n {
		more, err := c.Receive(s.ctx, n-len(got))
		require.NoError(s, err, "after %d of %d messages", len(got), n)
		got = append(got, more...)
	}
	return got
}

// bareChannel is what a program that knows nothing of mq would use.
func (s sandbox) bareChannel() *amqp.Channel {
	var config amqp.Config
	if s.server != nil {
		config.Dial = s.server.Dial
	}
	conn, err := amqp.DialConfig(s.url, config)
	require.NoError(s, err)
	s.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	require.NoError(s, err)
	return ch
}

// newBubbleSandbox returns the default namespace of a server in a synctest bubble.
func newBubbleSandbox(t *testing.T, server *amqptest.Server) sandbox {
	ctx, cancel := context.WithTimeout(context.Background(), 24*time.Hour)
	t.Cleanup(cancel)
	return sandbox{T: t, ctx: ctx, url: server.URL, name: "mq", server: server, network: new(network)}
}

// put publishes as another program would, and waits for the confirm.
func (s sandbox) put(ch *amqp.Channel, exchange, key string, p amqp.Publishing) {
	require.NoError(s, ch.Confirm(false))
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, p)
	require.NoError(s, err)
	require.True(s, confirm.Wait())
}

// awaitLoss renews as the bus does, until that fails.
func (s sandbox) awaitLoss(c driver.Consumer) error {
	for start := time.Now(); time.Since(start) < 2*time.Minute; time.Sleep(renewEvery) {
		if _, err := c.Renew(s.ctx); err != nil {
			return err
		}
	}
	s.Fatal("the consumer has not failed")
	return nil
}

func (s sandbox) awaitLog(l *recorder.Log, text string) {
	require.Eventually(s, func() bool { return l.Count(text) > 0 }, time.Minute, 10*time.Millisecond, "the log lacks %s", text)
}

// A network dials for drivers, and lets a test watch and disturb their connections. A driver dials
// first for publishing, and then for consuming.
type network struct {
	conns   recorder.List[*watchedConn]
	onWrite atomic.Pointer[func(p []byte)] // is called before each write, unless nil
}

func (n *network) option(server *amqptest.Server) rabbitmq.Option {
	dial := net.Dial
	if server != nil {
		dial = server.Dial
	}
	return rabbitmq.WithDialer(func(_ context.Context, kind, address string) (net.Conn, error) {
		raw, err := dial(kind, address)
		if err != nil {
			return nil, err
		}
		conn := &watchedConn{Conn: raw, network: n}
		n.conns.Add(conn)
		return conn, nil
	})
}

// consuming returns the connection on which the first driver consumes.
func (n *network) consuming() *watchedConn { return n.conns.All()[1] }

type watchedConn struct {
	net.Conn
	network      *network
	read         atomic.Int64 // bytes
	stalledUntil atomic.Int64
}

// stall has the connection send nothing for a while, like that of a frozen process.
func (c *watchedConn) stall(d time.Duration) {
	c.stalledUntil.Store(time.Now().Add(d).UnixNano())
	time.Sleep(d)
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.read.Add(int64(n))
	return n, err
}

func (c *watchedConn) Write(p []byte) (int, error) {
	time.Sleep(time.Until(time.Unix(0, c.stalledUntil.Load())))
	if hook := c.network.onWrite.Load(); hook != nil {
		(*hook)(p)
	}
	return c.Conn.Write(p)
}

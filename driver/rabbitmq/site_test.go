package rabbitmq

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/amqptest"
	"github.com/mq/mq/driver"
)

// A site is a namespace for one test.
type site struct {
	*testing.T
	ctx       context.Context
	url, name string
	server    *amqptest.Server // nil outside a synctest bubble
}

func newSite(t *testing.T, url string) site {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	s := site{T: t, ctx: ctx, url: url, name: "t" + rand.Text()}
	t.Cleanup(func() {
		cancel()
		assert.NoError(t, removeNamespace(url, s.name))
	})
	return s
}

func (s site) driver() driver.Driver {
	open := openRecording
	if s.server != nil {
		open = func(ctx context.Context, url, _ string) (driver.Driver, error) {
			return Open(ctx, url, through(s.server))
		}
	}
	d, err := open(s.ctx, s.url, s.name)
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, d.Close()) })
	return d
}

// consumer opens the group g, which takes all topics.
func (s site) consumer(d driver.Driver, partitions, window int) driver.Consumer {
	c, err := d.Open(s.ctx, driver.Queue{Name: "g", Patterns: []string{"#"}, Partitions: partitions, Window: window, Capacity: 1 << 16})
	require.NoError(s, err)
	return c
}

func (s site) receive(c driver.Consumer, n int) (got []driver.Delivery) {
	for len(got) < n {
		more, err := c.Receive(s.ctx, n-len(got))
		require.NoError(s, err, "after %d of %d messages", len(got), n)
		got = append(got, more...)
	}
	return got
}

// bareChannel is what a program that knows nothing of mq would use.
func (s site) bareChannel() *amqp.Channel {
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

// newBubbleSite returns the default namespace of a server in a synctest bubble.
func newBubbleSite(t *testing.T, server *amqptest.Server) site {
	ctx, cancel := context.WithTimeout(context.Background(), 24*time.Hour)
	t.Cleanup(cancel)
	return site{T: t, ctx: ctx, url: server.URL, name: "mq", server: server}
}

// put publishes as another program would, and waits for the confirm.
func (s site) put(ch *amqp.Channel, exchange, key string, p amqp.Publishing) {
	require.NoError(s, ch.Confirm(false))
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, p)
	require.NoError(s, err)
	require.True(s, confirm.Wait())
}

// awaitLoss renews as the bus does, until that fails.
func (s site) awaitLoss(c driver.Consumer) error {
	for start := time.Now(); time.Since(start) < 2*time.Minute; time.Sleep(renewEvery) {
		if _, err := c.Renew(s.ctx); err != nil {
			return err
		}
	}
	s.Fatal("the consumer has not failed")
	return nil
}

// logLines records a bus's log.
type logLines struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logLines) option() mq.Option { return mq.WithLogger(slog.New(slog.NewTextHandler(l, nil))) }

func (l *logLines) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logLines) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

func (s site) awaitLog(l *logLines, text string) {
	require.Eventually(s, func() bool { return l.count(text) > 0 }, time.Minute, 10*time.Millisecond, "the log lacks %s", text)
}

// A stallingConn can send nothing for a while, like that of a frozen process.
type stallingConn struct {
	net.Conn
	until atomic.Int64
}

func (c *stallingConn) stall(d time.Duration) {
	c.until.Store(time.Now().Add(d).UnixNano())
	time.Sleep(d)
}

func (c *stallingConn) Write(p []byte) (int, error) {
	time.Sleep(time.Until(time.Unix(0, c.until.Load())))
	return c.Conn.Write(p)
}

package drivertest

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/memdriver"
)

func TestUnboundedReadAheadShowsThroughAStallOfTheBroker(t *testing.T) {
	t.Parallel()
	broker := memdriver.New(memdriver.Config{Lease: time.Minute})
	h := Harness{Open: func(_ context.Context, url, _ string) (driver.Driver, error) {
		return greedyDriver{broker.Connect(), strings.TrimPrefix(url, "tcp://")}, nil
	}}
	w := newWorld(t, h, Broker{URL: "tcp://" + serveZeros(t)})
	assert.Greater(t, w.readAhead(driver.Message{Topic: "t", Body: make([]byte, 512<<10)}), readAheadBound)
}

// serveZeros starts a server that sends as many bytes as it is asked for. Once, just after a consumer
// has had what the case wants, it sends nothing to anybody for half a second.
func serveZeros(t *testing.T) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	var served atomic.Int64
	stall := sync.OnceFunc(func() { time.Sleep(500 * time.Millisecond) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				for size := int64(0); binary.Read(conn, binary.BigEndian, &size) == nil; {
					if served.Add(size) > 2*readAheadWanted {
						stall()
					}
					_, _ = conn.Write(make([]byte, size)) // the next read fails too
				}
			}()
		}
	}()
	return listener.Addr().String()
}

// A greedyDriver's consumers read their whole queue ahead, and download the bytes of each message.
type greedyDriver struct {
	driver.Driver
	address string
}

func (d greedyDriver) Open(ctx context.Context, q driver.Queue) (driver.Consumer, error) {
	conn, err := net.Dial("tcp", d.address)
	if err != nil {
		return nil, err
	}
	inner, err := d.Driver.Open(ctx, q)
	return &greedyConsumer{Consumer: inner, conn: conn, ahead: make(chan []driver.Delivery, q.Capacity)}, err
}

type greedyConsumer struct {
	driver.Consumer
	conn    net.Conn
	started sync.Once
	ahead   chan []driver.Delivery
}

func (c *greedyConsumer) Receive(ctx context.Context, _ int) ([]driver.Delivery, error) {
	c.started.Do(func() { go c.download(ctx) })
	return <-c.ahead, nil
}

func (c *greedyConsumer) download(ctx context.Context) {
	for got, err := c.Consumer.Receive(ctx, 1); err == nil; got, err = c.Consumer.Receive(ctx, 1) {
		size := int64(got[0].Size())
		_ = binary.Write(c.conn, binary.BigEndian, size) // both fail only after Close
		_, _ = io.CopyN(io.Discard, c.conn, size)
		c.ahead <- got
	}
}

func (c *greedyConsumer) Close(ctx context.Context) error {
	c.conn.Close()
	return c.Consumer.Close(ctx)
}

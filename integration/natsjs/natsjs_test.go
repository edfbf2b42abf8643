// Package natsjs_test tests the NATS driver on servers that it runs in its own process.
package natsjs_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/drivertest"
	"github.com/mq/mq/driver/natsjs"
)

const (
	lease    = 2 * time.Second
	patience = time.Minute
	poll     = 10 * time.Millisecond
)

var harness = drivertest.Harness{
	Start: func(t *testing.T) drivertest.Broker {
		b := startBroker(t, server.Options{})
		return drivertest.Broker{URL: b.ClientURL(), Restart: b.restart}
	},
	Open: func(ctx context.Context, url, namespace string) (driver.Driver, error) {
		return natsjs.Open(ctx, url, natsjs.WithNamespace(namespace), natsjs.WithLease(lease))
	},
	Lease: lease, Mandatory: true, MaxBody: 1 << 20,
}

func TestConformance(t *testing.T) {
	t.Parallel()
	drivertest.Run(t, harness)
}

func TestFaults(t *testing.T) {
	t.Parallel()
	drivertest.RunFaults(t, harness)
}

// A broker is an embedded server on loopback.
type broker struct {
	*server.Server
	options server.Options
}

func newBroker(options server.Options, dir string) *broker {
	options.Host, options.Port, options.NoLog, options.NoSigs = "127.0.0.1", server.RANDOM_PORT, true, true
	options.JetStream, options.StoreDir = true, dir
	return &broker{options: options}
}

func startBroker(t *testing.T, options server.Options) *broker {
	t.Helper()
	b := newBroker(options, t.TempDir())
	require.NoError(t, b.start())
	t.Cleanup(b.stop)
	return b
}

// startConfigured starts a server with the text of a configuration file.
func startConfigured(t *testing.T, config string) *broker {
	t.Helper()
	return startBroker(t, parseConfig(t, config))
}

func parseConfig(t *testing.T, config string) (options server.Options) {
	t.Helper()
	if config != "" {
		require.NoError(t, options.ProcessConfigString(config))
	}
	options.AuthTimeout = patience.Seconds()
	return options
}

// account is the configuration of an account with JetStream limits, which a client needs no login for.
func account(limits string) string {
	return "accounts { A { jetstream { " + limits + " }, users [{user: u, password: p}] } }\nno_auth_user: u\n"
}

func (b *broker) start() (err error) {
	if b.Server, err = server.NewServer(b.options.Clone()); err != nil {
		return err
	}
	b.Start()
	if !b.ReadyForConnections(patience) {
		return errors.New("the server did not start")
	}
	b.options.Port = b.Addr().(*net.TCPAddr).Port
	return nil
}

func (b *broker) stop() {
	b.Shutdown()
	b.WaitForShutdown()
}

func (b *broker) restart() error {
	b.stop()
	return b.start()
}

// client connects as another program would.
func (b *broker) client(t *testing.T) jetstream.JetStream {
	t.Helper()
	conn, err := nats.Connect(b.ClientURL())
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	return js
}

// state returns the state of the stream of messages.
func state(t *testing.T, js jetstream.JetStream) jetstream.StreamState {
	stream, err := js.Stream(soon(t), "mq_messages")
	if !assert.NoError(t, err) {
		return jetstream.StreamState{}
	}
	return stream.CachedInfo().State
}

func streamInfo(t *testing.T, js jetstream.JetStream, name string) *jetstream.StreamInfo {
	t.Helper()
	stream, err := js.Stream(soon(t), name)
	require.NoError(t, err)
	return stream.CachedInfo()
}

var streamNames = []string{"mq_messages", "mq_letters", "KV_mq_rosters"}

// editStream changes a stream's settings, as an operator would.
func editStream(t *testing.T, js jetstream.JetStream, name string, edit func(*jetstream.StreamConfig)) {
	t.Helper()
	config := streamInfo(t, js, name).Config
	edit(&config)
	_, err := js.UpdateStream(soon(t), config)
	require.NoError(t, err)
}

func editConsumer(t *testing.T, js jetstream.JetStream, name string, edit func(*jetstream.ConsumerConfig)) {
	t.Helper()
	c, err := js.Consumer(soon(t), "mq_messages", name)
	require.NoError(t, err)
	config := c.CachedInfo().Config
	edit(&config)
	_, err = js.UpdateConsumer(soon(t), "mq_messages", config)
	require.NoError(t, err)
}

// soon returns a context for one step.
func soon(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx
}

func open(t *testing.T, url string, opts ...natsjs.Option) driver.Driver {
	t.Helper()
	d, err := natsjs.Open(soon(t), url, append([]natsjs.Option{natsjs.WithLease(lease)}, opts...)...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	return d
}

func bus(t *testing.T, url string, opts ...natsjs.Option) *mq.MQ {
	t.Helper()
	m := mq.NewMQ(mq.WithDriver(open(t, url, opts...)))
	t.Cleanup(func() { assert.NoError(t, m.Shutdown(soon(t))) })
	return m
}

// inbox subscribes a group, and returns what it gets.
func inbox[T any](t *testing.T, m *mq.MQ, pattern string, opts ...mq.SubscribeOption) <-chan T {
	t.Helper()
	got := make(chan T, 1<<12)
	_, err := m.Subscribe(pattern, func(v T) { got <- v }, opts...)
	require.NoError(t, err)
	return got
}

func next[T any](t *testing.T, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatal("nothing arrived")
	}
	return v
}

package natsjs_test

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/natsjs"
)

func TestLimitsOnRequests(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		server string
		edit   func(*jetstream.ConsumerConfig)
	}{
		"max_request_batch": {"jetstream { limits { max_request_batch: 7 } }", func(*jetstream.ConsumerConfig) {}},
		"max_ack_pending":   {"jetstream { limits { max_ack_pending: 7 } }", func(*jetstream.ConsumerConfig) {}},
		"max_expires":       {"", func(c *jetstream.ConsumerConfig) { c.MaxRequestExpires = 50 * time.Millisecond }},
		"max_bytes":         {"", func(c *jetstream.ConsumerConfig) { c.MaxRequestMaxBytes = 4 << 10 }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startConfigured(t, test.server)
			d, js := open(t, b.ClientURL()), b.client(t)
			sent := numbered(300, 100)
			sent[150].Body = make([]byte, 100<<10)
			var want []string
			for _, m := range sent {
				want = append(want, m.ID)
			}
			for _, q := range kinds() {
				c := openConsumer(t, d, q)
				editConsumer(t, js, q.Name+"_0", test.edit)
				require.NoError(t, d.Publish(soon(t), sent))
				require.Equal(t, want, ids(receive(t, c, len(sent))), q.Name)
				require.NoError(t, c.Close(soon(t)))
			}
			assert.Equal(t, want, ids(receive(t, openConsumer(t, d, queue("ordered")), len(sent))), "after a takeover")

			for i := range 20 {
				require.NoError(t, d.Bury(soon(t), letter(fmt.Sprint(i), 1, time.Now())))
			}
			letters, err := d.Letters(soon(t), "", 0)
			require.NoError(t, err)
			assert.Len(t, letters, 20)
		})
	}
}

func TestATakeoverAfterMaxRequestBatchIsLowered(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{JetStreamLimits: server.JSLimitOpts{MaxRequestBatch: 100}})
	d := open(t, b.ClientURL())
	c := openConsumer(t, d, queue("q"))
	require.NoError(t, d.Publish(soon(t), numbered(3, 0)))
	receive(t, c, 3)
	require.NoError(t, c.Close(soon(t)))
	b.options.JetStreamLimits.MaxRequestBatch = 2
	require.NoError(t, b.restart())
	assert.Equal(t, []string{"0", "1", "2"}, ids(receive(t, openConsumer(t, d, queue("q")), 3)))
}

func TestAnAccountThatDemandsSizes(t *testing.T) {
	t.Parallel()
	const required = "max_bytes_required: true"
	for name, test := range map[string]struct {
		config   string
		messages int64
	}{
		"with room":          {"jetstream { max_file_store: 8GB }\n" + account(required), 768 << 20},
		"a small account":    {account(required + ", max_file: 8MB"), 4 << 20},
		"a small server":     {"jetstream { max_file_store: 8MB }\n" + account(required), 6 << 20},
		"a limit on streams": {account(required + ", disk_max_stream_bytes: 2MB"), 2 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startConfigured(t, test.config)
			works(t, bus(t, b.ClientURL()))
			assert.Equal(t, test.messages, streamInfo(t, b.client(t), "mq_messages").Config.MaxBytes)
		})
	}
}

// A server before 2.12 ignores allow_atomic, so its stream lacks it, also after an upgrade.
func TestABatchIsAtomicOrRefused(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	earlier, js := open(t, b.ClientURL()), b.client(t)
	openConsumer(t, earlier, queue("q"))
	editStream(t, js, "mq_messages", func(c *jetstream.StreamConfig) { c.AllowAtomicPublish = false })
	d := open(t, b.ClientURL())
	for _, d := range []driver.Driver{d, earlier} {
		err := d.Publish(soon(t), numbered(2, 0))
		require.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, "WithPartialBatches")
	}
	assert.Zero(t, state(t, js).Msgs)
	require.NoError(t, d.Publish(soon(t), numbered(1, 0)))
	require.NoError(t, open(t, b.ClientURL(), natsjs.WithPartialBatches()).Publish(soon(t), numbered(2, 0)))

	editStream(t, js, "mq_messages", func(c *jetstream.StreamConfig) { c.AllowAtomicPublish = true })
	require.NoError(t, d.Publish(soon(t), numbered(2, 0)))
	assert.EqualValues(t, 5, state(t, js).Msgs)
}

func TestAServerThatIsTooOld(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, `INFO {"version":"2.9.10","proto":1,"headers":true,"max_payload":1048576}`+"\r\n")
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			if strings.HasPrefix(lines.Text(), "PING") {
				fmt.Fprint(conn, "PONG\r\n")
			}
		}
	}()
	err = refused(t, "nats://"+listener.Addr().String())
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, "version 2.9.10, and the driver needs 2.10")
}

package amqptest_test

import (
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/amqptest"
	"github.com/mq/mq/amqptest/internal/wire"
	"github.com/mq/mq/amqptest/internal/wiretest"
)

var guest = wiretest.As("guest", "guest")

func login(t *testing.T, srv *amqptest.Server, as wiretest.Login) (*wiretest.Client, wire.Method) {
	socket, err := srv.Dial("", "")
	require.NoError(t, err)
	t.Cleanup(func() { socket.Close() })
	c, answer, err := wiretest.Open(socket, as)
	require.NoError(t, err)
	return c, answer
}

// bare returns a client that has opened channel 1.
func bare(t *testing.T, srv *amqptest.Server) *wiretest.Client {
	c, _ := login(t, srv, guest)
	require.IsType(t, wire.ChannelOpenOk{}, call(t, c, wiretest.Frames(1, wire.ChannelOpen{})))
	return c
}

func call(t *testing.T, c *wiretest.Client, request []byte) wire.Method {
	_, err := c.Write(request)
	require.NoError(t, err)
	e, err := c.Next()
	require.NoError(t, err)
	return e.Method
}

func requireClosed(t *testing.T, want wire.Code, text string, got wire.Method) {
	require.IsType(t, wire.ConnectionClose{}, got)
	assert.Equal(t, want, got.(wire.ConnectionClose).Code)
	assert.Contains(t, got.(wire.ConnectionClose).Text, text)
}

// untilHangUp returns how long the server takes to close the socket.
func untilHangUp(t *testing.T, c *wiretest.Client) time.Duration {
	start := time.Now()
	_, err := c.NextWithin(time.Hour)
	require.ErrorIs(t, err, io.EOF)
	return time.Since(start)
}

func frame(typ wire.FrameType, channel uint16, payload ...byte) []byte {
	return wire.AppendFrame(nil, wire.Frame{Type: typ, Channel: channel, Payload: payload})
}

func TestBadInputClosesOnlyItsConnection(t *testing.T) {
	publish := wiretest.Frames(1, wire.BasicPublish{})
	nested := wire.Table{}
	for range wire.MaxDepth {
		nested = wire.Table{"n": nested}
	}
	for _, c := range []struct {
		code  wire.Code
		text  string
		input []byte
	}{
		{wire.FrameError, "4294967295 bytes is over the limit", []byte{1, 0, 1, 255, 255, 255, 255}},
		{wire.FrameError, "unknown frame type 71", []byte("GET / HTTP/1.1\r\n")},
		{wire.FrameError, "ends in 0x00", []byte{8, 0, 0, 0, 0, 0, 0, 0}},
		{wire.FrameError, "bytes from the end", frame(wire.FrameMethod, 1, 0, 50, 0, 10, 0, 0, 0, 0, 255, 255, 255, 255)},
		{wire.FrameError, "nest more than 128", wiretest.Frames(1, wire.QueueDeclare{Arguments: nested})},
		{wire.FrameError, "longer than the 1 bytes", slices.Concat(
			publish, wire.AppendHeader(nil, 1, &wire.Properties{}, 1), frame(wire.FrameBody, 1, 'a', 'b'))},
		{wire.UnexpectedFrame, "channel 2, which is not open", frame(wire.FrameBody, 2)},
		{wire.NotImplemented, "method 10 of class 30", frame(wire.FrameMethod, 1, 0, 30, 0, 10)},
	} {
		t.Run(c.text, func(t *testing.T) {
			inBubble(t, func(t *testing.T, srv *amqptest.Server, bystander client) {
				offender, start := bare(t, srv), time.Now()
				requireClosed(t, c.code, c.text, call(t, offender, c.input))
				assert.Zero(t, time.Since(start))
				assert.LessOrEqual(t, untilHangUp(t, offender), 3*time.Second)
				bystander.declare("q", nil)
			})
		})
	}
}

func TestBadHandshakes(t *testing.T) {
	for _, c := range []struct {
		code   wire.Code
		text   string
		change func(*wiretest.Login)
	}{
		{wire.AccessRefused, "guest:guest", func(l *wiretest.Login) { *l = wiretest.As("admin", "guest") }},
		{wire.CommandInvalid, "'EXTERNAL'", func(l *wiretest.Login) { l.Mechanism = "EXTERNAL" }},
		{wire.NotAllowed, "frame_max = 4096", func(l *wiretest.Login) { l.FrameMax = 4096 }},
		{wire.NotAllowed, "frame_max = 131073", func(l *wiretest.Login) { l.FrameMax++ }},
		{wire.NotAllowed, "channel_max = 0", func(l *wiretest.Login) { l.ChannelMax = 0 }},
		{wire.NotAllowed, "vhost éé", func(l *wiretest.Login) { l.VirtualHost = strings.Repeat("é", 127) }},
	} {
		as := guest
		c.change(&as)
		_, answer := login(t, amqptest.NewServer(t), as)
		requireClosed(t, c.code, c.text, answer)
	}
}

func TestStrangersAreTurnedAway(t *testing.T) {
	for input, want := range map[string]string{"AMQP\x00\x01\x00\x00": wire.ProtocolHeader, "AMQ": ""} {
		synctest.Test(t, func(t *testing.T) {
			socket, err := amqptest.NewServer(t).Dial("", "")
			require.NoError(t, err)
			_, err = io.WriteString(socket, input)
			require.NoError(t, err)
			answer, err := io.ReadAll(socket)
			require.NoError(t, err)
			assert.Equal(t, want, string(answer))
		})
	}
}

func TestASilentClientIsDroppedAfterTwoTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		as := guest
		as.Heartbeat = 10
		c, _ := login(t, amqptest.NewServer(t), as)
		assert.Equal(t, 25*time.Second, untilHangUp(t, c))
		assert.Equal(t, 4, c.Heartbeats)
	})
}

func TestAnAnnouncedSizeCostsNoMemory(t *testing.T) {
	c := bare(t, amqptest.NewServer(t))
	announce := func(channel uint16, size uint64) []byte {
		return wire.AppendHeader(wiretest.Frames(channel, wire.BasicPublish{}), channel, &wire.Properties{}, size)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for channel := uint16(2); channel < 100; channel++ {
		call(t, c, append(wiretest.Frames(channel, wire.ChannelOpen{}), announce(channel, 16<<20)...))
	}
	refusal := call(t, c, announce(1, 1<<63))
	runtime.ReadMemStats(&after)

	assert.Equal(t, wire.PreconditionFailed, refusal.(wire.ChannelClose).Code)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(4<<20))
}

var mebibyte = strings.Repeat("x", 1<<20)

func TestAConsumerThatDoesNotReadIsSentLittle(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *amqptest.Server, c client) {
		c.declare("q", nil)
		c.send("q", mebibyte, mebibyte, mebibyte, mebibyte)
		synctest.Wait()
		slow := bare(t, srv)
		call(t, slow, wiretest.Frames(1, wire.BasicConsume{Queue: "q", NoAck: true}))
		assert.Equal(t, 2, len(look(t, srv, "q").Ready), "one is being written, and one waits")

		go io.Copy(io.Discard, slow) //nolint:errcheck // it ends with the connection
		assert.Empty(t, look(t, srv, "q").Ready)
	})
}

func TestRequestsWaitWhileTheirRepliesAreUnread(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *amqptest.Server, c client) {
		c.declare("q", nil)
		c.send("q", mebibyte)
		synctest.Wait()
		slow := bare(t, srv)
		again := wiretest.Frames(1, wire.BasicGet{Queue: "q"}, wire.BasicRecover{Requeue: true})
		_, err := slow.Write(append(slices.Repeat(again, 65), wiretest.Frames(1, wire.QueueDelete{Queue: "q"})...))
		require.NoError(t, err)
		look(t, srv, "q")

		go io.Copy(io.Discard, slow) //nolint:errcheck // it ends with the connection
		synctest.Wait()
		assert.Empty(t, srv.QueueNames())
	})
}

// FuzzConnection sends anything on an open channel. The server must answer in well-formed
// frames, leave no goroutine behind, and lose track of no message.
func FuzzConnection(f *testing.F) {
	cycle := wire.Table{"x-dead-letter-exchange": "amq.topic", "x-max-length": int8(2), "x-message-ttl": int16(500)}
	publish := wire.AppendContent(wiretest.Frames(1, wire.BasicPublish{Exchange: "amq.topic", Mandatory: true}), 1,
		&wire.Content{Properties: wire.Properties{Headers: wire.Table{"CC": []any{"q"}}}, Body: []byte("m")}, 8192)
	for _, mode := range []wire.Method{wire.TxSelect{}, wire.ConfirmSelect{}} {
		for _, kind := range []string{"classic", "quorum"} {
			cycle["x-queue-type"] = kind
			f.Add(slices.Concat(
				wiretest.Frames(1, wire.QueueDeclare{Queue: "q", Durable: true, Arguments: cycle},
					wire.ExchangeDeclare{Exchange: "x", Type: "headers", AutoDelete: true},
					wire.ExchangeBind{Binding: wire.Binding{Source: "amq.topic", Destination: "x", RoutingKey: "#"}},
					wire.QueueBind{Binding: wire.Binding{Source: "x"}}),
				publish, publish, publish,
				wiretest.Frames(1, mode, wire.BasicGet{}, wire.BasicQos{PrefetchCount: 1}, wire.BasicConsume{ConsumerTag: "c"}),
				publish,
				wiretest.Frames(1, wire.BasicNack{DeliveryTag: 1}, wire.BasicRecover{Requeue: true}, wire.BasicCancel{ConsumerTag: "c"},
					wire.TxCommit{}, wire.QueueDelete{}),
			))
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		synctest.Test(t, func(t *testing.T) {
			srv := amqptest.NewServer(t)
			c := bare(t, srv)
			_, err := c.Write(input)
			for err == nil {
				_, err = c.Next()
			}
			if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrClosedPipe) {
				require.ErrorIs(t, err, os.ErrDeadlineExceeded)
			}

			srv.DropConnections()
			for _, name := range srv.QueueNames() {
				q, _ := srv.Queue(name)
				require.Zero(t, q.Unacked)
				require.Zero(t, q.Consumers)
				require.False(t, q.Exclusive)
			}
		})
	})
}

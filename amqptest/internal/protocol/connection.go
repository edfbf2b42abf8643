package protocol

import (
	"bufio"
	"errors"
	"io"
	"net"
	"time"

	"github.com/mq/mq/amqptest/internal/broker"
	"github.com/mq/mq/amqptest/internal/wire"
)

const (
	// closeTimeout is how long a client has to read the last frames and answer them.
	closeTimeout = 3 * time.Second
	// drainTimeout is how long unintelligible input is read and thrown away. Closing a socket
	// with unread input resets it, which could cost the client our explanation.
	drainTimeout = 100 * time.Millisecond
)

type phase int

const (
	starting phase = iota // waiting for connection.start-ok
	tuning                // waiting for connection.tune-ok
	opening               // waiting for connection.open
	running
	closing // it holds nothing in the broker any more
)

// A connection is one client, with its channels. One goroutine reads its socket and another writes,
// each without the broker's lock, so that a slow client holds up nobody. That lock guards the rest.
type connection struct {
	*Host
	socket net.Conn
	outbox outbox
	retry  signal // tells a paused reader to look again

	phase        phase
	limits       wire.Limits // only the reading goroutine sets it
	capabilities wire.Table
	heartbeat    heartbeat
	blocked      bool

	owner    broker.Owner
	channels map[uint16]*channel
}

func newConnection(h *Host, socket net.Conn) *connection {
	c := &connection{
		Host:     h,
		socket:   socket,
		outbox:   outbox{filled: newSignal()},
		retry:    newSignal(),
		limits:   wire.Limits{FrameMax: minFrameMax},
		channels: map[uint16]*channel{},
	}
	c.heartbeat.alarm = h.broker.NewAlarm(c.beat)
	c.setTimeout(handshakeTimeout)
	return c
}

// read handles the client's frames until the conversation is over.
func (c *connection) read() {
	input := bufio.NewReaderSize(c.socket, 32<<10)
	err := c.greet(input)
	for frames := wire.NewReader(input); err == nil; {
		var frame wire.Frame
		if frame, err = frames.Next(int(c.limits.FrameMax)); err == nil {
			err = c.process(frame)
		}
	}
	if _, garbled := errors.AsType[*wire.Error](err); garbled {
		c.broker.Do(func() { c.fail(err, nil) })
		_ = c.socket.SetReadDeadline(time.Now().Add(drainTimeout)) // if it is closed, the read fails too
		_, _ = io.Copy(io.Discard, input)
	}
	c.broker.Do(func() {
		c.release()
		c.outbox.seal()
	})
}

// process handles a frame as soon as it may. It returns io.EOF after the last one.
func (c *connection) process(frame wire.Frame) (err error) {
	for {
		var paused bool
		c.broker.Do(func() {
			c.heartbeat.silentBeats = 0
			if c.phase == closing {
				err = c.handleWhileClosing(frame)
			} else if paused = c.mustPause(frame); !paused {
				c.handleFrame(frame)
			}
		})
		if !paused {
			return err
		}
		<-c.retry
	}
}

func (c *connection) mustPause(frame wire.Frame) bool {
	if c.blocks > 0 && frame.Type == wire.FrameHeader && c.phase == running {
		c.setBlocked(true)
	}
	return c.blocked || c.outbox.full()
}

func (c *connection) setBlocked(blocked bool) {
	if c.blocked == blocked {
		return
	}
	c.blocked = blocked
	c.retry.raise()
	switch {
	case !c.clientSupports("connection.blocked") || c.phase == closing:
	case blocked:
		c.outbox.method(0, wire.ConnectionBlocked{Reason: "low on memory"})
	default:
		c.outbox.method(0, wire.ConnectionUnblocked{})
	}
}

func (c *connection) handleFrame(frame wire.Frame) {
	var method wire.Method
	var err error
	if frame.Type == wire.FrameMethod {
		method, err = wire.DecodeMethod(frame.Payload)
	}
	switch ch := c.channels[frame.Channel]; {
	case err != nil:
	case frame.Type == wire.FrameHeartbeat:
		if frame.Channel != 0 {
			err = wire.UnexpectedFrame.Errorf("a heartbeat on channel %d", frame.Channel)
		}
	case ch != nil:
		ch.handleFrame(frame, method)
	case method == nil:
		err = wire.UnexpectedFrame.Errorf("content on channel %d, which is not open", frame.Channel)
	case frame.Channel == 0:
		err = c.handle(method)
	default:
		err = c.openChannel(frame.Channel, method)
	}
	if err != nil {
		c.fail(err, method)
	}
}

// handle handles a method on channel 0.
func (c *connection) handle(method wire.Method) error {
	if _, isClose := method.(wire.ConnectionClose); isClose {
		c.release()
		c.outbox.method(0, wire.ConnectionCloseOk{})
		return nil
	}
	if c.phase != running {
		return c.handshake(method)
	}
	if _, isUpdate := method.(wire.ConnectionUpdateSecret); isUpdate {
		c.outbox.method(0, wire.ConnectionUpdateSecretOk{}) // passwords do not expire
		return nil
	}
	return wire.ChannelError.Errorf("unexpected method in connection state running")
}

func (c *connection) handleWhileClosing(frame wire.Frame) error {
	if frame.Type != wire.FrameMethod || frame.Channel != 0 {
		return nil
	}
	switch method, _ := wire.DecodeMethod(frame.Payload); method.(type) {
	case wire.ConnectionClose:
		c.outbox.method(0, wire.ConnectionCloseOk{})
	case wire.ConnectionCloseOk:
		return io.EOF
	}
	return nil
}

// fail closes the connection, and tells the client why.
func (c *connection) fail(err error, cause wire.Method) {
	if c.phase != closing {
		c.release()
		c.outbox.method(0, wire.ConnectionClose{Reason: reason(err, cause)})
	}
}

// drop closes the connection without a word.
func (c *connection) drop() {
	c.release()
	c.socket.Close()
}

// release gives up all that the connection holds in the broker.
func (c *connection) release() {
	if c.phase == closing {
		return
	}
	c.phase = closing
	for _, ch := range c.channels {
		ch.release()
	}
	c.owner.DeleteQueues()
	c.heartbeat.alarm.Stop()
	c.setTimeout(closeTimeout)
	c.retry.raise()
}

// setTimeout ends the connection after d, or never if d is zero.
func (c *connection) setTimeout(d time.Duration) {
	var deadline time.Time
	if d > 0 {
		deadline = time.Now().Add(d)
	}
	_ = c.socket.SetDeadline(deadline) // it fails only if the socket is closed already
}

func (c *connection) clientSupports(capability string) bool {
	return c.capabilities[capability] == true
}

// reason explains err, which is a [*wire.Error] like all that the broker and this package raise.
func reason(err error, cause wire.Method) wire.Reason {
	exception, _ := errors.AsType[*wire.Error](err)
	return wire.Reason{Code: exception.Code, Text: exception.Error(), Cause: wire.IDOf(cause)}
}

// Package wiretest is a bare AMQP client for tests. Unlike a real one it hides no frame, and
// sends whatever it is told to.
package wiretest

import (
	"bufio"
	"fmt"
	"net"
	"time"

	"github.com/mq/mq/amqptest/internal/wire"
)

// Timeout is how long a client waits for the server.
const Timeout = 10 * time.Second

// Event is a method that the server sent.
type Event struct {
	Channel uint16
	Method  wire.Method
	Content *wire.Content // nil unless the method carries a message
}

// Login is what a client says in the handshake.
type Login struct {
	wire.ConnectionStartOk
	wire.Limits
	VirtualHost string
}

// As returns a login with RabbitMQ's limits and no heartbeat.
func As(user, password string) Login {
	return Login{
		ConnectionStartOk: wire.ConnectionStartOk{
			ClientProperties: wire.Table{"capabilities": wire.Table{
				"authentication_failure_close": true, "connection.blocked": true, "consumer_cancel_notify": true,
			}},
			Mechanism: "PLAIN",
			Response:  []byte("\x00" + user + "\x00" + password),
			Locale:    "en_US",
		},
		Limits:      wire.Limits{ChannelMax: 2047, FrameMax: 128 << 10},
		VirtualHost: "/",
	}
}

// Client is one connection.
type Client struct {
	net.Conn
	// Heartbeats counts those received so far.
	Heartbeats int

	frames   *wire.Reader
	frameMax int
}

// Open shakes hands, and returns the server's last word: connection.open-ok or connection.close.
func Open(socket net.Conn, login Login) (*Client, wire.Method, error) {
	c := &Client{Conn: socket, frames: wire.NewReader(bufio.NewReader(socket)), frameMax: int(login.FrameMax)}
	var answer Event
	for _, request := range [][]byte{
		[]byte(wire.ProtocolHeader),
		Frames(0, login.ConnectionStartOk),
		Frames(0, wire.ConnectionTuneOk{Limits: login.Limits}, wire.ConnectionOpen{VirtualHost: login.VirtualHost}),
	} {
		_, err := c.Write(request)
		if err == nil {
			answer, err = c.Next()
		}
		if _, refused := answer.Method.(wire.ConnectionClose); refused || err != nil {
			return c, answer.Method, err
		}
	}
	return c, answer.Method, nil
}

// Frames encodes methods.
func Frames(channel uint16, methods ...wire.Method) (b []byte) {
	for _, m := range methods {
		b = wire.AppendMethod(b, channel, m)
	}
	return b
}

// Next waits for the next event.
func (c *Client) Next() (Event, error) { return c.NextWithin(Timeout) }

// NextWithin waits for the next event for no longer than d.
func (c *Client) NextWithin(d time.Duration) (Event, error) {
	if err := c.SetReadDeadline(time.Now().Add(d)); err != nil {
		return Event{}, err
	}
	frame, err := c.expect(wire.FrameMethod)
	if err != nil {
		return Event{}, err
	}
	e := Event{Channel: frame.Channel}
	switch e.Method, err = wire.DecodeMethod(frame.Payload); e.Method.(type) {
	case wire.BasicDeliver, wire.BasicGetOk, wire.BasicReturn:
		e.Content, err = c.content()
	}
	return e, err
}

func (c *Client) content() (*wire.Content, error) {
	frame, err := c.expect(wire.FrameHeader)
	if err != nil {
		return nil, err
	}
	properties, size, err := wire.DecodeHeader(frame.Payload)
	content := &wire.Content{Properties: properties}
	for err == nil && uint64(len(content.Body)) < size {
		frame, err = c.expect(wire.FrameBody)
		content.Body = append(content.Body, frame.Payload...)
	}
	return content, err
}

func (c *Client) expect(want wire.FrameType) (wire.Frame, error) {
	for {
		// The negotiated limit includes the 8 bytes around a payload.
		switch frame, err := c.frames.Next(c.frameMax - 8); {
		case err != nil || frame.Type == want:
			return frame, err
		case frame.Type != wire.FrameHeartbeat:
			return frame, fmt.Errorf("got a frame of type %d, want %d", frame.Type, want)
		}
		c.Heartbeats++
	}
}

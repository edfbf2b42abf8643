package parity

import (
	"crypto/rand"
	"net"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/amqptest"
	"github.com/mq/mq/amqptest/internal/wire"
	"github.com/mq/mq/amqptest/internal/wiretest"
	"github.com/mq/mq/internal/testenv"
)

// scenario drives both servers in lockstep.
//
// The stand-in has finished with a frame before it reads the next, so after each step it can be
// asked for all it has to say. RabbitMQ works in the background, so it is given time to say as
// much, and for its queues to reach the same lengths. Anything more that it says shows up in a
// later step, or at the end.
type scenario struct {
	*testing.T
	standIn  *amqptest.Server
	rabbit   amqp.URI
	prefix   string
	conns    []*connection
	watched  []string
	observer *observer
	replyTo  [2]string // the latest reply-to property that each server has sent
}

const standIn, rabbit = 0, 1

// connection is a connection to each server.
type connection struct {
	*scenario
	clients  [2]*wiretest.Client
	channels uint16
	closed   bool
}

// begin starts a scenario, and opens its first channel.
func begin(t *testing.T) (*scenario, *channel) {
	t.Parallel()
	uri, err := amqp.ParseURI(testenv.RabbitMQ(t))
	require.NoError(t, err)
	s := &scenario{T: t, standIn: amqptest.NewServer(t), rabbit: uri, prefix: "parity." + rand.Text()[:8] + "."}
	s.observer = newObserver(t, uri)
	t.Cleanup(s.end)
	return s, s.connect().channel()
}

func (s *scenario) end() {
	for _, c := range s.conns {
		if !c.closed && !s.Failed() {
			extra, err := c.clients[rabbit].NextWithin(20 * time.Millisecond)
			require.ErrorIs(s, err, os.ErrDeadlineExceeded, "only RabbitMQ sent %+v", extra)
		}
	}
}

func (s *scenario) connect() *connection {
	return s.connectWith(func(*wiretest.Login) {})
}

func (s *scenario) connectWith(change func(*wiretest.Login)) *connection {
	s.Helper()
	ours, err := s.standIn.Dial("", "")
	require.NoError(s, err)
	theirs, err := net.Dial("tcp", net.JoinHostPort(s.rabbit.Host, strconv.Itoa(s.rabbit.Port)))
	require.NoError(s, err)

	c := &connection{scenario: s}
	var answers [2]wiretest.Event
	for side, socket := range []net.Conn{ours, theirs} {
		s.observer.closeAtEnd(socket)
		login := wiretest.As(s.rabbit.Username, s.rabbit.Password)
		change(&login)
		c.clients[side], answers[side].Method, err = wiretest.Open(socket, login)
		require.NoError(s, err)
	}
	require.Equal(s, normalize(answers[rabbit]), normalize(answers[standIn]))
	_, c.closed = answers[standIn].Method.(wire.ConnectionClose)
	s.conns = append(s.conns, c)
	return c
}

// write sends both servers the same bytes.
func (c *connection) write(b []byte) { c.writeEach(func(int) []byte { return b }) }

func (c *connection) writeEach(bytesFor func(side int) []byte) {
	for side, client := range c.clients {
		_, err := client.Write(bytesFor(side))
		require.NoError(c, err)
	}
}

// compare ends a step, and returns what the servers said in it.
func (s *scenario) compare() (said []wiretest.Event) {
	s.Helper()
	return s.compareBy(normalize)
}

func (s *scenario) compareBy(blur func(wiretest.Event) wiretest.Event) (said []wiretest.Event) {
	s.Helper()
	// The first round makes sure that the stand-in has read all it was sent, on every connection.
	heard := make([][]wiretest.Event, len(s.conns))
	for range min(len(s.conns), 2) {
		for i, c := range s.conns {
			heard[i] = append(heard[i], c.drainStandIn()...)
		}
	}
	for i, c := range s.conns {
		ours, theirs := heard[i], []wiretest.Event(nil)
		for range ours {
			e, err := c.next(rabbit)
			require.NoError(s, err, "the stand-in sent %#v\nRabbitMQ only %#v", ours, theirs)
			theirs = append(theirs, e)
		}
		require.Equal(s, arrange(theirs, blur), arrange(ours, blur), "expected is RabbitMQ, actual is the stand-in")
		c.answerCloses(ours)
		said = append(said, ours...)
	}
	for _, name := range s.watched {
		q, exists := s.standIn.Queue(name)
		s.observer.await(name, exists, q)
	}
	return said
}

// after lets time pass on both servers, and compares them.
func (s *scenario) after(d time.Duration) {
	s.Helper()
	time.Sleep(d)
	s.compare()
}

func (c *connection) drainStandIn() (events []wiretest.Event) {
	if !c.closed {
		_, err := c.clients[standIn].Write(wiretest.Frames(0, wire.ConnectionUpdateSecret{}))
		require.NoError(c, err)
	}
	for !c.closed {
		e, err := c.next(standIn)
		require.NoError(c, err)
		switch e.Method.(type) {
		case wire.ConnectionUpdateSecretOk:
			return events
		case wire.ConnectionClose, wire.ConnectionCloseOk:
			c.closed = true
		}
		events = append(events, e)
	}
	return events
}

func (c *connection) next(side int) (wiretest.Event, error) {
	e, err := c.clients[side].Next()
	if e.Content != nil && e.Content.ReplyTo != nil {
		c.replyTo[side] = *e.Content.ReplyTo
	}
	return e, err
}

func (c *connection) answerCloses(events []wiretest.Event) {
	for _, e := range events {
		if _, closed := e.Method.(wire.ChannelClose); closed {
			c.write(wiretest.Frames(e.Channel, wire.ChannelCloseOk{}))
		}
	}
}

func (c *connection) close() {
	c.Helper()
	c.write(wiretest.Frames(0, wire.ConnectionClose{}))
	c.compare()
}

// arrange keeps only the order that RabbitMQ fixes: among a channel's deliveries, among its
// returns and confirms, and among its other methods.
func arrange(events []wiretest.Event, blur func(wiretest.Event) wiretest.Event) (arranged []wiretest.Event) {
	stream := func(e wiretest.Event) int {
		first := 3 * int(e.Channel)
		switch e.Method.(type) {
		case wire.BasicDeliver:
			return first + 1
		case wire.BasicReturn, wire.BasicAck, wire.BasicNack:
			return first + 2
		}
		return first
	}
	for _, e := range events {
		arranged = append(arranged, blur(e))
	}
	slices.SortStableFunc(arranged, func(a, b wiretest.Event) int { return stream(a) - stream(b) })
	return arranged
}

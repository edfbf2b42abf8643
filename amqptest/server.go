// Package amqptest runs an AMQP 0-9-1 server inside a test, and behaves as RabbitMQ 4.2 does, or
// 4.3 on request. Code under test keeps its own client:
//
//	srv := amqptest.NewServer(t)
//	conn, err := amqp.Dial(srv.URL)
//
// It has exchanges of the four standard types, classic and quorum queues, confirms,
// transactions, TTLs, length limits, dead-lettering and priorities. A test can look at its
// queues and at what was published, make it fail in named ways, and run it under
// [testing/synctest], where an hour's TTL passes at once.
//
// Everything is kept in memory. docs/amqptest.md, in the repository, lists what is supported
// and each known difference from RabbitMQ.
package amqptest

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/mq/mq/amqptest/internal/broker"
	"github.com/mq/mq/amqptest/internal/protocol"
)

const (
	anyPort = "127.0.0.1:0"
	// listenHistory is how many publishes a server remembers if no test limits its life.
	listenHistory = 1000
)

// Server is a running stand-in for RabbitMQ. Its methods are safe for concurrent use.
type Server struct {
	// URL is what clients dial: amqp://guest:guest@127.0.0.1:port/.
	URL string

	broker     *broker.Broker
	host       *protocol.Host
	history    history
	listener   net.Listener // nil in a synctest bubble
	goroutines sync.WaitGroup
}

// NewServer starts a server on a free loopback port, and closes it when the test ends.
//
// Inside a [testing/synctest] bubble it opens no port, because waiting on a socket would keep
// the bubble's clock from moving. Clients there connect through [Server.Dial].
func NewServer(t testing.TB, opts ...Option) *Server {
	t.Helper()
	s := newServer(math.MaxInt, opts)
	t.Cleanup(s.Close)
	if !inBubble() {
		if err := s.listen(anyPort); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

// Listen starts a server that runs until [Server.Close]. The address is a loopback IP address
// or localhost, with a port: "127.0.0.1:5672", or "localhost:0" for any free one.
func Listen(address string, opts ...Option) (*Server, error) {
	s := newServer(listenHistory, opts)
	if err := s.listen(address); err != nil {
		return nil, err
	}
	return s, nil
}

// Close drops all connections and stops the server. Queues and published messages can still be
// looked at afterwards.
func (s *Server) Close() {
	if s.listener != nil {
		s.listener.Close()
	}
	s.host.Close()
	s.goroutines.Wait()
}

func newServer(historyLimit int, opts []Option) *Server {
	var set settings
	for _, opt := range opts {
		opt(&set)
	}
	s := &Server{URL: urlOf(anyPort), broker: broker.New(set.release), history: history{limit: historyLimit}}
	s.host = protocol.NewHost(s.broker, s.history.add)
	return s
}

func (s *Server) listen(address string) (err error) {
	if address, err = loopback(address); err == nil {
		s.listener, err = net.Listen("tcp", address)
	}
	if err != nil {
		return fmt.Errorf("amqptest: %w", err)
	}
	s.URL = urlOf(s.listener.Addr().String())
	s.goroutines.Go(s.accept)
	return nil
}

func (s *Server) accept() {
	for {
		switch socket, err := s.listener.Accept(); {
		case err == nil:
			s.host.Serve(socket)
		case errors.Is(err, net.ErrClosed):
			return
		default: // out of file descriptors, most likely
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// loopback returns address with its host as an IP address, so that no resolver has a say.
func loopback(address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", err
	}
	if host == "localhost" {
		host = "127.0.0.1"
	}
	if ip, err := netip.ParseAddr(host); err != nil || !ip.IsLoopback() {
		return "", fmt.Errorf("%q is not a loopback address such as 127.0.0.1:5672", address)
	}
	return net.JoinHostPort(host, port), nil
}

func urlOf(address string) string {
	u := url.URL{Scheme: "amqp", User: url.UserPassword(protocol.User, protocol.Password), Host: address, Path: "/"}
	return u.String()
}

// inBubble recognises synctest's clock, which alone has no monotonic reading.
func inBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal would ignore the monotonic reading
}

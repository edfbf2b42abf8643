package amqptest

import (
	"cmp"
	"regexp"
	"sync"

	"github.com/mq/mq/amqptest/internal/protocol"
)

// DropConnections cuts every connection without a closing handshake, as a network failure
// would. Unacknowledged messages are requeued, and exclusive queues deleted.
func (s *Server) DropConnections() { s.host.Drop() }

// Restart closes every connection with code 320, and keeps only what is durable: durable
// exchanges and queues, the bindings between them, persistent messages in classic queues and
// all messages in quorum queues. Clients can reconnect at once, to the same URL.
func (s *Server) Restart() { s.host.Restart() }

// NackNextPublishes drops the next n messages that are published on channels in confirm mode,
// and answers each with basic.nack. It replaces what is left of an earlier call.
func (s *Server) NackNextPublishes(n int) { s.host.Nack(n) }

// BlockPublishers acts as a memory alarm until unblock is called. A connection that publishes
// is sent connection.blocked, and nothing more is read from it; the others carry on.
func (s *Server) BlockPublishers() (unblock func()) {
	s.host.Block()
	return sync.OnceFunc(s.host.Unblock)
}

// SetPermissions limits what clients may do from now on, as rabbitmqctl set_permissions does. Each
// argument is a regular expression for the names of exchanges and queues, where "" matches none.
// A request that is not permitted closes its channel with code 403. It panics on a bad expression.
func (s *Server) SetPermissions(configure, write, read string) {
	compile := func(names string) *regexp.Regexp { return regexp.MustCompile(cmp.Or(names, "^$")) }
	s.host.SetPermissions(protocol.Permissions{Configure: compile(configure), Write: compile(write), Read: compile(read)})
}

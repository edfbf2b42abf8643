// Package protocol speaks the server's side of AMQP 0-9-1 for a [broker.Broker].
//
// Each connection has a goroutine that reads and one that writes. All state, here as in the
// broker, is touched only inside [broker.Broker.Do], and nothing blocks there: replies go to
// the connection's outbox.
package protocol

import (
	"net"
	"sync"

	"github.com/mq/mq/amqptest/internal/broker"
	"github.com/mq/mq/amqptest/internal/wire"
)

// Host serves connections, and has the faults that a test has asked for. Its methods are safe for
// concurrent use, since they take the broker's lock.
type Host struct {
	broker    *broker.Broker
	onPublish func(*broker.Message)

	connections map[*connection]struct{}
	goroutines  sync.WaitGroup
	closed      bool

	permissions *Permissions // nil if all is permitted

	nacksDue int // publishes still to be refused
	blocks   int // calls of Block not yet undone
}

// NewHost serves b. It calls onPublish, inside b.Do, with each message that it routes.
func NewHost(b *broker.Broker, onPublish func(*broker.Message)) *Host {
	return &Host{broker: b, onPublish: onPublish, connections: map[*connection]struct{}{}}
}

// Serve starts to serve a client. If the host is closed it closes the socket, and returns false.
func (h *Host) Serve(socket net.Conn) (accepted bool) {
	h.broker.Do(func() {
		if accepted = !h.closed; !accepted {
			socket.Close()
			return
		}
		c := newConnection(h, socket)
		h.connections[c] = struct{}{}
		h.goroutines.Go(c.read)
		h.goroutines.Go(c.write)
	})
	return accepted
}

// Close drops every connection, and waits for their goroutines.
func (h *Host) Close() {
	h.broker.Do(func() {
		h.closed = true
		h.dropAll()
		h.broker.Close()
	})
	h.goroutines.Wait()
}

// Drop closes every socket without a word.
func (h *Host) Drop() { h.broker.Do(h.dropAll) }

func (h *Host) dropAll() {
	for c := range h.connections {
		c.drop()
	}
}

// Restart closes every connection as a broker that shuts down does, and restarts the broker.
func (h *Host) Restart() {
	h.broker.Do(func() {
		for c := range h.connections {
			c.fail(wire.ConnectionForced.Errorf("broker forced connection closure with reason 'shutdown'"), nil)
		}
		h.broker.Restart()
	})
}

// Nack refuses the next n publishes on channels in confirm mode.
func (h *Host) Nack(n int) { h.broker.Do(func() { h.nacksDue = n }) }

// Block stalls each connection at its next publish, until Unblock has been called as often.
func (h *Host) Block() { h.broker.Do(func() { h.blocks++ }) }

// Unblock undoes one call of Block.
func (h *Host) Unblock() {
	h.broker.Do(func() {
		if h.blocks--; h.blocks == 0 {
			for c := range h.connections {
				c.setBlocked(false)
			}
		}
	})
}

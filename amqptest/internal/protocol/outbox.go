package protocol

import "github.com/mq/mq/amqptest/internal/wire"

// A client that does not read costs bounded memory: first its consumers get nothing more, and
// then its requests wait.
const (
	congestedSize = 1 << 20
	fullSize      = 32 << 20
)

// signal wakes a goroutine. Raising it never blocks.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// outbox holds the bytes that the writing goroutine has yet to take.
type outbox struct {
	pending []byte
	sealed  bool // nothing more will come
	filled  signal
}

func (o *outbox) congested() bool { return len(o.pending) >= congestedSize }
func (o *outbox) full() bool      { return len(o.pending) >= fullSize }

func (o *outbox) raw(b []byte) {
	o.pending = append(o.pending, b...)
	o.filled.raise()
}

func (o *outbox) method(channel uint16, m wire.Method) {
	o.pending = wire.AppendMethod(o.pending, channel, m)
	o.filled.raise()
}

func (o *outbox) message(channel uint16, m wire.Method, content *wire.Content, frameMax uint32) {
	o.method(channel, m)
	o.pending = wire.AppendContent(o.pending, channel, content, int(frameMax))
}

func (o *outbox) seal() {
	o.sealed = true
	o.filled.raise()
}

// write sends whatever has gathered in the outbox, in one call, until the outbox is sealed.
func (c *connection) write() {
	defer c.broker.Do(func() {
		c.drop()
		delete(c.connections, c)
	})
	var batch []byte
	for last := false; !last; {
		<-c.outbox.filled
		c.broker.Do(func() { batch, last = c.swapOutbox(batch[:0]), c.outbox.sealed })
		if len(batch) == 0 {
			continue
		}
		if _, err := c.socket.Write(batch); err != nil {
			return
		}
	}
}

// swapOutbox takes the pending bytes, and restarts what was waiting for room.
func (c *connection) swapOutbox(empty []byte) []byte {
	wasCongested, taken := c.outbox.congested(), c.outbox.pending
	c.outbox.pending = empty
	if wasCongested {
		c.retry.raise()
		for _, ch := range c.channels {
			ch.resumeConsumers()
		}
	}
	return taken
}

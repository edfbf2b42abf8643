package parity

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/amqptest"
	"github.com/mq/mq/amqptest/internal/wiretest"
)

// observer looks at RabbitMQ's queues from the side, and cleans up after a scenario.
type observer struct {
	t       *testing.T
	conn    *amqp.Connection
	ch      *amqp.Channel
	sockets []io.Closer
	names   []string // of the queues and exchanges that may exist
}

func newObserver(t *testing.T, uri amqp.URI) *observer {
	conn, err := amqp.Dial(uri.String())
	require.NoError(t, err)
	o := &observer{t: t, conn: conn}
	t.Cleanup(o.cleanUp)
	return o
}

func (o *observer) closeAtEnd(socket io.Closer) { o.sockets = append(o.sockets, socket) }

func (o *observer) channel() *amqp.Channel {
	if o.ch == nil || o.ch.IsClosed() {
		var err error
		o.ch, err = o.conn.Channel()
		require.NoError(o.t, err)
	}
	return o.ch
}

// await waits for RabbitMQ's queue to be like the stand-in's.
func (o *observer) await(name string, exists bool, q amqptest.Queue) {
	o.t.Helper()
	describe := func(exists bool, ready, consumers int) string {
		if q.Type == "quorum" { // its count takes in cancelled consumers and basic.get
			consumers = 0
		}
		return fmt.Sprintf("exists: %t, ready: %d, consumers: %d", exists, ready, consumers)
	}
	ours := describe(exists, len(q.Ready), q.Consumers)
	for deadline := time.Now().Add(wiretest.Timeout); ; time.Sleep(time.Millisecond) {
		state, err := o.channel().QueueDeclarePassive(name, false, false, false, false, nil)
		theirs := describe(err == nil, state.Messages, state.Consumers)
		if theirs == ours || time.Now().After(deadline) {
			require.Equal(o.t, theirs, ours, "queue %s; expected is RabbitMQ, actual is the stand-in", name)
			return
		}
	}
}

func (o *observer) cleanUp() {
	defer o.conn.Close()
	for _, socket := range o.sockets {
		socket.Close()
	}
	for _, name := range o.names {
		assert.NoError(o.t, o.channel().ExchangeDelete(name, false, false))
		_, err := o.channel().QueueDelete(name, false, false, false)
		// An exclusive queue is on its way out with its connection.
		if refusal, ok := errors.AsType[*amqp.Error](err); !ok || refusal.Code != amqp.ResourceLocked {
			assert.NoError(o.t, err)
		}
	}
}

package bench

import (
	"errors"
	"fmt"
	"math"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// natsBus is an embedded NATS server and its client, joined in memory with no socket. Its limits
// are lifted, since it would drop messages at them rather than slow the publisher.
type natsBus[T any] struct {
	server *server.Server
	conn   *nats.Conn
	codec  *codec[T]
	tuning natsTuning
	format format
	header nats.Header // of every message, if not nil

	unflushed struct{ messages, bytes int }
}

// A natsTuning helps NATS in some workloads only. Those run it both ways, and the faster counts.
type natsTuning struct {
	paced    bool // the publisher waits for the server now and then, which keeps its buffers small
	uncached bool // the server does not cache routes, which only costs when topics hardly repeat
}

func openNATS[T any]() bus[T] { return new(natsBus[T]) }

func tunedNATS[T any](tuning natsTuning) opener[T] {
	return func() bus[T] { return &natsBus[T]{tuning: tuning} }
}

func (b *natsBus[T]) start() error {
	s, err := server.NewServer(&server.Options{
		DontListen: true, NoLog: true, NoSigs: true, NoSystemAccount: true,
		MaxPayload: 8 << 20, MaxPending: math.MaxInt32, WriteDeadline: patience, NoSublistCache: b.tuning.uncached,
	})
	if err != nil {
		return err
	}
	s.Start()
	if !s.ReadyForConnections(patience) {
		s.Shutdown()
		return errors.New("NATS did not start")
	}
	conn, err := nats.Connect("", nats.InProcessServer(s), nats.NoReconnect())
	if err != nil {
		s.Shutdown()
		return fmt.Errorf("connecting to NATS: %w", err)
	}
	b.server, b.conn, b.codec = s, conn, newCodec[T](b.format)
	return nil
}

func (b *natsBus[T]) subscribe(pattern string, t *tally[T]) error {
	codec := newCodec[T](b.format)
	sub, err := b.conn.Subscribe(natsPattern(pattern), func(m *nats.Msg) {
		if b.header != nil && m.Header.Get(tenantHeader) != tenant {
			t.fail(errNoHeader)
		}
		codec.deliver(m.Data, t)
	})
	if err != nil {
		return err
	}
	return sub.SetPendingLimits(-1, -1)
}

func (b *natsBus[T]) publish(topic string, v T) error {
	data, err := b.codec.encode(v)
	if err != nil {
		return err
	}
	if b.tuning.paced && b.isAhead(len(data)) {
		if err := b.flush(); err != nil {
			return err
		}
	}
	if b.header != nil {
		return b.conn.PublishMsg(&nats.Msg{Subject: topic, Header: b.header, Data: data})
	}
	return b.conn.Publish(topic, data)
}

// isAhead counts a message, and reports whether it is time to wait for the server.
func (b *natsBus[T]) isAhead(size int) bool {
	u := &b.unflushed
	u.messages, u.bytes = u.messages+1, u.bytes+size
	if u.messages < buffer && u.bytes < 1<<20 {
		return false
	}
	u.messages, u.bytes = 0, 0
	return true
}

func (b *natsBus[T]) flush() error { return b.conn.FlushTimeout(patience) }

func (b *natsBus[T]) close() error {
	err := b.flush()
	b.conn.Close()
	b.server.Shutdown()
	b.server.WaitForShutdown()
	return err
}

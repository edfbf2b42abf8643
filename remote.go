package mq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/outbox"
	"github.com/mq/mq/internal/relay"
)

// WithDriver runs the bus on a broker or database, at least once, and closes d at shutdown. Values
// are encoded with [Msgpack] unless [WithCodec] says otherwise, and every subscription needs
// [WithGroup] or [WithPrivateQueue].
func WithDriver(d driver.Driver) Option {
	return busOption{"WithDriver", func(b *busSettings) error {
		b.driver = d
		return demand(d != nil, "the driver is nil")
	}}
}

// remote is the bus's side of a driver.
type remote struct {
	m         *MQ
	driver    driver.Driver
	published atomic.Uint64

	topology *semaphore.Weighted // queues are opened and deleted one at a time
	ctx      context.Context     // ends at shutdown
	cancel   context.CancelFunc
	feeds    sync.WaitGroup
	late     sync.Map // the ids of the delayed messages that were published during the shutdown
	private  sync.Map // the *inbox of each private queue that a feed holds, by the queue's name
}

func newRemote(m *MQ) *remote {
	r := &remote{m: m, driver: m.driver, topology: semaphore.NewWeighted(1)}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r
}

// explain puts a driver's error into the bus's terms.
func (r *remote) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case r.ctx.Err() != nil:
		return ErrMQClosed
	case errors.Is(err, driver.ErrNoQueue):
		return fmt.Errorf("%w: %w", ErrNoRoute, err)
	case errors.Is(err, driver.ErrConflict):
		return fmt.Errorf("%w: %w", ErrBadSubscription, err)
	case errors.Is(err, driver.ErrTooLarge):
		return fmt.Errorf("%w: %w", ErrTooLarge, err)
	}
	return fmt.Errorf("mq: %w", err)
}

func wireMessage(meta *Meta, e encoded) driver.Message {
	return driver.Message{
		ID: meta.ID(), Topic: meta.Topic, Key: meta.Key, Type: meta.Type(), Headers: meta.headerMap(),
		ContentType: e.contentType, Body: e.body,
	}
}

func wireMeta(msg *driver.Message) Meta {
	return restoreMeta(msg.ID, msg.Topic, msg.Key, msg.Type, msg.Headers)
}

func (r *remote) publish(ctx context.Context, msgs []Message[any]) error {
	out, bodies := make([]driver.Message, len(msgs)), make([]encoded, len(msgs))
	for i := range msgs {
		meta := &msgs[i].Meta
		var err error
		if bodies[i], err = r.m.encode(kindOf(reflect.TypeOf(msgs[i].Value)), msgs[i].Value); err != nil {
			return inBatchOf(len(msgs), i, err)
		}
		out[i] = wireMessage(meta, bodies[i])
		out[i].Due, out[i].Mandatory = meta.due(), meta.mandatory()
		if meta.delay() > 0 && !r.m.hub.Running() {
			r.late.Store(out[i].ID, true)
		}
	}
	if err := r.send(ctx, out); err != nil {
		return err
	}
	r.published.Add(uint64(len(msgs)))
	if r.m.defaults.observers != nil {
		for i := range msgs {
			r.m.emitPublish(&msgs[i].Meta, bodies[i], true)
		}
	}
	return nil
}

func (r *remote) send(ctx context.Context, msgs []driver.Message) error {
	return r.confirmed(ctx, func(ctx context.Context) error { return r.driver.Publish(ctx, msgs) })
}

// confirmed runs a call that sends messages, within the publish timeout.
func (r *remote) confirmed(ctx context.Context, send func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.m.publishTimeout, relay.CallTimeout))
	defer cancel()
	err := send(ctx)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("the broker has not confirmed the publish, but may have stored it: %w", err)
	}
	return r.explain(err)
}

// drain is a shutdown's wait. A group leaves its backlog on the broker, but a private queue dies
// with the bus, so it is emptied, and again for as long as handlers publish.
func (r *remote) drain(ctx context.Context) error {
	for {
		published := r.published.Load()
		var barriers errgroup.Group
		queues, _ := r.m.hub.Queues()
		for _, q := range queues {
			if f := inboxOf(q).currentFeed(); f != nil && f.Queue.Private && q.Stats().Handlers > 0 {
				barriers.Go(func() error { return f.CatchUp(ctx) })
			}
		}
		if err := cmp.Or(barriers.Wait(), r.m.hub.Wait(ctx)); err != nil || r.published.Load() == published {
			return err
		}
	}
}

func (r *remote) close() error {
	r.cancel()
	_ = r.topology.Acquire(context.Background(), 1) // no feed starts after this
	r.feeds.Wait()
	if err := r.driver.Close(); err != nil {
		return fmt.Errorf("mq: closing the driver: %w", err)
	}
	return nil
}

var errNoTransactions = fmt.Errorf("mq: the context carries a transaction from sqldb.InTx, but the bus does not run on sqldb, "+
	"so the message would outlive a rollback: %w", errors.ErrUnsupported)

// refusesTransaction reports whether ctx asks for a transaction that the bus cannot join.
func (m *MQ) refusesTransaction(ctx context.Context) bool {
	return outbox.Carries(ctx) && !m.takesTransactions
}

package rabbitmq

import (
	"context"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
)

// maxTransactions is how many batches a connection commits side by side.
const maxTransactions = 32

// A txChannel is a channel in transaction mode, which serves one batch at a time.
type txChannel struct {
	*amqp.Channel
	closes  <-chan *amqp.Error
	returns <-chan amqp.Return
}

// txChannels holds a place for each transaction. A place is nil until it has a channel to reuse.
type txChannels chan *txChannel

func newTxChannels() txChannels {
	places := make(txChannels, maxTransactions)
	for range maxTransactions {
		places <- nil
	}
	return places
}

// commit sends envelopes in a transaction, so that the broker routes none until it has them all.
func (c *client) commit(ctx context.Context, conn *connection, envelopes []envelope) (err error) {
	var t *txChannel
	select {
	case t = <-conn.txChannels:
	case <-ctx.Done():
		return fmt.Errorf("waiting for other batches: %w", ctx.Err())
	}
	defer func() {
		if failed := t; err != nil && t != nil {
			c.spawn(func() { failed.Close() }) // which rolls back
			t = nil
		}
		conn.txChannels <- t
	}()
	if t == nil || t.IsClosed() {
		if t, err = await(ctx, c, func() (*txChannel, error) { return c.newTxChannel(conn) }, func(t *txChannel) { t.Close() }); err != nil {
			return err
		}
	}
	for i := range envelopes {
		e := &envelopes[i]
		if err := conn.socket.awaitRoom(ctx); err != nil {
			return err
		}
		if t.Publish(e.exchange, e.key, e.mandatory, false, e.Publishing) != nil {
			break // the channel is closing, and the commit fails
		}
	}
	committing := t
	_, err = await(ctx, c, func() (any, error) { return nil, committing.commit(conn, c.namespace) }, nil)
	return err
}

func (c *client) newTxChannel(conn *connection) (*txChannel, error) {
	ch, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	d := declarer{ch: ch, err: ch.Tx()}
	if d.restoreExchanges(conn, c.namespace); d.err != nil {
		ch.Close()
		return nil, d.err
	}
	return &txChannel{ch, ch.NotifyClose(make(chan *amqp.Error, 1)), ch.NotifyReturn(make(chan amqp.Return))}, nil
}

func (t *txChannel) commit(conn *connection, n namespace) error {
	committed := make(chan error)
	go func() { committed <- t.TxCommit() }()
	var unrouted error
	for returns := t.returns; ; {
		select {
		case r, open := <-returns: // they all come before the commit's answer
			if !open {
				unrouted, returns = amqp.ErrClosed, nil
			} else if unrouted == nil {
				unrouted = n.unrouted(&r)
			}
		case err := <-committed:
			if err != nil {
				t.Close()
				return conn.explainClose(<-t.closes)
			}
			return unrouted
		}
	}
}

package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mq/mq/driver"
)

// maxNacks is how often a message that a queue has refused is sent again. Another process's private
// queue refuses what reaches it as it dies. But each try leaves a copy in the queues that took it.
const maxNacks = 2

var errNacked = errors.New("the broker did not take the message: a queue is full, or has lost its leader")

func (c *client) Publish(ctx context.Context, msgs []driver.Message) error {
	return failure(c.publish(ctx, msgs), "publishing")
}

func (c *client) publish(ctx context.Context, msgs []driver.Message) error {
	envelopes := make([]envelope, len(msgs))
	for i := range msgs {
		if len(msgs[i].Topic) > maxShortString {
			return fmt.Errorf("a topic has %d bytes, and the limit is %d", len(msgs[i].Topic), maxShortString)
		}
		envelopes[i] = c.namespace.envelope(&msgs[i])
	}
	return c.send(ctx, letterRoom, envelopes...)
}

// send returns once the envelopes are durable, and sends them again if a lost channel leaves that
// in doubt. Their properties must leave spare bytes of a frame unused.
func (c *client) send(ctx context.Context, spare int, envelopes ...envelope) error {
	nacks, shared := 0, len(envelopes) == 1
	return c.retry(ctx, func() error {
		p, err := c.publisher.get(ctx)
		if err != nil {
			return err
		}
		if err := c.awaitRepairs(ctx); err != nil {
			return err
		}
		if err := c.checkSizes(ctx, p.conn, envelopes, spare); err != nil {
			return err
		}
		if !shared {
			err = c.commit(ctx, p.conn, envelopes)
		} else if err = p.send(ctx, &envelopes[0]); isPermanent(err) {
			// The refusal may be of another caller's message. A channel of its own will tell.
			shared = false
			return fmt.Errorf("%w: %w", errInterrupted, err)
		}
		if isNoExchange(err) {
			c.noteDeletion()
		}
		if errors.Is(err, errNacked) && nacks < maxNacks {
			nacks++
			return fmt.Errorf("%w: %w", errInterrupted, err)
		}
		return err
	})
}

// A publisher is a channel in confirm mode. All callers share it, and each waits only for its own
// messages, so the broker confirms many with one write to disk.
type publisher struct {
	*amqp.Channel
	conn      *connection
	namespace namespace

	tickets  atomic.Uint64
	returned sync.Map      // ticket → *atomic.Pointer[amqp.Return], for each mandatory message on its way
	caughtUp chan struct{} // gives a value whenever all returns so far are recorded, or is closed
	closed   chan struct{}
	cause    error // set before closed is
}

func (c *client) openPublisher(ctx context.Context) (p *publisher, err error) {
	err = c.retry(ctx, func() error {
		conn, err := c.publishing.get(ctx)
		if err != nil {
			return err
		}
		p, err = await(ctx, c, func() (*publisher, error) { return c.newPublisher(conn) }, func(p *publisher) { p.Close() })
		return err
	})
	return p, err
}

func (c *client) newPublisher(conn *connection) (*publisher, error) {
	ch, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	p := &publisher{Channel: ch, conn: conn, namespace: c.namespace, caughtUp: make(chan struct{}), closed: make(chan struct{})}
	// Unbuffered, so that a return has been taken by the time that its confirm, which follows, is.
	returns, closes := ch.NotifyReturn(make(chan amqp.Return)), ch.NotifyClose(make(chan *amqp.Error, 1))
	c.spawn(func() {
		p.recordReturns(returns)
		p.cause = conn.explainClose(<-closes)
		close(p.closed)
	})
	d := declarer{ch: ch, err: ch.Confirm(false)}
	if d.restoreExchanges(conn, c.namespace); d.err != nil {
		ch.Close()
		return nil, d.err
	}
	return p, nil
}

func (p *publisher) recordReturns(returns <-chan amqp.Return) {
	defer close(p.caughtUp)
	for {
		select {
		case p.caughtUp <- struct{}{}:
		case r, open := <-returns:
			if !open {
				return
			}
			if result, awaited := p.returned.Load(text(r.Headers[headerReturn])); awaited {
				result.(*atomic.Pointer[amqp.Return]).Store(new(r))
			}
		}
	}
}

// send returns once the broker has confirmed e.
func (p *publisher) send(ctx context.Context, e *envelope) error {
	if err := p.conn.socket.awaitRoom(ctx); err != nil {
		return err
	}
	var returned *atomic.Pointer[amqp.Return]
	if e.mandatory {
		ticket := strconv.FormatUint(p.tickets.Add(1), 10)
		e.Headers[headerReturn], returned = ticket, new(atomic.Pointer[amqp.Return])
		p.returned.Store(ticket, returned)
		defer p.returned.Delete(ticket)
	}
	confirm, err := p.PublishWithDeferredConfirm(e.exchange, e.key, e.mandatory, false, e.Publishing)
	if err != nil {
		return p.whyClosed(ctx)
	}
	switch taken, err := confirm.WaitContext(ctx); {
	case err != nil:
		return fmt.Errorf("waiting for the broker to confirm: %w", err)
	case !taken && p.IsClosed():
		return p.whyClosed(ctx)
	case !taken:
		return errNacked
	case e.mandatory:
		<-p.caughtUp
		if r := returned.Load(); r != nil {
			return p.namespace.unrouted(r)
		}
	}
	return nil
}

func (p *publisher) whyClosed(ctx context.Context) error {
	select {
	case <-p.closed:
		return p.cause
	case <-ctx.Done():
		return ctx.Err()
	}
}

// explainClose returns the error of the publishes that were on a channel when it closed.
func (conn *connection) explainClose(cause *amqp.Error) error {
	if cause == nil {
		return amqp.ErrClosed
	}
	if strings.Contains(cause.Reason, "partial tx completion") {
		return errNacked
	}
	// The next try refuses only the message that was too large, and declares a deleted exchange again.
	if conn.sizes.learn(cause) || cause.Code == amqp.NotFound {
		return fmt.Errorf("%w: %w", errInterrupted, cause)
	}
	return cause
}

package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq/driver"
)

// renewEvery bounds how late a lost session is noticed, and drives the repairs. There are no leases.
const renewEvery = 250 * time.Millisecond

var errConsumerClosed = errors.New("the consumer is closed")

// A consumer is one session on a queue, which lasts no longer than its connection. It has no lock:
// each partition's deliveries belong to that partition's goroutine, which Receive and Ack reach through
// channels. So a slow request to the broker for one partition holds up no other.
type consumer struct {
	client *client
	conn   *connection
	queue  driver.Queue
	group  group
	direct string // the exchange of messages for this queue alone
	topics string // that of all others
	wide   wideBindings

	repairing chan struct{} // held by the goroutine that checks the routes, and guards rebindAt
	rebindAt  time.Time

	partitions []*partition
	wants      chan int               // a limit, for any partition that has messages
	answers    chan []driver.Delivery // which answers at once
	buffer     *spillBuffer

	live    context.Context // ends with the session, and its cause says why
	lose    context.CancelCauseFunc
	started sync.Once
	running errgroup.Group
}

func (c *client) Open(ctx context.Context, q driver.Queue) (driver.Consumer, error) {
	if q.Partitions < 1 || q.Partitions > driver.Shards || q.Partitions > 1 && (q.Private || q.Unordered) {
		return nil, fmt.Errorf("rabbitmq: %q cannot have %d partitions", q.Name, q.Partitions)
	}
	g := c.namespace.group(q.Name)
	var opened *consumer
	err := c.retry(ctx, func() error {
		conn, err := c.consuming.get(ctx)
		if err != nil {
			return err
		}
		opened, err = await(ctx, c, func() (*consumer, error) { return c.openOn(conn, g, q) }, func(abandoned *consumer) { _ = abandoned.leave() })
		// A private queue is locked by a connection whose end the broker has yet to notice.
		if q.Private && refusedWith(err, amqp.ResourceLocked) || isNoExchange(err) {
			return fmt.Errorf("%w: %w", errInterrupted, err)
		}
		return err
	})
	if err != nil {
		return nil, failure(err, "opening %q", q.Name)
	}
	return opened, nil
}

func (c *client) openOn(conn *connection, g group, q driver.Queue) (opened *consumer, err error) {
	err = conn.withChannel(func(ch *amqp.Channel) error {
		d := &declarer{ch: ch}
		if c.declare(conn, d, g, &q); d.err == nil {
			opened = newConsumer(c, conn, g, q, nextRebind(d))
		}
		return d.err
	})
	if err != nil && q.Private {
		_ = conn.withChannel(g.deletePrivate) // it may have some of its bindings, and would fill up
	}
	return opened, err
}

func newConsumer(client *client, conn *connection, g group, q driver.Queue, rebindAt time.Time) *consumer {
	c := &consumer{
		client: client, conn: conn, queue: q, group: g, direct: g.direct(), topics: g.topics(), wide: newWideBindings(q.Patterns),
		repairing: make(chan struct{}, 1), rebindAt: rebindAt,
		wants: make(chan int), answers: make(chan []driver.Delivery, 1), buffer: newSpillBuffer(bufferBytes, conn.socket),
	}
	c.live, c.lose = context.WithCancelCause(client.life)
	for i := range q.Partitions {
		p := &partition{consumer: c, index: i, name: g.partition(i), wanted: make(chan bool), acks: make(chan []uint64)}
		if q.Private {
			p.name = g.private()
		}
		c.partitions = append(c.partitions, p)
	}
	return c
}

// prefetch is a window for the bus, and one to refill it from.
func (c *consumer) prefetch() int { return min(max(2*c.queue.Window, 1), maxPrefetch) }

func (c *consumer) start() {
	run := func(part func() error) {
		c.running.Go(func() error {
			err := part()
			if err != nil {
				c.lose(err)
			}
			return err
		})
	}
	sole := len(c.partitions) == 1
	for _, p := range c.partitions {
		run(func() error { return p.run(c.live, sole) })
	}
	if !sole {
		run(c.balance)
	}
	c.client.spawn(func() { _ = c.running.Wait() })
}

// lost returns why the session has ended, or nil.
func (c *consumer) lost() error {
	if c.conn.IsClosed() {
		c.lose(amqp.ErrClosed)
	}
	return failure(context.Cause(c.live), "consuming %q", c.queue.Name)
}

func (c *consumer) Receive(ctx context.Context, limit int) ([]driver.Delivery, error) {
	c.started.Do(c.start)
	for {
		if err := c.lost(); err != nil {
			return nil, err
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		select {
		case c.wants <- max(limit, 1):
			if got := <-c.answers; len(got) > 0 {
				return got, nil
			}
		case <-c.live.Done():
		case <-ctx.Done():
		}
	}
}

func (c *consumer) Ack(ctx context.Context, receipts []driver.Receipt) error {
	var tags [driver.Shards][]uint64
	for _, r := range receipts {
		i, tag := splitReceipt(r)
		tags[i] = append(tags[i], tag)
	}
	for i, p := range c.partitions {
		if tags[i] == nil {
			continue
		}
		select {
		case p.acks <- tags[i]:
		case <-c.live.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return c.lost()
}

func (c *consumer) Renew(context.Context) (time.Duration, error) {
	err := c.lost()
	if err == nil {
		c.repair()
	}
	return renewEvery, err
}

func (c *consumer) Close(ctx context.Context) error {
	c.lose(errConsumerClosed) // at once, even if ctx has ended
	left := make(chan error, 1)
	c.client.spawn(func() { left <- c.leave() })
	select {
	case err := <-left:
		return failure(err, "leaving %q", c.queue.Name)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *consumer) leave() error {
	c.lose(errConsumerClosed)
	c.started.Do(func() {})
	err := c.running.Wait()
	c.buffer.close()
	c.repairing <- struct{}{} // no binding is made after this
	<-c.repairing
	if c.queue.Private {
		if c.conn.IsClosed() {
			return nil // and the queue with it
		}
		return c.conn.withChannel(c.group.deletePrivate)
	}
	if errors.Is(err, driver.ErrNoQueue) {
		return nil // there is nothing to give back
	}
	return err
}

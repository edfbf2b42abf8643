package memdriver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/mq/mq/driver"
)

type conn struct {
	*Broker
	closed bool // under mu
}

// Connect returns a new connection.
func (b *Broker) Connect() driver.Driver { return &conn{Broker: b} }

// errNotYet has a call wait for the broker's next change.
var errNotYet = errors.New("not yet")

// call runs the method's hook, and then try, under the lock, until it has an answer.
func (c *conn) call(ctx context.Context, op Op, try func() error) error {
	c.mu.Lock()
	hook := c.hooks[op]
	c.mu.Unlock()
	if hook != nil {
		if err := hook(ctx); err != nil {
			return err
		}
	}
	for ctx.Err() == nil {
		changed, err := c.attempt(try)
		if !errors.Is(err, errNotYet) {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (c *conn) attempt(try func() error) (changed <-chan struct{}, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, ErrClosed
	}
	if err = try(); err == nil {
		c.announce()
	}
	return c.changed, err
}

// whenUp is call for a method that waits while the broker is stopped.
func (c *conn) whenUp(ctx context.Context, op Op, try func() error) error {
	return c.call(ctx, op, func() error {
		if c.down {
			return errNotYet
		}
		return try()
	})
}

func clone(msg driver.Message) driver.Message {
	msg.Body, msg.Headers = bytes.Clone(msg.Body), maps.Clone(msg.Headers)
	return msg
}

func (c *conn) Publish(ctx context.Context, msgs []driver.Message) error {
	return c.whenUp(ctx, Publish, func() error { return c.store(msgs) })
}

func (b *Broker) store(msgs []driver.Message) error {
	queues := make([][]*queue, len(msgs))
	for i := range msgs {
		msg := &msgs[i]
		if b.cfg.MaxBody > 0 && len(msg.Body) > b.cfg.MaxBody {
			return fmt.Errorf("%w of %d bytes", driver.ErrTooLarge, b.cfg.MaxBody)
		}
		if queues[i] = b.route(msg); queues[i] == nil && (msg.Mandatory || msg.Queue != "") {
			return driver.ErrNoQueue
		}
	}
	for i, msg := range msgs {
		b.serial++
		for _, q := range queues[i] {
			q.add(driver.Delivery{Message: clone(msg), Receipt: b.serial, Routed: !b.cfg.Sloppy})
		}
	}
	return nil
}

func (b *Broker) route(msg *driver.Message) (queues []*queue) {
	for name, q := range b.queues {
		if msg.Queue == name || msg.Queue == "" && (b.cfg.Sloppy || q.matches(msg.Topic)) {
			queues = append(queues, q)
		}
	}
	return queues
}

func (c *conn) Open(ctx context.Context, spec driver.Queue) (opened driver.Consumer, err error) {
	err = c.whenUp(ctx, Open, func() error {
		q := c.queues[spec.Name]
		if q == nil {
			q = newQueue(spec)
			c.queues[spec.Name] = q
		}
		if !slices.Equal(q.Patterns, spec.Patterns) || q.Partitions != spec.Partitions || q.Unordered != spec.Unordered {
			return driver.ErrConflict
		}
		opened = newConsumer(c, q, spec.Capacity)
		return nil
	})
	return opened, err
}

func (c *conn) Delete(ctx context.Context, name string) error {
	return c.whenUp(ctx, Delete, func() error {
		q := c.queues[name]
		if q == nil {
			return driver.ErrNoQueue
		}
		delete(c.queues, name)
		for other := range c.consumers {
			if other.queue == q {
				other.release(driver.ErrNoQueue)
			}
		}
		return nil
	})
}

func (c *conn) Bury(ctx context.Context, letter driver.Letter) error {
	return c.whenUp(ctx, Bury, func() error {
		if !slices.ContainsFunc(c.letters, func(l driver.Letter) bool { return l.Ref == letter.Ref }) {
			letter.Message = clone(letter.Message)
			c.letters = append(c.letters, letter)
		}
		return nil
	})
}

func (c *conn) Letters(ctx context.Context, subscription string, limit int) (found []driver.Letter, err error) {
	err = c.whenUp(ctx, Letters, func() error {
		for _, l := range c.letters {
			if (subscription == "" || l.Subscription == subscription) && (limit == 0 || len(found) < limit) {
				l.Message = clone(l.Message)
				found = append(found, l)
			}
		}
		return nil
	})
	return found, err
}

func (c *conn) Forget(ctx context.Context, letters []driver.Letter) error {
	refs := make(map[string]bool)
	for _, l := range letters {
		refs[l.Ref] = true
	}
	return c.whenUp(ctx, Forget, func() error {
		c.letters = slices.DeleteFunc(c.letters, func(l driver.Letter) bool { return refs[l.Ref] })
		return nil
	})
}

func (c *conn) Redrive(ctx context.Context, letters []driver.Letter) (leftOut []string, err error) {
	err = c.whenUp(ctx, Redrive, func() error {
		for _, l := range letters {
			i := slices.IndexFunc(c.letters, func(stored driver.Letter) bool { return stored.Ref == l.Ref })
			if i < 0 {
				leftOut = append(leftOut, l.Ref)
				continue
			}
			if err := c.store([]driver.Message{l.Message}); err != nil {
				return err
			}
			c.letters = slices.Delete(c.letters, i, i+1)
		}
		return nil
	})
	return leftOut, err
}

// Close fails if the bus has broken its side of the contract.
func (c *conn) Close() (err error) {
	c.change(func() {
		if c.closed {
			err = ErrClosed
		}
		c.closed = true
		for open := range c.consumers {
			if open.conn == c {
				err = fmt.Errorf("memdriver: a consumer of %q has not been closed", open.queue.Name)
			}
		}
	})
	return err
}

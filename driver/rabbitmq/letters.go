package rabbitmq

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mq/mq/driver"
)

// All dead letters of a namespace are in one queue, with a single active consumer. To look at them,
// a process waits for its turn, reads them all, and gives back those that are to stay.

func (n namespace) declareLetters(ch *amqp.Channel) error {
	d := declarer{ch: ch}
	d.exchange(n.direct(), amqp.ExchangeDirect, "")
	d.quorumQueue(n.letters(), true)
	d.bindQueue(n.letters(), n.letters(), n.direct(), nil)
	return d.err
}

func (c *client) Bury(ctx context.Context, l driver.Letter) error {
	e := c.namespace.letterEnvelope(&l)
	err := c.send(ctx, brokerRoom, e)
	if errors.Is(err, driver.ErrNoQueue) {
		if err = c.manage(ctx, c.namespace.declareLetters); err == nil {
			err = c.send(ctx, brokerRoom, e)
		}
	}
	return failure(err, "storing a dead letter")
}

func (c *client) Letters(ctx context.Context, subscription string, limit int) ([]driver.Letter, error) {
	var found []ranked[driver.Letter]
	err := c.retry(ctx, func() error {
		found = nil
		return c.sweepLetters(ctx, func(d *amqp.Delivery) (remove bool) {
			if subscription == "" || text(d.Headers[headerSubscription]) == subscription {
				found = append(found, ranked[driver.Letter]{letter(d), timesReturned(d)})
			}
			if limit > 0 && len(found)/2 > limit {
				found = oldest(found, limit)
			}
			return false
		}, nil)
	})
	if err != nil {
		return nil, failure(err, "listing dead letters")
	}
	var letters []driver.Letter
	for _, r := range oldest(found, limit) {
		letters = append(letters, r.value)
	}
	return letters, nil
}

// oldest sorts the letters, and keeps up to limit, each once.
func oldest(found []ranked[driver.Letter], limit int) []ranked[driver.Letter] {
	restoreOrder(found)
	seen := make(map[string]bool)
	return slices.DeleteFunc(found, func(r ranked[driver.Letter]) bool {
		if seen[r.value.Ref] || limit > 0 && len(seen) == limit {
			return true
		}
		seen[r.value.Ref] = true
		return false
	})
}

func (c *client) Forget(ctx context.Context, letters []driver.Letter) error {
	if len(letters) == 0 {
		return nil
	}
	refs := make(map[string]bool, len(letters))
	for i := range letters {
		refs[letters[i].Ref] = true
	}
	return failure(c.retry(ctx, func() error {
		return c.sweepLetters(ctx, func(d *amqp.Delivery) bool { return refs[text(d.Headers[headerRef])] }, nil)
	}), "removing dead letters")
}

// Redrive sends the letters while it has the turn, so that no other process can find them meanwhile.
func (c *client) Redrive(ctx context.Context, letters []driver.Letter) (leftOut []string, err error) {
	if len(letters) == 0 {
		return nil, nil
	}
	wanted := make(map[string]bool, len(letters))
	for i := range letters {
		wanted[letters[i].Ref] = true
	}
	sent := make(map[string]bool) // outlasts a sweep that is interrupted before it has removed them
	err = c.retry(ctx, func() error {
		stored := make(map[string]bool)
		return c.sweepLetters(ctx, func(d *amqp.Delivery) bool {
			ref := text(d.Headers[headerRef])
			if wanted[ref] {
				stored[ref] = true
			}
			return wanted[ref]
		}, func() error { return c.sendBack(ctx, letters, stored, sent) })
	})
	if err != nil {
		return nil, failure(err, "redriving dead letters")
	}
	for i := range letters {
		if !sent[letters[i].Ref] {
			leftOut = append(leftOut, letters[i].Ref)
		}
	}
	return leftOut, nil
}

// sendBack publishes, once each, the letters whose Refs are stored and not yet sent, and notes them as sent.
func (c *client) sendBack(ctx context.Context, letters []driver.Letter, stored, sent map[string]bool) error {
	var msgs []driver.Message
	sending := make(map[string]bool)
	for i := range letters {
		if ref := letters[i].Ref; stored[ref] && !sent[ref] && !sending[ref] {
			msgs, sending[ref] = append(msgs, letters[i].Message), true
		}
	}
	if len(msgs) == 0 {
		return nil
	}
	err := c.publish(ctx, msgs)
	if err == nil {
		maps.Copy(sent, sending)
	}
	return err
}

// sweepLetters shows every letter to visit, in the caller's goroutine, and removes those that it asks
// to. Just before that it calls prepare, unless nil, whose error leaves all letters stored.
func (c *client) sweepLetters(ctx context.Context, visit func(*amqp.Delivery) (remove bool), prepare func() error) error {
	conn, err := c.consuming.get(ctx)
	if err != nil {
		return err
	}
	cc, err := await(ctx, c, func() (*channelConsumer, error) {
		if err := conn.withChannel(c.namespace.declareLetters); err != nil {
			return nil, err
		}
		return openChannelConsumer(conn, c.namespace.letters(), prefetchBytes, false)
	}, func(cc *channelConsumer) { cc.ch.Close() })
	if err != nil {
		return err
	}
	// step does what may block. After a failure, the channelConsumer is touched only to close its channel.
	step := func(do func() error) error {
		_, err := await(ctx, c, func() (any, error) { return nil, do() }, nil)
		return err
	}
	defer c.spawn(func() { cc.ch.Close() })

	id := rand.Text()
	var removed []uint64
	// Whoever has the turn removes all fences, so one is sent whenever nothing comes.
	idle := time.NewTimer(0)
	defer idle.Stop()
	for err == nil {
		select {
		case d, open := <-cc.deliveries:
			if !open {
				return fmt.Errorf("%w: %w", errInterrupted, step(cc.whyClosed))
			}
			cc.record(&d)
			fence, isFence := d.Headers[headerFence]
			if isFence || visit(&d) {
				removed = append(removed, d.DeliveryTag)
			}
			if text(fence) == id && !d.Redelivered {
				if prepare != nil {
					if err := prepare(); err != nil {
						return err
					}
				}
				return step(func() error { return errors.Join(cc.ack(removed...), cc.close()) })
			}
			if cc.full() {
				err = step(func() error { return cc.extend(sweepPrefetch) })
			}
		case <-idle.C:
			err = c.send(ctx, brokerRoom, c.namespace.fence(cc.queue, id))
			idle.Reset(4 * fenceAfter)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

package natsjs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mq/mq/driver"
)

// This file is what a consumer tells the server about the messages that it holds.

func (c *consumer) Ack(ctx context.Context, receipts []driver.Receipt) error {
	if c.kind == private {
		return nil
	}
	holdings := make([]holding, 0, len(receipts))
	c.mu.Lock()
	for _, receipt := range receipts {
		if h, ok := c.held[receipt]; ok {
			holdings = append(holdings, h)
		}
	}
	c.mu.Unlock()
	if err := c.link.answer(ctx, holdings, acknowledge); err != nil {
		return c.fail(ctx, err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, receipt := range receipts {
		if h, ok := c.held[receipt]; ok {
			delete(c.held, receipt)
			h.from.unacked--
			if c.member != nil {
				c.member.noteAck(h.from, receipt)
			}
		}
	}
	return nil
}

// The answers to a delivery.
var (
	acknowledge []byte
	stillBusy   = []byte("+WPI")
	giveBack    = []byte("-NAK")
)

// answer returns once the server has acted on an answer to each message. A JetStream consumer takes
// answers in order, so only the last of each partition needs confirming.
func (l *link) answer(ctx context.Context, holdings []holding, verdict []byte) error {
	latest := make(map[*partition]string)
	for _, h := range holdings {
		if earlier, ok := latest[h.from]; ok {
			if err := l.send(&nats.Msg{Subject: earlier, Data: verdict}); err != nil {
				return err
			}
		}
		latest[h.from] = h.ack
	}
	last := make([]nats.Msg, 0, len(latest))
	for _, subject := range latest {
		last = append(last, nats.Msg{Subject: subject, Data: verdict})
	}
	_, err := l.confirm(ctx, last)
	return err
}

// holdings returns all that is unacknowledged, oldest first.
func (c *consumer) holdings() []holding {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := make([]holding, 0, len(c.held))
	for _, receipt := range slices.Sorted(maps.Keys(c.held)) {
		all = append(all, c.held[receipt])
	}
	return all
}

func (c *consumer) Renew(ctx context.Context) (time.Duration, error) {
	defer signal(c.changed) // a pull may be overdue
	if err := c.briefly(ctx, c.renew); err != nil {
		return 0, c.fail(ctx, err)
	}
	return c.tick, nil
}

// briefly runs op for no longer than the hold lasts, or a lease.
func (c *consumer) briefly(ctx context.Context, op func(context.Context) error) error {
	if c.live.Err() != nil {
		return context.Cause(c.live)
	}
	ctx, cancel := within(ctx, c.live)
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, c.link.lease)
	defer cancel()
	return op(ctx)
}

func (c *consumer) renew(ctx context.Context) (err error) {
	switch c.kind {
	case ordered:
		err = c.member.renew(ctx)
	case unordered:
		err = c.link.answer(ctx, c.holdings(), stillBusy)
	case private:
		err = c.link.keepAlive(c.link.ns.messageStream(), consumerName(c.token, 0))
	}
	if err != nil {
		return err
	}
	// Looking at one partition after another also shows whether the queue is still there.
	c.audits++
	number := c.audits % c.queue.Partitions
	info, err := c.link.partitionInfo(ctx, c.queue.Name, number)
	if c.kind == private && passing(err) && c.live.Err() == nil {
		return nil // it has no lease to lose, and a later renewal sees whatever it has missed
	}
	if err != nil || c.kind == unordered {
		return err
	}
	return c.audit(number, info)
}

func (c *consumer) Close(ctx context.Context) error {
	c.lose(errors.New("the consumer is closed"))
	c.running.Wait()
	c.stopReading(ctx)
	err := c.driver.do(ctx, fmt.Sprintf("leaving the queue %q", c.queue.Name), func(ctx context.Context, l *link) error {
		switch c.kind {
		case ordered:
			return c.member.leave(ctx, l)
		case unordered:
			return l.answer(ctx, c.holdings(), giveBack)
		default:
			return l.deleteQueue(ctx, c.queue.Name)
		}
	})
	if errors.Is(err, driver.ErrNoQueue) || c.kind == unordered && errors.Is(err, nats.ErrNoResponders) {
		return nil
	}
	return err
}

// stopReading waits for the messages that are on their way, if they have to be given back one by one.
func (c *consumer) stopReading(ctx context.Context) {
	c.mu.Lock()
	partitions := slices.Collect(maps.Values(c.partitions))
	c.mu.Unlock()
	for _, p := range partitions {
		drained := make(chan struct{})
		p.sub.SetClosedHandler(func(string) { close(drained) })
		if c.kind == unordered && p.sub.Drain() == nil {
			select {
			case <-drained:
			case <-ctx.Done():
			case <-c.link.life.Done():
			}
		}
		_ = p.sub.Unsubscribe() // it fails only if the subscription has ended
	}
}

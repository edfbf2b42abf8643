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
	pendingAcks := make([]pendingAck, 0, len(receipts))
	c.mu.Lock()
	for _, receipt := range receipts {
		if owed, ok := c.pending[receipt]; ok {
			pendingAcks = append(pendingAcks, owed)
		}
	}
	c.mu.Unlock()
	if err := c.link.answer(ctx, pendingAcks, acknowledge); err != nil {
		return c.fail(ctx, err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, receipt := range receipts {
		if owed, ok := c.pending[receipt]; ok {
			delete(c.pending, receipt)
			owed.from.unacked--
			if c.member != nil {
				c.member.noteAck(owed.from, receipt)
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
func (l *link) answer(ctx context.Context, pendingAcks []pendingAck, verdict []byte) error {
	latest := make(map[*partition]string)
	for _, owed := range pendingAcks {
		if earlier, ok := latest[owed.from]; ok {
			if err := l.send(&nats.Msg{Subject: earlier, Data: verdict}); err != nil {
				return err
			}
		}
		latest[owed.from] = owed.ack
	}
	last := make([]nats.Msg, 0, len(latest))
	for _, subject := range latest {
		last = append(last, nats.Msg{Subject: subject, Data: verdict})
	}
	_, err := l.confirm(ctx, last)
	return err
}

// pendingAcks returns all that is unacknowledged, oldest first.
func (c *consumer) pendingAcks() []pendingAck {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := make([]pendingAck, 0, len(c.pending))
	for _, receipt := range slices.Sorted(maps.Keys(c.pending)) {
		all = append(all, c.pending[receipt])
	}
	return all
}

func (c *consumer) Renew(ctx context.Context) (time.Duration, error) {
	defer signal(c.changed) // a pull may be overdue
	if err := c.withinSession(ctx, c.renew); err != nil {
		return 0, c.fail(ctx, err)
	}
	return c.tick, nil
}

// withinSession runs op for no longer than the session lasts, or a lease.
func (c *consumer) withinSession(ctx context.Context, op func(context.Context) error) error {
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
		err = c.link.answer(ctx, c.pendingAcks(), stillBusy)
	case private:
		err = c.link.keepAlive(c.link.ns.messageStream(), consumerName(c.token, 0))
	}
	if err != nil {
		return err
	}
	// Looking at one partition after another also shows whether the queue is still there.
	c.renewals++
	number := c.renewals % c.queue.Partitions
	info, err := c.link.partitionInfo(ctx, c.queue.Name, number)
	if c.kind == private && isTransient(err) && c.live.Err() == nil {
		return nil // it has no lease to lose, and a later renewal sees whatever it has missed
	}
	if err != nil || c.kind == unordered {
		return err
	}
	return c.checkDelivered(number, info)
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
			return l.answer(ctx, c.pendingAcks(), giveBack)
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

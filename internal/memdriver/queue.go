package memdriver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/matcher"
)

// A queue and its consumers are guarded by the broker's lock.
type queue struct {
	driver.Queue
	patterns   *matcher.Trie[struct{}]
	partitions []partition
	receivers  []*consumer // those that compete, oldest first
}

type partition struct {
	waiting []driver.Delivery // by receipt, which counts publishes
	out     int               // delivered and not acknowledged
	owner   *consumer         // of those
}

func newQueue(spec driver.Queue) *queue {
	q := &queue{Queue: spec, patterns: matcher.New[struct{}](), partitions: make([]partition, spec.Partitions)}
	for _, pattern := range spec.Patterns {
		q.patterns.Add(pattern, struct{}{})
	}
	return q
}

func (q *queue) matches(topic string) bool { return len(q.patterns.Match(topic, nil)) > 0 }

func (q *queue) partitionOf(d *driver.Delivery) *partition {
	return &q.partitions[d.Shard()%q.Partitions]
}

func (q *queue) add(d driver.Delivery) {
	p := q.partitionOf(&d)
	p.waiting = append(p.waiting, d)
}

// oldestFor returns the partition with the oldest message that c may have, or nil.
func (q *queue) oldestFor(c *consumer) (oldest *partition) {
	for i := range q.partitions {
		p := &q.partitions[i]
		owner := p.owner
		if p.out == 0 {
			owner = q.receivers[i%len(q.receivers)]
		}
		if (q.Unordered || owner == c) && len(p.waiting) > 0 && (oldest == nil || byAge(p.waiting[0], oldest.waiting[0]) < 0) {
			oldest = p
		}
	}
	return oldest
}

func byAge(a, b driver.Delivery) int { return cmp.Compare(a.Receipt, b.Receipt) }

const maxReceive = 8 << 20 // bytes

type consumer struct {
	conn     *conn
	queue    *queue
	capacity int
	held     map[driver.Receipt]driver.Delivery
	lease    *time.Timer
	lost     error
}

func newConsumer(conn *conn, q *queue, capacity int) *consumer {
	c := &consumer{conn: conn, queue: q, capacity: capacity, held: make(map[driver.Receipt]driver.Delivery)}
	c.lease = time.AfterFunc(conn.cfg.Lease, func() { conn.change(func() { c.release(ErrExpired) }) })
	conn.consumers[c] = true
	return c
}

// release ends the hold, and gives its messages back.
func (c *consumer) release(cause error) {
	if c.lost != nil {
		return
	}
	c.lost = cause
	c.lease.Stop()
	q := c.queue
	q.receivers = slices.DeleteFunc(q.receivers, func(other *consumer) bool { return other == c })
	for _, d := range c.held {
		q.partitionOf(&d).out--
		q.add(d)
	}
	for i := range q.partitions {
		slices.SortFunc(q.partitions[i].waiting, byAge)
	}
	if q.Private && c.conn.queues[q.Name] == q {
		delete(c.conn.queues, q.Name)
	}
}

// holding is conn.call for a method that needs the hold.
func (c *consumer) holding(ctx context.Context, op Op, try func() error) error {
	return c.conn.call(ctx, op, func() error {
		if c.lost != nil {
			return c.lost
		}
		return try()
	})
}

func (c *consumer) Receive(ctx context.Context, limit int) (got []driver.Delivery, err error) {
	err = c.holding(ctx, Receive, func() error {
		q := c.queue
		if !slices.Contains(q.receivers, c) {
			q.receivers = append(q.receivers, c)
			c.conn.announce() // partitions are dealt anew
		}
		for size := 0; len(got) < limit && len(c.held) < c.capacity && size < maxReceive; {
			p := q.oldestFor(c)
			if p == nil {
				break
			}
			d := p.waiting[0]
			p.waiting, p.out, p.owner = p.waiting[1:], p.out+1, c
			c.held[d.Receipt] = d
			size += len(d.Body)
			got = append(got, driver.Delivery{Message: clone(d.Message), Receipt: d.Receipt, Routed: d.Routed})
		}
		if got == nil {
			return errNotYet
		}
		return nil
	})
	return got, err
}

func (c *consumer) Ack(ctx context.Context, receipts []driver.Receipt) error {
	return c.holding(ctx, Ack, func() error {
		for _, r := range receipts {
			d, ok := c.held[r]
			if !ok {
				panic(fmt.Sprintf("memdriver: receipt %d is not this consumer's to acknowledge", r))
			}
			delete(c.held, r)
			c.queue.partitionOf(&d).out--
		}
		return nil
	})
}

func (c *consumer) Renew(ctx context.Context) (time.Duration, error) {
	lease := c.conn.cfg.Lease
	return lease / 3, c.holding(ctx, Renew, func() error {
		c.lease.Reset(lease)
		return nil
	})
}

// Close lets go even if it fails.
func (c *consumer) Close(ctx context.Context) error {
	defer c.conn.change(func() {
		c.release(ErrClosed)
		delete(c.conn.consumers, c)
	})
	return c.conn.call(ctx, Leave, func() error { return nil })
}

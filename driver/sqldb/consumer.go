package sqldb

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mq/mq/driver"
)

const (
	// A fetch ends at this many messages, or with the one that passes this many bytes.
	maxFetch   = 4096
	fetchBytes = 4 << 20
	// A consumer reviews its session at most every reviewInterval. After idleInterval it looks without
	// its signal, in case a notification was lost.
	reviewInterval = 100 * time.Millisecond
	idleInterval   = 5 * time.Second
)

var errLost = errors.New("the session on the queue has been lost")

// A session is a consumer's time on a queue, and its row of {consumers}. It needs no lock, since only
// receiving changes once it is open.
//
// After a failover, the ids of queues and the seqs of messages may stand for others than before. So
// each statement that uses one also demands the session's epoch, or follows one in its transaction that did.
type session struct {
	db     *DB
	queue  queue
	id     int64
	epoch  int64 // the database's, when the row was added
	signal signal

	receiving atomic.Bool
}

// A source is one of the two ways to share a queue: [partitions] or [claims].
type source interface {
	// review catches up with the other consumers, and fails if the session is lost.
	review(ctx context.Context) error
	// maxWait is how long a review holds unless the signal comes.
	maxWait() time.Duration
	// fetch does not wait for messages. After a context's error or a transient one it has lost none.
	fetch(ctx context.Context, limit int) ([]driver.Delivery, error)
	ack(ctx context.Context, receipts []driver.Receipt) error
}

// A consumer is a session with its way of sharing the queue. Only Receive touches reviewed.
type consumer struct {
	*session
	source   source
	reviewed time.Time
}

// Open creates the queue unless it exists, and returns a consumer of it.
func (db *DB) Open(ctx context.Context, q driver.Queue) (driver.Consumer, error) {
	if q.Name == "" || len(q.Name) > 255 || q.Partitions < 1 || q.Partitions > driver.Shards || q.Unordered && q.Partitions > 1 {
		return nil, failed("opening the queue", errors.New("it needs a name of 1 to 255 bytes, and 1 to 64 partitions, or 1 if unordered"))
	}
	sess := &session{db: db, queue: queue{Queue: q}, signal: newSignal()}
	err := db.write(ctx, &change{apply: func(tx *commit) (err error) {
		if sess.queue.id, err = tx.declare(&q); err != nil {
			return err
		}
		return tx.query(tx.ctx, tx.dialect.addConsumer+` RETURNING id, {epoch}`, sess.queue.id, db.lease.Milliseconds()).into(&sess.id, &sess.epoch)
	}})
	if err != nil {
		return nil, failed("opening the queue", err)
	}
	db.local.add(sess)
	if q.Unordered {
		return &consumer{session: sess, source: &claims{session: sess}}, nil
	}
	return &consumer{session: sess, source: newPartitions(sess)}, nil
}

func (c *consumer) Receive(ctx context.Context, limit int) ([]driver.Delivery, error) {
	c.db.local.wanted()
	c.receiving.Store(true)
	defer c.receiving.Store(false)
	for {
		var got []driver.Delivery
		next := idleInterval
		err := c.db.retry(ctx, func() (err error) {
			if since := time.Since(c.reviewed); since < reviewInterval {
				next = reviewInterval - since // the signal may have come for a review
			} else if err = c.source.review(ctx); err == nil {
				c.reviewed = time.Now()
			}
			if err == nil {
				got, err = c.source.fetch(ctx, max(1, min(limit, maxFetch)))
			}
			if err != nil {
				c.reviewed = time.Time{}
			}
			return err
		})
		if err == nil && len(got) == 0 {
			err = c.db.wait(ctx, c.signal, min(next, c.source.maxWait()))
		}
		if err != nil || len(got) > 0 {
			return got, failed("receiving", err)
		}
	}
}

func (c *consumer) Ack(ctx context.Context, receipts []driver.Receipt) error {
	if len(receipts) == 0 {
		return nil
	}
	return failed("acknowledging", c.source.ack(ctx, receipts))
}

func (c *consumer) Renew(ctx context.Context) (time.Duration, error) {
	lease := c.db.lease
	if !c.queue.Private { // by then another may have taken over, and the bus should stop
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, lease, errLost)
		defer cancel()
	}
	renew := func(tx *commit) error {
		n, err := tx.exec(tx.ctx, `UPDATE {consumers} SET expires = {now} + $1 WHERE id = $2 AND {epoch} = $3`,
			lease.Milliseconds(), c.id, c.epoch)
		if err == nil && n == 0 {
			return c.lost(tx.ctx, tx.statements)
		}
		return err
	}
	err := c.db.writeIdempotent(ctx, change{apply: renew})
	if err != nil && errors.Is(context.Cause(ctx), errLost) {
		err = fmt.Errorf("%w: %s", errLost, err.Error()) // not the caller's deadline
	}
	// Renewals fall on the same ticks of the clock, so that those of all consumers share a commit.
	tick := lease / 4
	return time.Until(time.Now().Add(tick / 8).Truncate(tick).Add(tick)), failed("renewing the lease", err)
}

func (c *consumer) Close(ctx context.Context) error {
	c.db.local.remove(c.session)
	return failed("leaving the queue", c.db.writeIdempotent(ctx, change{apply: func(tx *commit) error { return tx.removeConsumer(c.id) }}))
}

// check fails if the consumer's row is gone, or its epoch over. The query ends in locking.
func (sess *session) check(ctx context.Context, s *statements, locking string) error {
	ids, err := s.query(ctx, `SELECT id FROM {consumers} WHERE id = $1 AND {epoch} = $2 `+locking, sess.id, sess.epoch).numbers()
	if err == nil && len(ids) == 0 {
		return sess.lost(ctx, s)
	}
	return err
}

// lost says why the session is over.
func (sess *session) lost(ctx context.Context, s *statements) error {
	var epoch, queues int64
	err := s.query(ctx, `SELECT {epoch}, count(*) FROM {queues} WHERE id = $1 AND name IS NOT NULL`, sess.queue.id).into(&epoch, &queues)
	switch {
	case err != nil:
		return err
	case epoch != sess.epoch:
		return refusal{fmt.Errorf("%w: the server has restarted, or another has taken over", errLost)}
	case queues == 0 && sess.queue.Private:
		return refusal{fmt.Errorf("%w: the private queue was removed, as after a stall of over %v, and has missed messages", driver.ErrNoQueue, sess.db.lease)}
	case queues == 0:
		return refusal{driver.ErrNoQueue}
	}
	return refusal{errLost}
}

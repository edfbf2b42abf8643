package sqldb

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/mq/mq/driver"
)

// claims is the source of an unordered queue. Messages wait in lane 0, and a consumer claims them
// by moving them to a lane of its own, so no fetch has to step over unacknowledged ones.
type claims struct {
	*session
	// floor is the last seq claimed. Starting there skips what PostgreSQL has yet to vacuum. Each
	// review resets it, to find the messages that others have given back.
	floor int64

	claiming *change           // under way; it outlives a Receive whose context ends
	claimed  []driver.Delivery // the writer's while claiming is set
}

func claimLane(consumer int64) int64 { return -consumer }

func (c *claims) review(ctx context.Context) error {
	c.floor = 0
	return c.check(ctx, c.db.reads, "")
}

func (*claims) maxWait() time.Duration { return idleInterval }

func (c *claims) fetch(ctx context.Context, limit int) ([]driver.Delivery, error) {
	if c.claiming == nil && len(c.claimed) == 0 {
		if err := c.begin(ctx, limit); err != nil {
			return nil, err
		}
	}
	if c.claiming != nil {
		select {
		case err := <-c.claiming.done:
			c.claiming = nil
			if err != nil {
				c.claimed = nil
				return nil, err
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-c.db.ctx.Done():
			return nil, context.Cause(c.db.ctx)
		}
	}
	if len(c.claimed) == 0 {
		return nil, nil
	}
	n := min(limit, len(c.claimed))
	got := c.claimed[:n:n]
	c.claimed, c.floor = c.claimed[n:], seqOf(got[n-1].Receipt)
	return got, nil
}

// begin submits a claim, if a read finds anything to claim, of as many as seem to fit into a fetch.
func (c *claims) begin(ctx context.Context, limit int) error {
	const waiting = `FROM {messages} WHERE queue = $1 AND lane = 0 AND seq > $2 ORDER BY seq`
	sizes, err := c.db.reads.query(ctx, `SELECT length(record) `+waiting+` LIMIT $3`, c.queue.id, c.floor, limit).numbers()
	if err != nil || len(sizes) == 0 {
		return err
	}
	floor, count := c.floor, 0
	for total := int64(0); count < len(sizes) && total < fetchBytes; count++ {
		total += sizes[count]
	}
	claim := &change{ctx: c.db.ctx, kind: unlocked, apply: func(tx *commit) (err error) {
		// The lock keeps a sweep from removing the consumer without seeing these claims.
		if err := c.check(tx.ctx, tx.statements, `{locked}`); err != nil {
			return err
		}
		// The bytes are counted again, since a rival may have taken the messages that were measured.
		const picked = `SELECT {row} AS address, seq, length(record) AS size ` + waiting + ` LIMIT $4 {free}`
		const fitting = `SELECT address FROM (SELECT address, sum(size) OVER (ORDER BY seq) - size AS earlier FROM (` + picked + `) picked) m WHERE earlier < $5`
		c.claimed, err = tx.query(tx.ctx, `UPDATE {messages} SET lane = $3 WHERE {among}`+fitting+`{/among} RETURNING seq, record`,
			c.queue.id, floor, claimLane(c.id), count, fetchBytes).deliveries(nil, 0, new(math.MaxInt))
		slices.SortFunc(c.claimed, func(a, b driver.Delivery) int { return cmp.Compare(a.Receipt, b.Receipt) })
		return err
	}}
	if err := c.db.submit(ctx, claim); err != nil {
		return err
	}
	c.claiming = claim
	return nil
}

func (c *claims) ack(ctx context.Context, receipts []driver.Receipt) error {
	return c.remove(ctx, receipts, claimLane(c.id))
}

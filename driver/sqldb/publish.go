package sqldb

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mq/mq/driver"
)

// maxMessage is twice the bus's limit on a value, and far below that of either database.
const maxMessage = 128 << 20

// An envelope is an encoded message, with what routes it.
type envelope struct {
	topic, queue string
	mandatory    bool
	shard        int
	due          int64
	record       []byte
}

// envelopesOf encodes the messages, and returns their bytes in all.
func envelopesOf(msgs []driver.Message) (envelopes []envelope, size int, err error) {
	envelopes = make([]envelope, len(msgs))
	for i := range msgs {
		m := &msgs[i]
		if m.Size() > maxMessage {
			return nil, 0, fmt.Errorf("%w of %d bytes", driver.ErrTooLarge, maxMessage)
		}
		e := envelope{topic: m.Topic, queue: m.Queue, mandatory: m.Mandatory, shard: m.Shard(), record: encodeRecord(m)}
		if !m.Due.IsZero() {
			e.due = max(0, m.Due.Add(time.Millisecond-1).UnixMilli())
		}
		envelopes[i], size = e, size+len(e.record)
	}
	return envelopes, size, nil
}

// Publish stores all of the messages or none, and returns once they are on disk. Under [InTx] it
// returns once they are part of the caller's transaction.
func (db *DB) Publish(ctx context.Context, msgs []driver.Message) error {
	envelopes, size, err := envelopesOf(msgs)
	if err != nil {
		return failed("publishing", err)
	}
	return failed("publishing", db.send(ctx, envelopes, size, nil))
}

// A chooser returns the envelopes that are to be sent after all, and may change the transaction that
// they are sent in. It may run more than once.
type chooser func(ctx context.Context, on querier) ([]envelope, error)

// send stores messages in the caller's transaction, if ctx has one, or else in a commit of the writer.
// Unless choose is nil, it is asked once the messages are known to have a route.
func (db *DB) send(ctx context.Context, envelopes []envelope, size int, choose chooser) error {
	route := func(ctx context.Context, on querier, r *routes, add func(row)) (err error) {
		chosen := envelopes
		if err = r.check(envelopes); err == nil && choose != nil {
			chosen, err = choose(ctx, on)
		}
		if err == nil {
			r.route(chosen, add)
		}
		return err
	}
	if tx, err := db.callersTx(ctx); err != nil {
		return err
	} else if tx != nil {
		return db.sendIn(ctx, tx, route)
	}
	c := &change{size: size, apply: func(tx *commit) (err error) {
		if tx.routes == nil {
			if tx.routes, err = db.routesAt(tx.ctx, tx.statements, tx.topology); err != nil {
				return err
			}
		}
		tx.ready = slices.Grow(tx.ready, len(envelopes))
		return route(tx.ctx, tx.statements, tx.routes, tx.add)
	}}
	if choose == nil {
		c.kind = appending
	}
	return db.write(ctx, c)
}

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

// Publish stores all of the messages or none, and returns once they are on disk. Under [InTx] it
// returns once they are part of the caller's transaction.
func (db *DB) Publish(ctx context.Context, msgs []driver.Message) error {
	envelopes, size := make([]envelope, len(msgs)), 0
	for i := range msgs {
		m := &msgs[i]
		if m.Size() > maxMessage {
			return failed("publishing", fmt.Errorf("%w of %d bytes", driver.ErrTooLarge, maxMessage))
		}
		e := envelope{topic: m.Topic, queue: m.Queue, mandatory: m.Mandatory, shard: m.Shard(), record: encodeRecord(m)}
		if !m.Due.IsZero() {
			e.due = m.Due.Add(time.Millisecond - 1).UnixMilli()
		}
		envelopes[i], size = e, size+len(e.record)
	}
	if tx, ok := callersTx(ctx); ok {
		return failed("publishing in the caller's transaction", db.publishIn(ctx, tx, envelopes))
	}
	return failed("publishing", db.write(ctx, &change{kind: appending, size: size, apply: func(tx *commit) error {
		r, err := db.routesAt(tx.ctx, tx.statements, tx.topology)
		if err != nil {
			return err
		}
		tx.ready = slices.Grow(tx.ready, len(envelopes))
		if err := r.route(envelopes, tx.add); err != nil {
			return refusal{err}
		}
		return nil
	}}))
}

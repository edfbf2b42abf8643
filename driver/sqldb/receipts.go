package sqldb

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/mq/mq/driver"
)

// A receipt is a message's seq, followed by its partition.
const partitionBits = 6

func seqOf(r driver.Receipt) int64       { return int64(r >> partitionBits) }
func partitionOf(r driver.Receipt) int64 { return int64(r % driver.Shards) }

// A span is the messages of a lane from one seq through another.
type span struct{ lane, first, last int64 }

// spansOf joins receipts into spans. Partition 0 is in the lane base.
func spansOf(receipts []driver.Receipt, base int64) (spans []span) {
	byPartition := make([]uint64, len(receipts))
	for i, r := range receipts {
		byPartition[i] = bits.RotateLeft64(uint64(r), -partitionBits)
	}
	slices.Sort(byPartition)
	for i, key := range byPartition {
		if i > 0 && key == byPartition[i-1]+1 {
			spans[len(spans)-1].last++
			continue
		}
		r := driver.Receipt(bits.RotateLeft64(key, partitionBits))
		spans = append(spans, span{base + partitionOf(r), seqOf(r), seqOf(r)})
	}
	return spans
}

func (sess *session) remove(ctx context.Context, receipts []driver.Receipt, base int64) error {
	spans, count := spansOf(receipts, base), int64(len(receipts))
	return sess.db.writeIdempotent(ctx, change{kind: unlocked, apply: func(tx *commit) error {
		n, err := tx.dialect.remove(tx.ctx, tx.statements, sess.epoch, sess.queue.id, spans)
		if err == nil && n < count {
			return sess.check(tx.ctx, tx.statements, "")
		}
		return err
	}})
}

var errEnough = errors.New("the fetch has enough bytes")

// deliveries appends rows of seq and record, from a partition, until they have budget bytes.
func (r result) deliveries(dst []driver.Delivery, partition int, budget *int) ([]driver.Delivery, error) {
	var seq int64
	var record []byte
	err := r.each(func() error {
		m, err := decodeRecord(record)
		if err != nil {
			return fmt.Errorf("the message with seq %d: %w", seq, err)
		}
		dst = append(dst, driver.Delivery{Message: m, Receipt: driver.Receipt(seq<<partitionBits | int64(partition)), Routed: true})
		if *budget -= len(record); *budget <= 0 {
			return errEnough
		}
		return nil
	}, &seq, &record)
	if errors.Is(err, errEnough) {
		err = nil
	}
	return dst, err
}

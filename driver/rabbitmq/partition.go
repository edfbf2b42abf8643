package rabbitmq

import (
	"context"

	"github.com/mq/mq/driver"
)

// A partition is a consumer's side of one queue on the broker. One goroutine runs it.
type partition struct {
	*consumer
	index  int
	name   string
	wanted chan bool // whether this consumer should have it; a clock, too
	acks   chan []uint64
}

// run holds the partition whenever it is wanted, until ctx ends.
func (p *partition) run(ctx context.Context, wanted bool) error {
	for ; ctx.Err() == nil; wanted = false {
		for !wanted {
			select {
			case wanted = <-p.wanted:
			case <-ctx.Done():
				return nil
			}
		}
		t, err := openTap(p.conn, p.name, max(prefetchBytes/p.queue.Partitions, minShareBytes), p.queue.Unordered)
		if err != nil {
			return err
		}
		if err := (&hold{partition: p, tap: t}).run(ctx); err != nil {
			p.lose(err) // before the broker can give the partition to another
			t.ch.Close()
			return err
		}
		if err := t.close(); err != nil {
			return err
		}
	}
	return nil
}

// share is the partition's part of the consumer's prefetch.
func (p *partition) share() int {
	return min(max(p.prefetch()/p.queue.Partitions, minShare), p.prefetch())
}

func receipt(partition int, tag uint64) driver.Receipt {
	return driver.Receipt(tag*driver.Shards + uint64(partition))
}

func splitReceipt(r driver.Receipt) (partition int, tag uint64) {
	return int(r % driver.Shards), uint64(r / driver.Shards)
}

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

// run consumes the partition whenever it is wanted, until ctx ends.
func (p *partition) run(ctx context.Context, wanted bool) error {
	for ; ctx.Err() == nil; wanted = false {
		for !wanted {
			select {
			case wanted = <-p.wanted:
			case <-ctx.Done():
				return nil
			}
		}
		cc, err := openChannelConsumer(p.conn, p.name, max(prefetchBytes/p.queue.Partitions, minPartitionBytes), p.queue.Unordered)
		if err != nil {
			return err
		}
		if err := (&assignment{partition: p, source: cc}).run(ctx); err != nil {
			p.lose(err) // before the broker can give the partition to another
			cc.ch.Close()
			return err
		}
		if err := cc.close(); err != nil {
			return err
		}
	}
	return nil
}

// partitionPrefetch is the partition's part of the consumer's prefetch.
func (p *partition) partitionPrefetch() int {
	return min(max(p.prefetch()/p.queue.Partitions, minPartitionPrefetch), p.prefetch())
}

func receipt(partition int, tag uint64) driver.Receipt {
	return driver.Receipt(tag*driver.Shards + uint64(partition))
}

func splitReceipt(r driver.Receipt) (partition int, tag uint64) {
	return int(r % driver.Shards), uint64(r / driver.Shards)
}

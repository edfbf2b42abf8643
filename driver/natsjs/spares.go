package natsjs

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A full store refuses a write to any stream, and only consuming frees it. But consuming takes
// writes: an ordered queue's member renews its membership, and a failed message becomes a dead letter. A
// spare record holds such a write instead. It is the metadata of a consumer that nobody reads, on the
// stream that refused, which the server keeps and replicates whatever room is left for messages.

const spareKey = "mq.spare"

// putSpare creates or replaces a record. Unless idle is 0, the record lasts that long after the
// latest request for its consumer's messages.
func putSpare(ctx context.Context, stream jetstream.Stream, name string, value []byte, idle time.Duration) error {
	_, err := stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: name, Description: "Holds data of mq that the full store refused. Do not delete it.", Metadata: map[string]string{spareKey: string(value)},
		DeliverPolicy: jetstream.DeliverNewPolicy, AckPolicy: jetstream.AckNonePolicy, InactiveThreshold: idle,
	})
	return err
}

// getSpare returns nil if there is no such record.
func getSpare(ctx context.Context, stream jetstream.Stream, name string) ([]byte, error) {
	c, err := stream.Consumer(ctx, name)
	if err != nil {
		return nil, ignore(err, jetstream.ErrConsumerNotFound)
	}
	return []byte(c.CachedInfo().Config.Metadata[spareKey]), nil
}

func deleteSpare(ctx context.Context, stream jetstream.Stream, name string) error {
	return ignore(stream.DeleteConsumer(ctx, name), jetstream.ErrConsumerNotFound)
}

// spareNames lists the records whose names have a prefix. It asks nothing if the stream had no
// consumers when it was looked up, as is usual.
func spareNames(ctx context.Context, stream jetstream.Stream, prefix string) (names []string, err error) {
	if stream.CachedInfo().State.Consumers == 0 {
		return nil, nil
	}
	all := stream.ConsumerNames(ctx)
	for name := range all.Name() {
		if strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	return names, all.Err()
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

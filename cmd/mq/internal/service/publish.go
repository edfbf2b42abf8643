package service

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/mq/mq"
)

// MaxBatch is the most messages of one publish or read.
const MaxBatch = 1000

// Outgoing is a message to publish. A subscriber gets those of one key one at a time, in order.
type Outgoing struct {
	Text string `json:"message"`
	Key  string `json:"key,omitempty"`
}

// Publish returns once the message is on disk.
func (t *Topic) Publish(ctx context.Context, msg Outgoing) error {
	if err := checkLength("key", msg.Key, maxBusName); err != nil {
		return err
	}
	return t.service.bus.PublishContext(ctx, t.onBus, msg.Text, mq.WithID(newID()), mq.WithKey(msg.Key))
}

// PublishBatch stores all of the messages, in order, or none.
func (t *Topic) PublishBatch(ctx context.Context, msgs []Outgoing) error {
	if len(msgs) == 0 || len(msgs) > MaxBatch {
		return invalid("a batch has from 1 to %d messages, not %d", MaxBatch, len(msgs))
	}
	for _, msg := range msgs {
		if err := checkLength("key", msg.Key, maxBusName); err != nil {
			return err
		}
	}
	return mq.Topic[Outgoing](t.onBus).PublishBatch(ctx, t.service.bus, msgs)
}

// unwrapOutgoing gives each member of a batch its own key, and leaves only its text as the value.
func unwrapOutgoing(next mq.Handler) mq.Handler {
	return func(ctx context.Context, msg mq.Message[any]) error {
		if out, ok := msg.Value.(Outgoing); ok {
			msg.Key, msg.Value = out.Key, out.Text
		}
		return next(ctx, msg)
	}
}

// newID returns an id of blockqueue's form: Unix nanoseconds, an underscore and 8 hex digits.
func newID() string {
	var random [4]byte
	binary.BigEndian.PutUint32(random[:], rand.Uint32())
	id := strconv.AppendInt(make([]byte, 0, 32), time.Now().UnixNano(), 10)
	return string(hex.AppendEncode(append(id, '_'), random[:]))
}

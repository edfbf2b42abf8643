package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/msgtype"
	"github.com/mq/mq/internal/outbox"
)

// A PublishFunc publishes one message. It does not panic. The message comes in parts, which is quicker to
// pass between this package's type for it and package mq's.
type PublishFunc func(ctx context.Context, topic, key string, attrs message.Attributes, v any) error

// batchKey finds, in a context, the batch that collects messages which have passed the middleware.
type batchKey struct{}

// intercept takes a message through the publish middleware and the telemetry to the backend.
func (b *Bus) intercept(ctx context.Context, msg *message.Message[any]) error {
	if b.Scheduler.Refuses(ctx) {
		return errs.ErrClosed
	}
	if err := msgtype.Validate(msg); err != nil {
		return err
	}
	if b.publishChain == nil {
		return b.submit(ctx, *msg)
	}
	if ctx.Value(batchKey{}) != nil { // A middleware's own publish is no part of the batch.
		ctx = context.WithValue(ctx, batchKey{}, nil)
	}
	return b.throughMiddleware(ctx, msg)
}

func (b *Bus) interceptBatch(ctx context.Context, msgs []message.Message[any]) error {
	var passed []message.Message[any]
	collecting := context.WithValue(ctx, batchKey{}, &passed)
	for i := range msgs {
		err := msgtype.Validate(&msgs[i])
		if err == nil && b.publishChain != nil {
			err = b.throughMiddleware(collecting, &msgs[i])
		}
		if err != nil {
			return InBatchOf(len(msgs), i, err)
		}
	}
	if b.publishChain != nil {
		msgs = passed
	}
	if len(msgs) == 0 {
		return nil
	}
	return b.submit(ctx, msgs...)
}

func (b *Bus) throughMiddleware(ctx context.Context, msg *message.Message[any]) error {
	return b.publishChain(ctx, msg.Topic, msg.Key, msg.Attributes, msg.Value)
}

// afterMiddleware is the innermost handler of the publish middleware.
func (b *Bus) afterMiddleware(ctx context.Context, topic, key string, attrs message.Attributes, v any) error {
	var one [1]message.Message[any]
	msg := &one[0]
	msg.Topic, msg.Key, msg.Attributes, msg.Value = topic, key, attrs, v
	if err := msgtype.Validate(msg); err != nil { // The value may be another by now.
		return err
	}
	if passed, ok := ctx.Value(batchKey{}).(*[]message.Message[any]); ok {
		*passed = append(*passed, *msg)
		return nil
	}
	return b.submit(ctx, one[:]...)
}

func (b *Bus) submit(ctx context.Context, msgs ...message.Message[any]) error {
	if b.Telemetry != nil {
		return b.measurePublish(ctx, msgs)
	}
	return b.toBackend(ctx, msgs)
}

func (b *Bus) toBackend(ctx context.Context, msgs []message.Message[any]) error {
	switch {
	case b.refusesTransaction(ctx):
		return errNoTransactions
	case b.brokered:
		return b.backend.Publish(ctx, append([]message.Message[any](nil), msgs...)) // Without the copy, msgs would be on the heap in memory too.
	}
	return memory{b}.Publish(ctx, msgs)
}

var errNoTransactions = fmt.Errorf("mq: the context carries a transaction from sqldb.InTx, but the bus does not run on sqldb, "+
	"so the message would outlive a rollback: %w", errors.ErrUnsupported)

// AcceptTransactions lets publishes under sqldb.InTx through. It must precede them.
func (b *Bus) AcceptTransactions() { b.takesTransactions = true }

// refusesTransaction reports whether ctx asks for a transaction that the bus cannot join.
func (b *Bus) refusesTransaction(ctx context.Context) bool {
	return outbox.Carries(ctx) && !b.takesTransactions
}

package middleware

import (
	"cmp"
	"context"

	"github.com/mq/mq"
)

// CorrelationHeader is the header that carries a correlation id.
const CorrelationHeader = "correlation-id"

type correlationKey struct{}

// WithCorrelationID returns a context whose publishes carry id, under [CorrelatePublish]. Use it
// where [Correlate] does not run: in an HTTP handler, a batch handler or a puller.
func WithCorrelationID(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, correlationKey{}, id)
}

// CorrelationID returns the correlation id of ctx, or "".
func CorrelationID(ctx context.Context) string {
	id, _ := ctx.Value(correlationKey{}).(string)
	return id
}

// Correlate puts a message's correlation id, or else its own id, into its handler's context.
// With [CorrelatePublish], all that follows from one message has one correlation id, provided that
// handlers publish with their context.
func Correlate(next mq.Handler) mq.Handler {
	return func(ctx context.Context, msg mq.Message[any]) error {
		return next(WithCorrelationID(ctx, cmp.Or(msg.Header(CorrelationHeader), msg.ID())), msg)
	}
}

// CorrelatePublish is for [mq.WithPublishMiddleware]. A message without a correlation id gets that
// of the publisher's context, or else its own id.
func CorrelatePublish(next mq.Handler) mq.Handler {
	return func(ctx context.Context, msg mq.Message[any]) error {
		if msg.Header(CorrelationHeader) == "" {
			msg.Meta = msg.WithHeader(CorrelationHeader, cmp.Or(CorrelationID(ctx), msg.ID()))
		}
		return next(ctx, msg)
	}
}

package middleware

import (
	"context"
	"log/slog"
	"time"

	"github.com/mq/mq"
)

// OutcomePanicked is the outcome of an attempt that panicked or called [runtime.Goexit].
const OutcomePanicked mq.Outcome = "panicked"

const (
	recordType  = "middleware.Record"
	sendTimeout = time.Second
)

// A Record describes one attempt at a message. It holds neither the value nor the headers.
type Record struct {
	ID           string        `json:"id"`
	Topic        string        `json:"topic"`
	Key          string        `json:"key,omitempty"`
	Subscription string        `json:"subscription"`
	Attempt      int           `json:"attempt"`
	Outcome      mq.Outcome    `json:"outcome"`
	Error        string        `json:"error,omitempty"` // that the handler returned
	Start        time.Time     `json:"start"`
	Duration     time.Duration `json:"duration"`
}

// MessageType returns the name by which an audit knows a record, whatever a handler takes it as.
func (Record) MessageType() string { return recordType }

// Audit logs a record of each attempt, with the message "mq: attempt": at the level Info if it was
// acknowledged or deferred, and otherwise at Warn.
func Audit(logger *slog.Logger) mq.Middleware {
	if logger == nil {
		return invalid("Audit: the logger is nil")
	}
	return audit(func(ctx context.Context, r Record) {
		level := slog.LevelWarn
		if r.Outcome == mq.OutcomeAcknowledged || r.Outcome == mq.OutcomeDeferred {
			level = slog.LevelInfo
		}
		logger.LogAttrs(ctx, level, "mq: attempt", r.attrs()...)
	})
}

// AuditTo passes a record of each attempt to send, which may publish it on the audited bus: attempts
// at a [Record] are not audited. What their handlers publish in turn is, so they must not publish
// for every record.
//
// The context of send ends after a second, so a full backlog cannot hold a handler for longer. A
// record that send fails to take goes to [slog.Default], and the attempt's result stands.
func AuditTo(send func(context.Context, Record) error) mq.Middleware {
	if send == nil {
		return invalid("AuditTo: the function is nil")
	}
	return audit(func(ctx context.Context, r Record) {
		// An attempt that has timed out needs its record as much as any.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
		defer cancel()
		if err := send(ctx, r); err != nil {
			slog.LogAttrs(ctx, slog.LevelError, "mq: audit record not sent", append(r.attrs(), slog.Any("cause", err))...)
		}
	})
}

func audit(report func(context.Context, Record)) mq.Middleware {
	return func(next mq.Handler) mq.Handler {
		return func(ctx context.Context, msg mq.Message[any]) error {
			if msg.Type() == recordType {
				return next(ctx, msg)
			}
			r := Record{
				ID: msg.ID(), Topic: msg.Topic, Key: msg.Key, Subscription: mq.SubscriptionName(ctx),
				Attempt: msg.Attempt, Outcome: OutcomePanicked, Start: time.Now(),
			}
			defer func() { // without recover, so that the bus sees a panic with its own stack
				r.Duration = time.Since(r.Start)
				report(ctx, r)
			}()
			err := next(ctx, msg)
			r.Outcome = mq.OutcomeOf(err)
			if err != nil {
				r.Error = err.Error()
			}
			return err
		}
	}
}

func (r Record) attrs() []slog.Attr {
	attrs := []slog.Attr{
		slog.String("id", r.ID), slog.String("topic", r.Topic), slog.String("key", r.Key),
		slog.String("subscription", r.Subscription), slog.Int("attempt", r.Attempt),
		slog.String("outcome", string(r.Outcome)), slog.Duration("duration", r.Duration),
	}
	if r.Error != "" {
		attrs = append(attrs, slog.String("error", r.Error))
	}
	return attrs
}

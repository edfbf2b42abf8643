package middleware

import (
	"context"
	"fmt"
	"time"

	"github.com/mq/mq"
)

// A Limiter paces calls. The Limiter of golang.org/x/time/rate is one.
type Limiter interface {
	// Wait returns nil when a call may start, or an error if none may before ctx ends.
	Wait(ctx context.Context) error
}

// Throttle waits for the limiter before each attempt. Subscriptions that share a limiter share
// its rate.
//
// Waiting uses no attempt. Under [mq.WithTimeout] it may take half of the time, so that the handler
// has the rest; a message whose turn has not come by then is deferred. Without a timeout, an error
// from the limiter fails the attempt.
func Throttle(limiter Limiter) mq.Middleware {
	if limiter == nil {
		return invalid("Throttle: the limiter is nil")
	}
	return func(next mq.Handler) mq.Handler {
		return func(ctx context.Context, msg mq.Message[any]) error {
			if err := awaitTurn(ctx, limiter); err != nil {
				return fmt.Errorf("throttle: %w", err)
			}
			return next(ctx, msg)
		}
	}
}

func awaitTurn(ctx context.Context, limiter Limiter) error {
	deadline, limited := ctx.Deadline()
	if limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	err := limiter.Wait(ctx)
	if err == nil || !limited && ctx.Err() == nil {
		return err
	}
	<-ctx.Done() // a limiter may give up early, and the worker must not spin through its backlog
	return fmt.Errorf("%w: %w", mq.Defer(0), err)
}

// Package recipes holds a rate limit, a filter by regular expression and a circuit breaker.
// They are meant to be copied.
package recipes

import (
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/sony/gobreaker/v2"
	"golang.org/x/time/rate"

	"github.com/mq/mq"
	"github.com/mq/mq/middleware"
)

// PerSecond lets n calls start each second.
func PerSecond(n float64) mq.Middleware {
	return middleware.Throttle(rate.NewLimiter(rate.Limit(n), 1))
}

// Matching takes only the messages whose topic matches re.
func Matching(re *regexp.Regexp) mq.SubscribeOption {
	return mq.WithFilter(func(meta mq.Meta) bool { return re.MatchString(meta.Topic) })
}

// Breaker stops calling the handler after six failures in a row, and then tries
// one message after each pause until one succeeds.
func Breaker(pause time.Duration) mq.Middleware {
	breaker := gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout: pause,
		IsExcluded: func(err error) bool { // these say nothing of the service's health
			outcome := mq.OutcomeOf(err)
			return outcome == mq.OutcomeRejected || outcome == mq.OutcomeDeferred
		},
	})
	return func(next mq.Handler) mq.Handler {
		return func(ctx context.Context, msg mq.Message[any]) error {
			_, err := breaker.Execute(func() (struct{}, error) { return struct{}{}, next(ctx, msg) })
			if errors.Is(err, gobreaker.ErrOpenState) || errors.Is(err, gobreaker.ErrTooManyRequests) {
				return mq.Defer(pause)
			}
			return err
		}
	}
}

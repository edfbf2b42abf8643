// Package backoff has the formula for a pause that grows with each failure, for the bus and the drivers.
package backoff

import (
	"time"

	"github.com/mq/mq/internal/jitter"
)

// Exponential returns the pause after the given attempt, counted from 1, has failed. That is first,
// and then twice as long each time, with ±20% jitter and never longer than limit.
func Exponential(first, limit time.Duration, attempt int) time.Duration {
	d := limit
	if doublings := max(attempt-1, 0); first <= limit>>doublings {
		d = first << doublings
	}
	offset := time.Duration(float64(d) * (0.4*jitter.Float64() - 0.2))
	return d + min(offset, limit-d)
}

package backoff_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mq/mq/internal/backoff"
)

func TestExponentialDoublesUpToItsLimit(t *testing.T) {
	const first, limit = time.Second, 10 * time.Second
	for attempt, want := range map[int]time.Duration{0: first, 1: first, 2: 2 * first, 4: 8 * first, 5: limit, 64: limit, math.MaxInt: limit} {
		pauses := make([]time.Duration, 1000)
		for i := range pauses {
			pauses[i] = backoff.Exponential(first, limit, attempt)
		}
		assert.GreaterOrEqual(t, slices.Min(pauses), want*8/10, "attempt %d", attempt)
		assert.LessOrEqual(t, slices.Max(pauses), min(want*12/10, limit), "attempt %d", attempt)
		assert.Less(t, slices.Min(pauses), slices.Max(pauses), "attempt %d has no jitter", attempt)
	}
}

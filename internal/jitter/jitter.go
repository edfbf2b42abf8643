// Package jitter gives backoffs their random numbers, which a test can fix.
//
// A backoff is a plain function that users may wrap, so no argument can carry a number to it. A
// fixed one is written into the call stack instead.
package jitter

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/mq/mq/internal/stackmark"
)

const (
	steps = 1 << 16
	tag   = 1 << 62 // tells these marks from those of workers, which count up from 1
)

// fixing counts the calls of Fix in progress. While there is none, no stack is searched.
var fixing atomic.Int32

// Fix calls f, within which Float64 depends only on random.
func Fix(random uint64, f func()) {
	fixing.Add(1)
	defer fixing.Add(-1)
	stackmark.Run(tag|random%steps, f)
}

// Float64 returns a number in [0, 1).
func Float64() float64 {
	if fixing.Load() > 0 {
		for _, mark := range stackmark.Find() {
			if mark&tag != 0 {
				return float64(mark%steps) / steps
			}
		}
	}
	return rand.Float64()
}

// Package process has what belongs to the whole process rather than to a bus: its clock and its processors.
package process

import (
	"sync"
	"sync/atomic"
	"time"
)

var start = time.Now()

// Now returns a time to measure from. It costs half of time.Now, which reads the wall clock too.
func Now() time.Time { return start.Add(time.Since(start)) }

// numbers gives each processor a number, since a sync.Pool mostly returns what the same one put in.
var (
	lastNumber atomic.Uint32
	numbers    = sync.Pool{New: func() any { return new(lastNumber.Add(1)) }}
)

// Processor returns a number below n that mostly stays the same on one processor, and differs between
// them. It serves to spread contention, and nothing may depend on it.
func Processor(n int) int {
	if n == 1 {
		return 0
	}
	number := numbers.Get().(*uint32)
	numbers.Put(number)
	return int(*number % uint32(n))
}

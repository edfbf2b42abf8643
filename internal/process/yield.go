package process

import (
	"runtime"
	"sync/atomic"
	"time"
)

// yields decides whether a goroutine should yield its processor when it need not. That pays while
// the goroutines that run instead soon block. Beside one that computes, it costs a whole time
// slice. So some yields are timed, and after a slow one there are none for a while.
var yields struct {
	count   atomic.Uint32
	penalty atomic.Int64 // the last pause, until a yield is quick again
	pause   atomic.Int64 // messages to go until the next yield
}

const (
	timeEvery = 8
	slowYield = 5 * time.Millisecond // half the runtime's time slice
	minPause  = 1 << 16
	maxPause  = 1 << 24
)

// MayYield reports whether to yield, after so many messages.
func MayYield(messages int64) bool {
	return yields.pause.Load() <= 0 || yields.pause.Add(-messages) <= 0
}

// Yield is runtime.Gosched, and learns from how long that takes.
func Yield() {
	y := &yields
	penalty := y.penalty.Load()
	if penalty == 0 && y.count.Add(1)%timeEvery != 0 {
		runtime.Gosched()
		return
	}
	start := time.Now()
	runtime.Gosched()
	if time.Since(start) < slowYield {
		y.penalty.Store(0)
		return
	}
	penalty = min(max(4*penalty, minPause), maxPause)
	y.penalty.Store(penalty)
	y.pause.Store(penalty)
}

package mqtest

import (
	"context"
	"sync"
	"syscall"
	"time"
)

// A wait has two bounds. Real time ends it outside a bubble, and inside one where handlers loop.
// Fake time ends it where they are blocked, since the bubble's clock then leaps.
const (
	realLimit = 5 * time.Second
	fakeLimit = 365 * 24 * time.Hour
)

// patience is the bound on one wait.
type patience struct {
	limit    time.Duration // of real time
	start    time.Time     // by the test's clock
	deadline time.Time     // by the real one
}

func newPatience(limit time.Duration) *patience {
	p := &patience{limit: limit, start: time.Now()}
	p.renew()
	return p
}

func (p *patience) renew()              { p.deadline = realNow().Add(p.limit) }
func (p *patience) outOfRealTime() bool { return !realNow().Before(p.deadline) }
func (p *patience) outOfFakeTime() bool { return time.Since(p.start) >= fakeLimit }
func (p *patience) exhausted() bool     { return p.outOfRealTime() || p.outOfFakeTime() }

// stride returns how long to wait before the next look. It grows, so that a year takes few.
func (p *patience) stride() time.Duration {
	waited := time.Since(p.start)
	return min(max(waited/16, 10*time.Millisecond), fakeLimit-waited)
}

// realNow reads the machine's clock, which package time hides inside a bubble.
func realNow() time.Time {
	var now syscall.Timeval
	_ = syscall.Gettimeofday(&now) // it fails only on a bad address
	return time.Unix(0, now.Nano())
}

// A pulse lets a wait look at the real clock while handlers keep a bubble's clock from moving, so
// that no timer fires.
type pulse struct {
	mu    sync.Mutex
	calls int
	ctx   context.Context // nil unless somebody listens
	beat  context.CancelFunc
}

const callsPerBeat = 256

// count notes that a handler call starts.
func (p *pulse) count() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.calls++; p.calls%callsPerBeat == 0 && p.ctx != nil {
		p.beat()
		p.ctx = nil
	}
}

// next returns a context that ends with the next beat.
func (p *pulse) next() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx == nil {
		p.ctx, p.beat = context.WithCancel(context.Background())
	}
	return p.ctx
}

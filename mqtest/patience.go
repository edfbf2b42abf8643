package mqtest

import (
	"context"
	"slices"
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

// onFakeTime reports whether the caller is in a bubble, whose clock starts in the year 2000.
func onFakeTime() bool { return time.Since(realNow()).Abs() > time.Minute }

// alarms ends contexts by the real clock while handlers keep a bubble's clock from moving, so that
// no timer fires.
type alarms struct {
	mu  sync.Mutex
	set []*alarm
}

type alarm struct {
	at     time.Time
	cancel context.CancelFunc
}

// timeout returns a context that ends after d by the test's clock, or after realD by the real one.
func (a *alarms) timeout(d, realD time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	own := &alarm{realNow().Add(realD), cancel}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.set = append(a.set, own)
	return ctx, func() {
		cancel()
		a.mu.Lock()
		defer a.mu.Unlock()
		a.set = slices.DeleteFunc(a.set, func(other *alarm) bool { return other == own })
	}
}

// check runs before each handler call.
func (a *alarms) check() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, alarm := range a.set {
		if realNow().After(alarm.at) {
			alarm.cancel()
		}
	}
}

// Package relay keeps a backlog filled from its queue on a broker, and takes acknowledgements and
// dead letters back there. It does not look into messages.
package relay

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/matcher"
)

const (
	// CallTimeout bounds a call to the broker that has no context of its own.
	CallTimeout = 30 * time.Second
	// MaxBackoff is the longest that Config.Backoff should give. A session that outlasts it was of use.
	MaxBackoff = 5 * time.Second

	leaveTimeout = 5 * time.Second // for a goodbye, which a broker can do without
)

// Config is what a feed joins.
type Config struct {
	Driver   driver.Driver
	Queue    driver.Queue
	Backlog  *backlog.Queue
	MaxBytes int64 // of the backlog
	Intake   Intake
	Backoff  func(failures int) time.Duration
}

// An Intake is the bus's end of a feed.
type Intake interface {
	// Add puts a delivery into the backlog by the next Flush, or reports that it is not wanted. It
	// and Flush are called by one goroutine at a time, which expects so many more deliveries.
	Add(d *driver.Delivery, r Receipt, more int) (size int64, taken bool)
	Flush()
	// Warn logs a fault that the feed goes on after.
	Warn(message string, err error)
}

// A Feed holds a broker's queue through one session after another. Running, Stop and Wait accept nil.
type Feed struct {
	Config
	patterns *matcher.Trie[struct{}]

	bus    context.Context // ends at shutdown
	ctx    context.Context
	cancel context.CancelFunc
	done   chan struct{}

	mu       sync.Mutex
	barriers map[string]func() // by the id of their marker
}

// New returns a feed, which has to be Run. ctx ends when the bus has shut down.
func New(ctx context.Context, cfg Config) *Feed {
	f := &Feed{Config: cfg, patterns: matcher.New[struct{}](), bus: ctx, done: make(chan struct{})}
	for _, pattern := range cfg.Queue.Patterns {
		f.patterns.Add(pattern, struct{}{})
	}
	f.ctx, f.cancel = context.WithCancel(ctx)
	return f
}

// Window returns how many messages the broker should send ahead, to consumers that take appetite at once.
func Window(q *driver.Queue, appetite int) int {
	return min(max(demandOf(q).Floor, 2*min(appetite, q.Capacity)), q.Capacity)
}

// demandOf says how far a feed reads ahead. A competing consumer keeps that short, since what it
// reads ahead another could be handling. A private queue has nobody to leave its messages to.
func demandOf(q *driver.Queue) backlog.Demand {
	if q.Unordered {
		return backlog.Demand{Floor: 32}
	}
	return backlog.Demand{Floor: 1024, Eager: q.Private}
}

// Running reports whether the feed is neither ending nor over.
func (f *Feed) Running() bool { return f != nil && f.ctx.Err() == nil }

// Stop makes the feed end soon.
func (f *Feed) Stop() {
	if f != nil {
		f.cancel()
	}
}

// Wait returns once the feed is over, or ctx ends. A filter may be the caller, and runs on the feed.
func (f *Feed) Wait(ctx context.Context) error {
	if f == nil {
		return nil
	}
	select {
	case <-f.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Run feeds the backlog until it is stopped, first from consumer unless that is nil. If the queue
// turns out to be gone, changed or refused for good, it calls lost with the driver's error, and ends.
func (f *Feed) Run(consumer driver.Consumer, lost func(error)) {
	defer close(f.done)
	defer f.passBarriers()
	defer f.cancel()
	for failures := 1; ; failures++ {
		served, err := f.hold(consumer)
		consumer = nil
		if served {
			failures = 1
		}
		switch {
		case f.ctx.Err() != nil:
			return
		case errors.Is(err, driver.ErrConflict), errors.Is(err, driver.ErrRefused), errors.Is(err, driver.ErrNoQueue) && !f.Queue.Private:
			lost(err)
			return
		case f.Queue.Private:
			f.Intake.Warn("mq: lost a private queue, and has missed its messages until it is open again", err)
		default:
			f.Intake.Warn("mq: lost the broker's queue, and will open it again", err)
		}
		if !sleep(f.ctx, f.Backoff(failures)) {
			return
		}
	}
}

// hold runs one session, on a new consumer if it is given none. It returns whether the session was
// of use, and why it ended.
func (f *Feed) hold(consumer driver.Consumer) (served bool, err error) {
	if consumer == nil {
		ctx, cancel := context.WithTimeout(f.ctx, CallTimeout)
		consumer, err = f.Driver.Open(ctx, f.Queue)
		cancel()
		if err != nil {
			return false, err
		}
	}
	defer f.passBarriers()
	s, start := newSession(f, consumer), time.Now()
	err = s.run()
	return s.acked || time.Since(start) > MaxBackoff, err
}

// sleep reports false if ctx ends before d has passed.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

package broker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/backoff"
	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/matcher"
)

// maxPause is the longest pause between two tries at the broker. A session that outlasts it was of use.
const maxPause = 5 * time.Second

// A feed fills a binding's queue from one on the broker, for as long as the binding has members in this
// process. It opens a new session whenever one is lost. Its methods running, stop and wait accept nil.
type feed struct {
	backend  *backend
	binding  *bus.Binding
	queue    driver.Queue
	patterns *matcher.Trie[struct{}]

	ctx    context.Context // ends when it is stopped
	cancel context.CancelFunc
	done   chan struct{}

	mu       sync.Mutex
	barriers map[string]func() // by the id of their marker
}

// feedOf returns the feed of a binding, which may be nil, unless it has none or that is over.
func (b *backend) feedOf(binding *bus.Binding) *feed {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.feeds[binding]
}

// startFeed starts a feed, first on consumer unless that is nil. It reports false if the binding needs no new one.
func (b *backend) startFeed(binding *bus.Binding, q driver.Queue, consumer driver.Consumer) (started bool) {
	binding.IfServed(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		previous := b.feeds[binding]
		if started = !previous.running(); !started {
			return
		}
		f := &feed{backend: b, binding: binding, queue: q, patterns: matcher.New[struct{}](), done: make(chan struct{})}
		for _, pattern := range q.Patterns {
			f.patterns.Add(pattern, struct{}{})
		}
		f.ctx, f.cancel = context.WithCancel(b.ctx)
		if b.feeds[binding] = f; q.Private {
			b.private[q.Name] = f
		}
		b.running.Go(func() {
			defer b.forget(f)
			_ = previous.wait(context.Background()) // It fails only with its context.
			binding.RunAsHandler(func() { f.run(consumer) })
		})
	})
	return started
}

func (b *backend) forget(f *feed) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.private, f.queue.Name)
	if b.feeds[f.binding] == f {
		delete(b.feeds, f.binding)
	}
}

func (b *backend) Unbind(binding *bus.Binding) { b.feedOf(binding).stop() }

func (b *backend) Retire(binding *bus.Binding) {
	if f := b.feedOf(binding); f != nil {
		f.sendBarrier(context.Background(), binding.Retire)
	} else {
		binding.Retire()
	}
}

// running reports whether the feed is neither ending nor over.
func (f *feed) running() bool { return f != nil && f.ctx.Err() == nil }

// stop makes the feed end soon.
func (f *feed) stop() {
	if f != nil {
		f.cancel()
	}
}

// wait returns once the feed is over, or ctx ends. A filter may be the caller, and runs on the feed.
func (f *feed) wait(ctx context.Context) error {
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

// run runs one session after another, until the feed is stopped or its queue is lost for good.
func (f *feed) run(consumer driver.Consumer) {
	defer close(f.done)
	defer f.passBarriers()
	defer f.cancel()
	for failures := 1; ; failures++ {
		served, err := f.runSession(consumer)
		consumer = nil
		if served {
			failures = 1
		}
		switch {
		case f.ctx.Err() != nil:
			return
		case errors.Is(err, driver.ErrConflict), errors.Is(err, driver.ErrRefused):
			f.binding.LogError("mq: the broker has ended a subscription", err)
			f.endBinding(f.backend.explain(err))
			return
		case f.queue.Private:
			f.binding.LogError("mq: lost a private queue, and has missed its messages until it is open again", err)
		case errors.Is(err, driver.ErrNoQueue):
			f.endBinding(bus.ErrGroupDeleted(f.queue.Name))
			return
		default:
			f.binding.LogError("mq: lost the broker's queue, and will open it again", err)
		}
		if !pause(f.ctx, failures) {
			return
		}
	}
}

// runSession opens a consumer if it is given none. It returns whether the session was of use, and why it ended.
func (f *feed) runSession(consumer driver.Consumer) (served bool, err error) {
	if consumer == nil {
		ctx, cancel := context.WithTimeout(f.ctx, callTimeout)
		consumer, err = f.backend.driver.Open(ctx, f.queue)
		cancel()
		if err != nil {
			return false, err
		}
	}
	defer f.passBarriers()
	s, start := newSession(f, consumer), time.Now()
	err = s.run()
	return s.acked || time.Since(start) > maxPause, err
}

func (f *feed) endBinding(cause error) {
	if f.queue.Private { // Nobody would deliver its backlog again.
		f.binding.Fail(cause)
		f.binding.Retire()
	} else {
		f.binding.End(cause)
	}
}

// pause waits after so many failures, and reports false if ctx ends first.
func pause(ctx context.Context, failures int) bool {
	return sleep(ctx, backoff.Exponential(50*time.Millisecond, maxPause, failures))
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

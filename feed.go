package mq

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/matcher"
)

// A feed fills a backlog from its queue on the broker, for as long as it has members in this
// process. It holds the queue through one session after another.
type feed struct {
	remote   *remote
	in       *inbox
	queue    driver.Queue
	patterns *matcher.Trie[struct{}]

	ctx    context.Context
	cancel context.CancelFunc
	done   chan struct{}

	mu       sync.Mutex
	barriers map[string]func() // by the id of their marker
}

const maxReopenBackoff = 5 * time.Second

var reopenBackoff = Exponential(50*time.Millisecond, maxReopenBackoff)

// demandOf says how far a feed reads ahead. A competing consumer keeps that short, since what it
// reads ahead another could be handling. A private queue has nobody to leave its messages to.
func demandOf(q *driver.Queue) backlog.Demand {
	if q.Unordered {
		return backlog.Demand{Floor: 32}
	}
	return backlog.Demand{Floor: 1024, Eager: q.Private}
}

// startFeed feeds in, first from consumer unless that is nil. It reports false if in needs no new feed.
func (r *remote) startFeed(in *inbox, q driver.Queue, consumer driver.Consumer) bool {
	r.m.mu.Lock()
	defer r.m.mu.Unlock()
	previous := in.feed
	if len(in.members) == 0 || previous.running() {
		return false
	}
	f := &feed{remote: r, in: in, queue: q, patterns: matcher.New[struct{}](), done: make(chan struct{})}
	for _, pattern := range q.Patterns {
		f.patterns.Add(pattern, struct{}{})
	}
	f.ctx, f.cancel = context.WithCancel(r.ctx)
	in.feed = f
	if q.Private {
		r.private.Store(q.Name, in)
	}
	r.feeds.Go(func() {
		defer close(f.done)
		defer r.private.Delete(q.Name)
		previous.wait()
		f.run(consumer)
	})
	return true
}

// currentFeed returns the backlog's latest feed, or nil. The next three methods accept nil.
func (in *inbox) currentFeed() *feed {
	in.m.mu.Lock()
	defer in.m.mu.Unlock()
	return in.feed
}

func (f *feed) running() bool { return f != nil && f.ctx.Err() == nil }

func (f *feed) stop() {
	if f != nil {
		f.cancel()
	}
}

func (f *feed) wait() {
	if f != nil {
		<-f.done
	}
}

func (f *feed) run(consumer driver.Consumer) {
	defer f.passBarriers()
	defer f.cancel()
	for failures := 1; ; failures++ {
		served, err := f.hold(consumer)
		if consumer = nil; served {
			failures = 1
		}
		switch {
		case f.ctx.Err() != nil:
			return
		case errors.Is(err, driver.ErrConflict):
			f.in.discard(f.remote.explain(err))
			return
		case errors.Is(err, driver.ErrNoQueue) && !f.queue.Private:
			f.in.discard(errGroupDeleted(f.queue.Name))
			return
		}
		f.logFault("mq: lost the broker's queue, and will open it again", err)
		if !sleep(f.ctx, reopenBackoff(failures)) {
			return
		}
	}
}

// hold runs one session, on a new consumer if it is given none. It returns whether the session was
// of use, and why it ended.
func (f *feed) hold(consumer driver.Consumer) (served bool, err error) {
	if consumer == nil {
		ctx, cancel := context.WithTimeout(f.ctx, brokerTimeout)
		consumer, err = f.remote.driver.Open(ctx, f.queue)
		if cancel(); err != nil {
			return false, err
		}
	}
	defer f.passBarriers()
	s, start := newSession(f, consumer), time.Now()
	err = s.run()
	return s.acked || time.Since(start) > maxReopenBackoff, err
}

func (f *feed) logFault(message string, err error) {
	f.in.m.logLimited(message, func() []slog.Attr {
		return []slog.Attr{slog.String("subscription", f.in.Name()), slog.Any("error", err)}
	})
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

// barrierType marks a message that a feed sends to its own private queue, to learn when it has
// received all that was published before.
const barrierType = "mq.barrier"

// isBarrier tells a marker from a user's message whose type has the same name.
func (f *feed) isBarrier(msg *driver.Message) bool {
	return f.queue.Private && msg.Queue != "" && msg.Type == barrierType && len(msg.Body) == 0
}

// sendBarrier has reached called once the feed has caught up, or never will.
func (f *feed) sendBarrier(ctx context.Context, reached func()) {
	id := rand.Text()
	f.mu.Lock()
	if f.barriers == nil {
		f.barriers = make(map[string]func())
	}
	f.barriers[id] = reached
	f.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	marker := driver.Message{ID: id, Type: barrierType, ContentType: bytesContent, Queue: f.queue.Name}
	if !f.running() || f.remote.driver.Publish(ctx, []driver.Message{marker}) != nil {
		f.passBarrier(id)
	}
}

func (f *feed) passBarrier(id string) {
	f.mu.Lock()
	reached := f.barriers[id]
	delete(f.barriers, id)
	f.mu.Unlock()
	if reached != nil {
		reached()
	}
}

// passBarriers gives up on all markers, whose private queue is gone.
func (f *feed) passBarriers() {
	f.mu.Lock()
	barriers := f.barriers
	f.barriers = nil
	f.mu.Unlock()
	for _, reached := range barriers {
		reached()
	}
}

// catchUp waits until the backlog has all that was published before the call.
func (f *feed) catchUp(ctx context.Context) error {
	reached := make(chan struct{})
	f.sendBarrier(ctx, func() { close(reached) })
	select {
	case <-reached:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

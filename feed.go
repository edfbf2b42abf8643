package mq

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/mq/mq/driver"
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

var reopenBackoff = Exponential(50*time.Millisecond, 5*time.Second)

// windowFloor is the least that a feed reads ahead. A competing consumer keeps it small, since
// what it reads ahead another could be handling.
func windowFloor(q *driver.Queue) int {
	if q.Unordered {
		return 32
	}
	return 1024
}

// startFeed feeds in from consumer, and reports false if it needs no new feed.
func (r *remote) startFeed(in *inbox, q driver.Queue, consumer driver.Consumer) bool {
	r.m.mu.Lock()
	defer r.m.mu.Unlock()
	previous := in.feed
	if len(in.members) == 0 || previous != nil && previous.ctx.Err() == nil {
		return false
	}
	f := &feed{remote: r, in: in, queue: q, patterns: matcher.New[struct{}](), done: make(chan struct{})}
	for _, pattern := range q.Patterns {
		f.patterns.Add(pattern, struct{}{})
	}
	f.ctx, f.cancel = context.WithCancel(r.ctx)
	in.feed = f
	r.feeds.Go(func() {
		defer close(f.done)
		previous.wait()
		f.run(consumer)
	})
	return true
}

// currentFeed returns the backlog's latest feed, or nil. The methods stop and wait accept nil.
func (in *inbox) currentFeed() *feed {
	in.m.mu.Lock()
	defer in.m.mu.Unlock()
	return in.feed
}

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
		var err error
		if consumer == nil {
			consumer, err = f.reopen()
		}
		if err == nil {
			s := newSession(f, consumer)
			if err, consumer = s.run(), nil; s.acked {
				failures = 1
			}
			f.passBarriers()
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

func (f *feed) reopen() (driver.Consumer, error) {
	ctx, cancel := context.WithTimeout(f.ctx, brokerTimeout)
	defer cancel()
	consumer, err := f.remote.driver.Open(ctx, f.queue)
	if err != nil {
		return nil, err
	}
	return consumer, nil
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
	if f.ctx.Err() != nil || f.remote.driver.Publish(ctx, []driver.Message{marker}) != nil {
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

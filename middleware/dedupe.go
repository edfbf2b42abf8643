package middleware

import (
	"context"
	"sync"
	"time"

	"github.com/mq/mq"
)

// recheckAfter is how long a message stands aside while another with its id is being handled.
const recheckAfter = 50 * time.Millisecond

// Dedupe acknowledges a message, without calling the handler, if its subscription has already
// handled one with the same id. Only success counts: after an error or a panic the id may come
// again. While an id is being handled, its duplicates are deferred, which uses no attempt.
//
// The window is a count, not a time: it remembers so many of the latest successes, in this process's
// memory. One Dedupe may serve many subscriptions of a bus, which then share the window but still
// each get every id. Give the members of a group the same one, and each bus its own. Duplicates get
// their id from [mq.WithID], or from a broker that delivers a message again.
func Dedupe(window int) mq.Middleware {
	if window <= 0 {
		return invalid("Dedupe: the window must be positive")
	}
	l := &seenIDs{window: window, states: make(map[entry]state)}
	return func(next mq.Handler) mq.Handler {
		return func(ctx context.Context, msg mq.Message[any]) error {
			e := entry{mq.SubscriptionName(ctx), msg.ID()}
			if ctx.Value(l) == e { // given to both the bus and the subscription, it would wait for itself
				return next(ctx, msg)
			}
			switch l.begin(e) {
			case handled:
				return nil
			case running:
				return mq.Defer(recheckAfter)
			}
			succeeded := false
			defer func() { l.end(e, succeeded) }()
			err := next(context.WithValue(ctx, l, e), msg)
			succeeded = err == nil
			return err
		}
	}
}

type entry struct{ subscription, id string }

type state uint8

const (
	unseen state = iota
	running
	handled
)

// seenIDs knows the entries that are running, and the latest that were handled.
type seenIDs struct {
	window int

	mu     sync.Mutex
	states map[entry]state
	recent []entry // the handled ones, oldest first
}

// begin returns the state of e. If that is unseen, e is now running, and the caller must end it.
func (l *seenIDs) begin(e entry) state {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.states[e]
	if s == unseen {
		l.states[e] = running
	}
	return s
}

func (l *seenIDs) end(e entry, succeeded bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !succeeded {
		delete(l.states, e)
		return
	}
	if len(l.recent) == l.window {
		delete(l.states, l.recent[0])
		l.recent = l.recent[1:]
	}
	l.states[e], l.recent = handled, append(l.recent, e)
}

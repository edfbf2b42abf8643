package simulation

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/mq/mq"
)

// A moment is a point in a run. Ticks are unique and give the order, since a bubble's time stands
// still while code runs.
type moment struct {
	tick int64
	time time.Duration
}

var never = moment{math.MaxInt64, math.MaxInt64}

func (m moment) before(o moment) bool { return m.tick < o.tick }

func earlier(a, b moment) moment {
	if a.before(b) {
		return a
	}
	return b
}

// An interval encloses a call of the bus, or lies within a call by it.
type interval struct{ begin, end moment }

var notYet = interval{never, never}

// first returns bounds for whichever of two calls took effect first.
func first(a, b interval) interval { return interval{earlier(a.begin, b.begin), earlier(a.end, b.end)} }

// A history is all that a user of the bus could see in one run.
type history struct {
	fakeTime bool // so code took no time, and timers were punctual

	publishes map[*publish]published
	lives     map[*backlog]*backlogHistory
	consumers map[*consumer]*consumerHistory
	snapshots []snapshot
	idles     []interval // calls of Wait that returned nil
	shutdowns []shutdownCall
	stats     mq.Stats // at the very end

	surprises []string // what the driver could tell was wrong by itself
}

type published struct {
	interval
	err        error
	byConsumer *consumer
}

type backlogHistory struct {
	opened  interval // by the first Subscribe or DeclareGroup that succeeded
	closed  interval // by the first Unsubscribe, cancellation or DeleteGroup
	dropped bool     // by a cancellation or DeleteGroup, or perhaps as an unsubscribed puller
	evicted bool     // or it may have been

	calls      []call
	redriven   []*message
	discarded  []letter // or taken from a channel, and not put back
	shown      []letter // by a channel, although they belong to a failed key
	stored     []letter // at the very end
	handedBack []*message
	seenDrops  []*message  // by an observer
	figures    *mq.Figures // at the very end; nil if it never had a subscription
}

type consumerHistory struct {
	subscribed moment
	pauses     []interval // from the return of Pause to the call of Resume
	stopped    interval   // by the first call that bars it from starting more
	done       moment
	err        error // at the very end
}

// A call is one call of a handler, or the result of one Receive. Its tries begin together.
type call []*try

// A try is one message in the hands of a consumer.
type try struct {
	interval
	response
	message  *message
	consumer *consumer
	attempt  int // 0 if the consumer cannot tell
	leaseEnd time.Duration
	// interrupted is set if the bus put the failure down to the consumer's cancellation.
	interrupted atomic.Bool
}

type letter struct {
	message *message
	reason  mq.Reason
}

// A snapshot is one call of Stats. In fake time, every other goroutine was blocked when it began.
type snapshot struct {
	at moment
	mq.Stats
	end moment
}

type shutdownCall struct {
	shutdown
	interval
	waits bool // it does not come from a handler
	err   error
}

func newHistory(s *scenario, fakeTime bool) *history {
	h := &history{
		fakeTime:  fakeTime,
		publishes: make(map[*publish]published, len(s.messages)),
		lives:     make(map[*backlog]*backlogHistory),
		consumers: make(map[*consumer]*consumerHistory),
	}
	for _, b := range s.backlogs {
		h.lives[b] = &backlogHistory{opened: notYet, closed: notYet}
		for _, c := range b.consumers {
			h.consumers[c] = &consumerHistory{subscribed: never, stopped: notYet, done: never}
		}
	}
	return h
}

// closing runs from the start of the first shutdown to the first return of one that waits.
func (h *history) closing() interval {
	closing := notYet
	for _, s := range h.shutdowns {
		closing.begin = earlier(closing.begin, s.begin)
		if s.waits {
			closing.end = earlier(closing.end, s.end)
		}
	}
	return closing
}

// hurried reports whether some shutdown may have run out of time.
func (h *history) hurried() bool {
	for _, s := range h.shutdowns {
		if s.grace < ample {
			return true
		}
	}
	return false
}

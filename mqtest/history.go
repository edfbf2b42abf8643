package mqtest

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mq/mq"
)

const (
	firstSteps, lastSteps = 3, 5 // kept of one trail
	recentSteps           = 4096 // for so long, a trail is kept after it has ended
	recentCalls           = 12
)

// taken is the kit's own kind of step.
const taken mq.EventKind = "taken"

// history remembers what has happened to messages in subscriptions. Its size follows the messages
// that could still fail the test, not all that there have been.
type history struct {
	start time.Time

	mu      sync.Mutex
	trails  map[delivery]*trail
	steps   int        // so far
	sweepAt int        // trails
	calls   int        // so far
	recent  []mq.Event // the latest starts
}

// A delivery is one message in one subscription.
type delivery struct{ subscription, id string }

// A trail is the steps of one delivery.
type trail struct {
	steps   []step
	omitted int // after firstSteps
}

type step struct {
	subscription string
	number       int // orders the steps, where a bubble's clock would not
	at           time.Duration
	kind         mq.EventKind
	attempt      int
	err          error
	reason       mq.Reason
	delay        time.Duration
}

func (h *history) begin()             { h.start, h.trails = time.Now(), make(map[delivery]*trail) }
func (h *history) now() time.Duration { return time.Since(h.start) }

func (h *history) record(e mq.Event) {
	s := step{
		subscription: e.Subscription, at: h.now(), kind: e.Kind,
		attempt: e.Attempt, err: e.Err, reason: e.Reason, delay: e.Delay,
	}
	d := delivery{e.Subscription, e.ID()}

	h.mu.Lock()
	defer h.mu.Unlock()
	if e.Kind == mq.EventStarted {
		h.calls++
		h.recent = append(h.recent[max(0, len(h.recent)-recentCalls+1):], e)
	}
	t := h.trails[d]
	if t == nil {
		h.sweep()
		t = new(trail)
		h.trails[d] = t
	}
	h.steps++
	s.number = h.steps
	t.add(s)
}

func (h *history) recordTaken(l *mq.DeadLetter) {
	h.record(mq.Event{Kind: taken, Subscription: l.Subscription, Meta: l.Meta})
}

// sweep forgets trails that ended a while ago, each time that their number has doubled.
func (h *history) sweep() {
	if len(h.trails) < max(h.sweepAt, 2*recentSteps) {
		return
	}
	maps.DeleteFunc(h.trails, func(_ delivery, t *trail) bool { return t.ended() && t.last().number < h.steps-recentSteps })
	h.sweepAt = 2 * len(h.trails)
}

// add appends a step. The end of an attempt takes the place of its start.
func (t *trail) add(s step) {
	switch {
	case len(t.steps) > 0 && t.last().kind == mq.EventStarted && s.kind != mq.EventStarted && s.kind != taken:
		t.steps = t.steps[:len(t.steps)-1]
	case len(t.steps) == firstSteps+lastSteps:
		t.steps = slices.Delete(t.steps, firstSteps, firstSteps+1)
		t.omitted++
	}
	t.steps = append(t.steps, s)
}

func (t *trail) last() step { return t.steps[len(t.steps)-1] }

func (t *trail) ended() bool {
	kind := t.last().kind
	return kind == mq.EventAcknowledged || kind == mq.EventDropped || kind == taken
}

// lastStep returns the zero step for a delivery that has had none.
func (h *history) lastStep(d delivery) step {
	h.mu.Lock()
	defer h.mu.Unlock()
	if t := h.trails[d]; t != nil {
		return t.last()
	}
	return step{}
}

// about returns a delivery's trail, and the last step of its message in each other subscription.
func (h *history) about(d delivery) (own trail, others []step) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for other, t := range h.trails {
		if other == d {
			own = trail{slices.Clone(t.steps), t.omitted}
		} else if other.id == d.id {
			others = append(others, t.last())
		}
	}
	slices.SortFunc(others, compareSteps)
	return own, others
}

func compareSteps(a, b step) int { return cmp.Compare(a.number, b.number) }

func (h *history) callCount() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.calls
}

// lastCalls returns the latest calls, oldest first, and how many there have been.
func (h *history) lastCalls() (calls []mq.Event, total int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.recent), h.calls
}

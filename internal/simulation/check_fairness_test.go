package simulation

import (
	"errors"
	"slices"
	"time"

	"github.com/mq/mq"
)

// maxOvertakes is how many handlers may go ahead of an outside publisher that is first in line.
const maxOvertakes = 16

// A readiness is a message that could have started, until it did.
type readiness struct {
	*trail
	since time.Duration
	start moment
}

// checkTurns checks that every ready message started within a bounded number of calls. Retries and
// new messages alternate, and a retry has its turn in this round of retries or the next. That is four
// calls for each message that was there before.
func (a *audit) checkTurns() {
	if !a.fakeTime || a.b.failKey {
		return
	}
	var ready []readiness
	lanes := map[string]int{}
	for i := range a.trails {
		if t := &a.trails[i]; t.taken != no {
			lanes[a.b.lane(t.message)]++
		}
	}
	for i := range a.trails {
		t := &a.trails[i]
		// A message that shares its lane may have been waiting for that.
		if lane := a.b.lane(t.message); lane != "" && lanes[lane] > 1 {
			continue
		}
		since := t.sent.end.time + t.publish.delay
		for _, r := range t.firstStay() {
			ready = append(ready, readiness{t, since, r.begin})
			since = r.end.time + r.wait
		}
	}
	for _, r := range ready {
		if calls, bound := a.callsDuring(r), 4*a.rivals(r)+2*a.b.concurrency(); calls > bound {
			a.fault("message %d was ready at %v, and waited for %d calls where %d would do", r.id, r.since, calls, bound)
			return
		}
	}
}

// callsDuring counts the calls that began after the instant at which r became ready, and before r.
func (a *audit) callsDuring(r readiness) int {
	from, _ := slices.BinarySearchFunc(a.calls, r.since+1, func(c call, at time.Duration) int { return int(c[0].begin.time - at) })
	to, _ := slices.BinarySearchFunc(a.calls, r.start.tick, func(c call, tick int64) int { return int(c[0].begin.tick - tick) })
	return to - from
}

// rivals counts the messages that may have been in the backlog when r became ready.
func (a *audit) rivals(r readiness) (n int) {
	if a.callsDuring(r) <= 0 {
		return 0
	}
	for i := range a.trails {
		t := &a.trails[i]
		if len(t.rulings) > 0 && t.sent.begin.time <= r.since && t.last().begin.time >= r.since {
			n++
		}
	}
	return n
}

func (b *backlog) concurrency() (n int) {
	for _, c := range b.consumers {
		n += c.concurrency
	}
	return n
}

// checkPublishersGetIn checks that, in a crowd, no publisher was left waiting. Its timeout is
// several times what its turn can take, and the others keep the backlogs full for longer than that.
func (c *checker) checkPublishersGetIn() {
	if !c.crowded || !c.fakeTime {
		return
	}
	for p, result := range c.publishes {
		if errors.Is(result.err, mq.ErrFull) {
			c.fault("message %d waited %v in vain: %v", p.messages[0].id, result.end.time-result.begin.time, result.err)
		}
	}
}

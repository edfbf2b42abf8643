package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/mq/mq"
)

// A checker holds a history against the model, and lists the promises that it breaks.
type checker struct {
	*scenario
	*history
	closing interval
	faults  []string

	byHandlers []published
}

// An audit is a checker at work on one backlog.
type audit struct {
	*checker
	*backlogHistory
	b      *backlog
	trails []trail
}

func check(s *scenario, h *history) []string {
	c := &checker{scenario: s, history: h, closing: h.closing(), faults: slices.Clone(h.surprises)}
	for p, result := range h.publishes {
		if p.byHandler {
			c.byHandlers = append(c.byHandlers, result)
		}
	}
	c.checkPublishes()
	c.checkShutdowns()
	c.checkTotals()
	c.checkWaitingPublishers()
	c.checkPublishersGetIn()
	for _, b := range s.backlogs {
		a := &audit{c, h.lives[b], b, h.trace(b, s.messages)}
		a.checkTries()
		a.checkFates()
		a.checkOrder()
		a.checkExclusion()
		a.checkConsumers()
		a.checkCapacity()
		a.checkProgress()
		a.checkTurns()
	}
	return c.faults
}

func (c *checker) fault(format string, args ...any) {
	c.faults = append(c.faults, fmt.Sprintf(format, args...))
}

func (a *audit) fault(format string, args ...any) {
	a.checker.fault(a.b.name+": "+format, args...)
}

// checkPublishes checks that each publish was accepted or refused with good reason.
func (c *checker) checkPublishes() {
	for p, result := range c.publishes {
		id := p.messages[0].id
		if took := result.end.time - result.begin.time; c.fakeTime && took > min(c.bus.publishTimeout, cmp.Or(p.patience, ample)) {
			c.fault("the publish of message %d took %v", id, took)
		}
		fromHandler := result.byConsumer != nil && result.byConsumer.shape != puller
		switch err := result.err; {
		case err == nil:
			if c.closing.end.before(result.begin) {
				c.fault("message %d was accepted after the bus had closed", id)
			}
		case errors.Is(err, mq.ErrMQClosed):
			if result.end.before(c.closing.begin) || fromHandler && !c.hurried() {
				c.fault("message %d was refused by a bus that should have been open to it", id)
			}
		case errors.Is(err, mq.ErrFull):
			if !slices.ContainsFunc(c.backlogs, p.mayWaitFor) {
				c.fault("message %d has nothing to wait for, but: %v", id, err)
			}
		case errors.Is(err, mq.ErrNoRoute):
			if !p.mandatory || !slices.ContainsFunc(p.messages, func(m *message) bool { return !c.routed(m, result.interval) }) {
				c.fault("message %d has a route, or needs none, but: %v", id, err)
			}
		default:
			c.fault("message %d: %v", id, err)
		}
	}
}

func (c *checker) routed(m *message, during interval) bool {
	return slices.ContainsFunc(c.backlogs, func(b *backlog) bool {
		return b.wants(m) && c.lives[b].isOpen(during) == yes
	})
}

func (p *publish) mayWaitFor(b *backlog) bool {
	return b.overflow == mq.Block && slices.ContainsFunc(p.messages, b.wants)
}

// checkShutdowns checks that all shutdowns agree, and keep to their deadlines.
func (c *checker) checkShutdowns() {
	results := map[error]bool{}
	for _, s := range c.shutdowns {
		allowed := s.grace
		if s.waits {
			results[s.err] = true
		} else {
			allowed = 0
		}
		if took := s.end.time - s.begin.time; c.fakeTime && took > allowed || took >= ample {
			c.fault("a shutdown with a grace of %v took %v", s.grace, took)
		}
	}
	if len(results) > 1 {
		c.fault("shutdowns returned different results: %v", results)
	}
}

// checkTotals checks the figures of the bus as a whole.
func (c *checker) checkTotals() {
	var accepted, handedBack uint64
	stored := 0
	for p, result := range c.publishes {
		if result.err == nil {
			accepted += uint64(len(p.messages))
		}
	}
	for _, life := range c.lives {
		handedBack += uint64(len(life.handedBack))
		stored += len(life.stored)
	}
	s := c.stats
	if s.Published+s.Unrouted != accepted {
		c.fault("Stats has %d published and %d unrouted, of %d accepted", s.Published, s.Unrouted, accepted)
	}
	if s.HandedBack != handedBack || s.DeadLetters != stored || s.Backlog != 0 || len(s.Subscriptions) > 0 {
		c.fault("%d came back and %d letters are stored, but Stats ends as %+v", handedBack, stored, s)
	}
	for _, s := range append(c.snapshots, snapshot{Stats: s}) {
		if s.Accepted != s.Acknowledged+s.DeadLettered+s.Dropped+s.HandedBack+uint64(s.Backlog) {
			c.fault("Stats does not add up: %+v", s.Figures)
		}
	}
}

package mqtest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/bus"
)

// This file works out why messages are not settled.

// A survey is the state of the backlogs at one moment.
type survey struct {
	subscriptions map[string]mq.SubscriptionStats
	pending       []bus.Pending // the first few of each
	backlog       int
	calls         int  // so far
	closed        bool // a shutdown has handed the backlogs back
}

func (b *Bus) survey() survey {
	stats := b.Stats()
	s := survey{backlog: stats.Backlog, calls: b.history.callCount(), closed: stats.HandedBack > 0}
	if stats.Backlog == 0 {
		return s
	}
	s.subscriptions = make(map[string]mq.SubscriptionStats)
	for _, sub := range stats.Subscriptions {
		s.subscriptions[sub.Name] = sub
	}
	s.pending = b.core.Pending(func(string) int { return reportedMessages })
	return s
}

// unserved reports whether a subscription is one that Wait ignores.
func (s survey) unserved(subscription string) bool {
	stats, ok := s.subscriptions[subscription]
	return ok && (stats.Paused || stats.Members == 0)
}

func (b *Bus) stuckReport(onFakeTime bool, calls int) string {
	s := b.survey()
	pending := slices.DeleteFunc(s.pending, func(p bus.Pending) bool { return !p.InFlight && s.unserved(p.Subscription) })
	totals, total := make(map[string]int), 0
	for _, p := range pending {
		totals[p.Subscription] = s.subscriptions[p.Subscription].Backlog
	}
	for _, n := range totals {
		total += n
	}
	waited := realLimit.String()
	if onFakeTime {
		waited = "a year of fake time"
	}
	headline := fmt.Sprintf("Settle gave up after %s, with %s.", waited, count(total, "unsettled message"))
	if !onFakeTime && slices.ContainsFunc(pending, func(p bus.Pending) bool { return time.Until(p.Due) > 0 }) {
		headline += " Inside synctest.Test, backoff and delays take no real time."
	}
	return b.report(headline+b.loopHint(calls), b.diagnose(pending, s), totals)
}

// loopHint explains a wait in which calls did not shrink the backlog, if there were many.
func (b *Bus) loopHint(calls int) string {
	const suspicious = 100
	if calls < suspicious {
		return ""
	}
	return fmt.Sprintf("\n\nHandlers were called %d times without coming to an end. Do they publish in a circle, or defer for ever?\n%s",
		calls, b.callList())
}

// leftoverReport describes what a shutdown has handed back, given the survey from before it.
func (b *Bus) leftoverReport(left []*mq.DeadLetter, before survey, hint string) string {
	due := make(map[delivery]time.Time)
	for _, p := range before.pending {
		due[delivery{p.Subscription, p.ID}] = p.Due
	}
	totals := make(map[string]int)
	var pending []bus.Pending
	for _, l := range left {
		d := delivery{l.Subscription, l.ID()}
		p := bus.Pending{
			Subscription: d.subscription, ID: d.id, Topic: l.Topic, Key: l.Key,
			Value: func() any { return l.Value }, Due: due[d],
		}
		if !errors.Is(l.Err, mq.ErrMQClosed) {
			p.Err = l.Err
		}
		switch last := b.history.lastStep(d); last.kind {
		case mq.EventStarted:
			p.InFlight = true
		case mq.EventRetried, mq.EventDeferred:
			p.Due = b.history.start.Add(last.at + last.delay)
		}
		totals[l.Subscription]++
		pending = append(pending, p)
	}
	headline := fmt.Sprintf("the test ended with %s. If that is expected, call Close and then TakeDeadLetters.",
		count(len(left), "undelivered message"))
	return b.report(headline+hint, b.diagnose(pending, before), totals)
}

// diagnose returns a finding for each message that holds things up. Those that only wait behind
// one are left out.
func (b *Bus) diagnose(pending []bus.Pending, s survey) []finding {
	culprit := func(p bus.Pending) bool { return p.InFlight || !p.Due.IsZero() }
	blocked := make(map[string]bool) // subscriptions
	for _, p := range pending {
		blocked[p.Subscription] = blocked[p.Subscription] || culprit(p)
	}
	var culprits, others []finding
	shown := make(map[string]int)
	for _, p := range pending {
		if blocked[p.Subscription] && !culprit(p) || shown[p.Subscription] == reportedMessages {
			continue
		}
		f := finding{delivery{p.Subscription, p.ID}, p.Topic, p.Key, p.Value(), b.whyUnsettled(p, s), "last error", p.Err}
		if culprit(p) {
			shown[p.Subscription]++
			culprits = append(culprits, f)
		} else {
			shown[p.Subscription] = reportedMessages // the rest have the same story
			others = append(others, f)
		}
	}
	return append(culprits, others...)
}

func (b *Bus) whyUnsettled(p bus.Pending, s survey) string {
	_, pulled := b.origins.find(p.Subscription)
	stats := s.subscriptions[p.Subscription]
	switch {
	case s.closed:
		return "Close or Shutdown handed it back"
	case p.InFlight && pulled:
		return "it was received, and neither Ack nor Nack was called"
	case p.InFlight && b.seed.Load() != nil:
		return "the handler has not returned; under Shuffle, no other handler runs until it does"
	case p.InFlight:
		return "the handler has not returned"
	case stats.Paused:
		return "the subscription is paused"
	case stats.Group && stats.Members == 0:
		return "the group has no members"
	case p.Due.IsZero() && pulled:
		return "nobody has called Receive for it"
	case p.Due.IsZero():
		return "it has not started: it waits for its turn, or was published WithDelay"
	}
	switch wait := showTime(max(0, time.Until(p.Due))); b.history.lastStep(delivery{p.Subscription, p.ID}).kind {
	case mq.EventRetried:
		return "its retry is due in " + wait
	case mq.EventDeferred:
		return "the handler has deferred it, and it is due in " + wait
	default:
		return "it was published WithDelay, and is due in " + wait
	}
}

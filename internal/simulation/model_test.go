package simulation

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// matches is the rule for topics, at its plainest.
func matches(pattern, topic []string) bool {
	switch {
	case len(pattern) == 0:
		return len(topic) == 0
	case pattern[0] == "#":
		return matches(pattern[1:], topic) || len(topic) > 0 && matches(pattern, topic[1:])
	default:
		return len(topic) > 0 && (pattern[0] == "*" || pattern[0] == topic[0]) && matches(pattern[1:], topic[1:])
	}
}

func (b *backlog) wants(m *message) bool {
	return (m.key != "" || !b.keyedOnly) && slices.ContainsFunc(b.patterns, func(pattern string) bool {
		return matches(strings.Split(pattern, "."), strings.Split(m.publish.topic, "."))
	})
}

// lane names the messages that m is ordered with, or is "" if there are none.
func (b *backlog) lane(m *message) string {
	if b.strict {
		return "all"
	}
	return m.key
}

// pins reports whether a letter of m stops its lane, and comes back by ResumeKey.
func (b *backlog) pins(m *message) bool { return b.failKey && b.lane(m) != "" }

// certainty is an answer that allows for races.
type certainty int

const (
	no certainty = iota
	maybe
	yes
)

func (h *backlogHistory) isOpen(during interval) certainty {
	switch {
	case during.end.before(h.opened.begin) || h.closed.end.before(during.begin):
		return no
	case h.opened.end.before(during.begin) && during.end.before(h.closed.begin) && !h.evicted:
		return yes
	default:
		return maybe
	}
}

// takes says whether b took m.
func (h *history) takes(b *backlog, m *message) certainty {
	if p, sent := h.publishes[m.publish]; sent && p.err == nil && b.wants(m) {
		return h.lives[b].isOpen(p.interval)
	}
	return no
}

// A verdict is what a try should lead to.
type verdict int

const (
	comesAgain verdict = iota
	acknowledged
	buried
)

// A ruling is the model's view of one try.
type ruling struct {
	*try
	verdict  verdict
	expected int           // attempt
	wait     time.Duration // at least, before the message comes again
}

// A trail is the way of one message through one backlog.
type trail struct {
	*message
	sent    interval
	taken   certainty
	rulings []ruling
	used    int // attempts, since it last entered the backlog

	redrives, drops, handBacks int
	letters                    []letter // that it ended as
	shown                      bool
}

// trace replays the history of b. It returns the trails by message id.
func (h *history) trace(b *backlog, messages []*message) []trail {
	trails := make([]trail, len(messages))
	for i, m := range messages {
		trails[i] = trail{message: m, sent: h.publishes[m.publish].interval, taken: h.takes(b, m)}
	}
	life := h.lives[b]
	slices.SortFunc(life.calls, func(a, b call) int { return cmp.Compare(a[0].begin.tick, b[0].begin.tick) })
	for _, c := range life.calls {
		b.rule(c, trails)
	}
	for _, m := range life.redriven {
		trails[m.id].redrives++
	}
	for _, m := range life.seenDrops {
		trails[m.id].drops++
	}
	for _, m := range life.handedBack {
		trails[m.id].handBacks++
	}
	for _, l := range slices.Concat(life.discarded, life.stored) {
		trails[l.message.id].letters = append(trails[l.message.id].letters, l)
	}
	for _, l := range life.shown {
		trails[l.message.id].shown = true
	}
	return trails
}

// rule adds the rulings on one call to the trails.
func (b *backlog) rule(c call, trails []trail) {
	failed, waiting := map[string]bool{}, map[string]bool{} // lanes, by their earlier members
	for _, t := range c {
		trail, lane := &trails[t.message.id], b.lane(t.message)
		if b.pins(t.message) && t.attempt == 1 { // it may have followed its key out, and back
			trail.used = 0
		}
		r := b.ruleAlone(t, trail.used+1)
		switch {
		case r.verdict == acknowledged && failed[lane], r.verdict == buried && waiting[lane]:
			r.verdict, r.wait = comesAgain, 0
		case r.verdict == buried:
			trail.used = 0
		case t.outcome != postpone && !t.interrupted.Load():
			trail.used++
		}
		if lane != "" && len(c) > 1 {
			failed[lane] = failed[lane] || r.verdict != acknowledged
			waiting[lane] = waiting[lane] || r.verdict == comesAgain
		}
		trail.rulings = append(trail.rulings, r)
	}
}

func (b *backlog) ruleAlone(t *try, attempt int) ruling {
	r := ruling{try: t, expected: attempt, wait: b.backoff}
	switch {
	case t.outcome == ack:
		r.verdict = acknowledged
	case t.interrupted.Load():
		r.wait = 0
	case t.outcome == reject, t.outcome != postpone && attempt >= b.maxAttempts:
		r.verdict = buried
	case t.outcome == postpone, t.outcome == retryLater:
		r.wait = t.delay
	case t.outcome == loseLease:
		r.wait = t.leaseEnd - t.end.time
	}
	return r
}

// last returns the latest ruling, which is zero if there is none.
func (t *trail) last() ruling {
	if len(t.rulings) == 0 {
		return ruling{}
	}
	return t.rulings[len(t.rulings)-1]
}

func (t *trail) burials() (n int) {
	for _, r := range t.rulings {
		if r.verdict == buried {
			n++
		}
	}
	return n
}

// standing returns where the tries and redrives have left the message.
func (t *trail) standing() verdict {
	if v := t.last().verdict; v != buried || t.burials() > t.redrives {
		return v
	}
	return comesAgain
}

// firstStay returns the rulings up to the first that took the message out of the backlog.
func (t *trail) firstStay() []ruling {
	if i := slices.IndexFunc(t.rulings, func(r ruling) bool { return r.verdict != comesAgain }); i >= 0 {
		return t.rulings[:i+1]
	}
	return t.rulings
}

// seen reports whether the backlog ever showed a sign of the message.
func (t *trail) seen() bool {
	return len(t.rulings)+len(t.letters)+t.drops+t.handBacks > 0 || t.shown
}

// precedes reports whether t surely joined the backlog's order before o did.
func (t *trail) precedes(o *trail) bool {
	if t.publish == o.publish {
		return t.id < o.id
	}
	return t.publish.delay == 0 && t.sent.end.before(o.sent.begin)
}

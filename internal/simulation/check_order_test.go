package simulation

import (
	"cmp"
	"slices"
)

// checkOrder checks that no message was tried, or handed back, ahead of an earlier one of its lane.
func (a *audit) checkOrder() {
	lines := map[string][]*trail{} // of each lane, those still to be tried, as their publishes returned
	for i := range a.trails {
		if t := &a.trails[i]; t.seen() {
			lines[a.b.lane(t.message)] = append(lines[a.b.lane(t.message)], t)
		}
	}
	for _, line := range lines {
		slices.SortStableFunc(line, func(a, b *trail) int { return cmp.Compare(a.sent.end.tick, b.sent.end.tick) })
	}
	if len(a.b.consumers) > 1 || a.b.consumers[0].concurrency > 1 {
		delete(lines, "") // they start in order, but nobody can see that of calls side by side
	}
	for _, c := range a.calls {
		for i, try := range c {
			lane, t := a.b.lane(try.message), &a.trails[try.message.id]
			over := func(o *trail) bool { return a.lastTurn(o).before(try.begin) }
			for len(lines[lane]) > 0 && over(lines[lane][0]) {
				lines[lane] = lines[lane][1:]
			}
			for _, o := range lines[lane] {
				if o == t || t.sent.end.before(o.sent.end) {
					break
				}
				if o.precedes(t) && !over(o) && !c[:i].has(o.message) {
					a.fault("message %d overtook message %d", t.id, o.id)
					return
				}
			}
		}
	}
	a.checkHandBackOrder()
}

func (c call) has(m *message) bool {
	return slices.ContainsFunc(c, func(t *try) bool { return t.message == m })
}

// lastTurn returns when the last try began that later messages of the lane had to wait for.
func (a *audit) lastTurn(t *trail) moment {
	rulings := t.firstStay()
	switch {
	case a.b.pins(t.message):
		rulings = t.rulings
	case a.b.lane(t.message) == "":
		rulings = rulings[:min(1, len(rulings))]
	}
	switch waits := a.b.lane(t.message) != "" || len(rulings) == 0; {
	case waits && t.handBacks > 0 && t.redrives == 0:
		return never
	case len(rulings) == 0:
		return moment{}
	default:
		return rulings[len(rulings)-1].begin
	}
}

func (a *audit) checkHandBackOrder() {
	latest := map[string]*trail{}
	for _, m := range a.handedBack {
		lane, t := a.b.lane(m), &a.trails[m.id]
		switch ahead := latest[lane]; {
		case lane == "":
		case ahead != nil && t.redrives == 0 && t.precedes(ahead):
			a.fault("message %d was handed back ahead of message %d", ahead.id, t.id)
			return
		case ahead == nil || !t.sent.begin.before(ahead.sent.begin):
			latest[lane] = t
		}
	}
}

// checkExclusion checks that a lane was in one call at a time, and in a Receive only once.
func (a *audit) checkExclusion() {
	holders := map[string]*try{}
	for _, c := range a.calls {
		for _, t := range c {
			lane := a.b.lane(t.message)
			if held := holders[lane]; lane != "" && held != nil {
				if together := held.begin == t.begin; together && t.consumer.shape == puller || !together && t.begin.before(held.end) {
					a.fault("messages %d and %d of lane %q were out at once", held.message.id, t.message.id, lane)
				}
			}
			holders[lane] = t
		}
	}
}

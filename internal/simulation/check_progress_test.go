package simulation

import "slices"

// checkProgress checks that the backlog's work got done, and as soon as it could be.
func (a *audit) checkProgress() {
	served := slices.ContainsFunc(a.b.consumers, func(c *consumer) bool {
		h := a.consumers[c]
		return h.subscribed.before(a.closing.begin) && h.stopped == notYet && len(h.pauses) == 0
	})
	// A shutdown does not wait for a pulled message, nor for a key that is resumed at the last moment.
	excused := a.b.failKey || slices.ContainsFunc(a.b.consumers, func(c *consumer) bool { return c.shape == puller })
	// Nor does it wait for a delay that begins during it.
	early := slices.IndexFunc(a.handedBack, func(m *message) bool {
		return m.publish.delay == 0 || a.publishes[m.publish].end.before(a.closing.begin)
	})
	if served && !excused && !a.hurried() && early >= 0 {
		a.fault("message %d was handed back, with a handler and the time to deliver it", a.handedBack[early].id)
	}
	for _, idle := range a.idles {
		a.checkIdle(idle)
	}
	for _, s := range a.stills() {
		a.checkStill(s)
	}
}

// checkIdle checks that Wait did not return ahead of a message that was published before it.
func (a *audit) checkIdle(wait interval) {
	served := slices.ContainsFunc(a.b.consumers, func(c *consumer) bool {
		h := a.consumers[c]
		return h.subscribed.before(wait.begin) && wait.end.before(h.stopped.begin) && len(h.pauses) == 0 &&
			(c.shape != puller || wait.end.before(a.closed.begin))
	})
	if !served || a.ended() || a.closing.begin.before(wait.end) {
		return
	}
	for i := range a.trails {
		t := &a.trails[i]
		stay := t.firstStay()
		if len(stay) > 0 && !a.b.pins(t.message) && t.sent.end.before(wait.begin) && wait.end.before(stay[len(stay)-1].end) {
			a.fault("Wait returned before message %d was settled", t.id)
			return
		}
	}
}

// stills returns the snapshots of an open bus in which nothing could move until a timer fired. A
// lost wake-up shows in them, although the next event would make up for it.
func (c *checker) stills() []snapshot {
	return slices.DeleteFunc(slices.Clone(c.snapshots), func(s snapshot) bool {
		return !c.fakeTime || c.closing.begin.before(s.at)
	})
}

// checkStill checks that no message was waiting beside a consumer that could have started it.
func (a *audit) checkStill(s snapshot) {
	f := s.of(a.b)
	dawdles := func(c *consumer) bool { return c.batchWait > 0 || c.lease < ample }
	if f.Members == 0 || f.Paused || f.Backlog == f.InFlight+f.Delayed || slices.ContainsFunc(a.b.consumers, dawdles) {
		return
	}
	c := a.b.consumers[0]
	unordered := a.bus.keyless && !a.b.strict
	if f.InFlight+f.Delayed == 0 || unordered && !a.b.group && c.shape != puller && f.Workers < c.concurrency {
		a.fault("it had stalled at %v: %+v", s.at.time, f.Figures)
	}
}

// checkWaitingPublishers checks that, whenever publishers waited, one of them lacked room.
func (c *checker) checkWaitingPublishers() {
	for _, s := range c.stills() {
		var waiting []*publish
		for p, result := range c.publishes {
			if result.begin.before(s.at) && s.at.before(result.end) {
				waiting = append(waiting, p)
			}
		}
		if len(waiting) > 0 && !slices.ContainsFunc(waiting, func(p *publish) bool { return c.lacksRoom(p, s) }) {
			c.fault("message %d was waiting at %v for room that it had", waiting[0].messages[0].id, s.at.time)
		}
	}
}

func (c *checker) lacksRoom(p *publish, s snapshot) bool {
	return slices.ContainsFunc(c.backlogs, func(b *backlog) bool {
		f := s.of(b)
		used := f.Backlog + f.DeadLetters
		return p.mayWaitFor(b) && used > 0 && (b.bytes < plenty || used+len(p.messages) > b.capacity)
	})
}

package simulation

import (
	"slices"

	"github.com/mq/mq"
)

// checkConsumers checks how many calls each consumer had at once, and when it had none.
func (a *audit) checkConsumers() {
	for _, c := range a.b.consumers {
		var calls []interval
		for _, call := range a.calls {
			if call[0].consumer == c {
				calls = append(calls, call[0].interval)
			}
		}
		h := a.consumers[c]
		for _, pause := range h.pauses {
			a.checkBarred(c, calls, pause, "Pause")
		}
		a.checkBarred(c, calls, interval{h.stopped.end, never}, "it was stopped")
		a.checkBarred(c, calls, interval{a.closing.end, never}, "Shutdown")
		if h.subscribed != never && h.stopped == notYet && a.closed == notYet && h.err == nil {
			a.fault("a subscription ended by itself, and Err does not say why")
		}
		if c.shape == puller {
			continue
		}
		if n := peak(calls); n > c.concurrency {
			a.fault("%d calls ran at once, with a concurrency of %d", n, c.concurrency)
		}
		for _, call := range calls {
			if h.done.before(call.end) {
				a.fault("a call was running after Done")
			}
			if a.closing.end.before(call.end) && !a.hurried() {
				a.fault("a call was running after a shutdown that had time to wait")
			}
		}
	}
}

// checkBarred checks that no call began during a bar. The bus cannot stop one that it has just let
// go, so each worker may have one that is seen to begin a moment late.
func (a *audit) checkBarred(c *consumer, calls []interval, bar interval, cause string) {
	late := 0
	for _, call := range calls {
		if !bar.begin.before(call.begin) || !call.begin.before(bar.end) {
			continue
		}
		if late++; late > c.concurrency || a.fakeTime && call.begin.time > bar.begin.time {
			a.fault("a call began after %s", cause)
			return
		}
	}
}

// peak returns the most intervals that overlap.
func peak(intervals []interval) (most int) {
	var begins, ends []int64
	for _, in := range intervals {
		if in.begin.before(in.end) {
			begins, ends = append(begins, in.begin.tick), append(ends, in.end.tick)
		}
	}
	slices.Sort(begins)
	slices.Sort(ends)
	for i, begin := range begins {
		ended, _ := slices.BinarySearch(ends, begin)
		most = max(most, i+1-ended)
	}
	return most
}

// checkCapacity checks the size of the backlog, as Stats gave it and as the history implies.
func (a *audit) checkCapacity() {
	scale := 1
	if a.b.overflow == mq.Block && a.bus.handlersPublish {
		scale = 2
	}
	for _, s := range a.snapshots {
		f, delayed := s.of(a.b), a.delayedBefore(a.b, s.end)
		n, budgets := f.Backlog+f.DeadLetters, 1+min(delayed, 1)
		if a.b.letterLimit {
			n, f.Bytes = f.Backlog, f.Bytes-int64(f.DeadLetters)*largestCharge
		}
		if n-delayed > scale*a.b.capacity || n > budgets && f.Bytes > int64(budgets*scale)*int64(max(a.b.bytes, (budgets-1)*largestCharge)) {
			a.fault("it is over its capacity: %+v", f.Figures)
		}
	}
	var stays, outsiders []interval
	for i := range a.trails {
		t := &a.trails[i]
		if rulings := t.firstStay(); len(rulings) > 0 && t.handBacks == 0 && t.publish.delay == 0 {
			stay := interval{t.sent.end, rulings[len(rulings)-1].end}
			stays = append(stays, stay)
			if !t.publish.byHandler && !a.overtaken(t.sent) {
				outsiders = append(outsiders, stay)
			}
		}
	}
	if all, outside := peak(stays), peak(outsiders); all > scale*a.b.capacity || outside > a.b.capacity {
		a.fault("it held %d messages, %d from outside, with a capacity of %d", all, outside, a.b.capacity)
	}
}

// largestCharge is more than any one message takes of a budget.
const largestCharge = 1 << 10

// delayedBefore returns how many delayed messages b may have taken by then.
func (c *checker) delayedBefore(b *backlog, at moment) (n int) {
	for p, result := range c.publishes {
		if p.delay > 0 && result.begin.before(at) && slices.ContainsFunc(p.messages, b.wants) {
			n += len(p.messages)
		}
	}
	return n
}

// overtaken reports whether so many handlers published during a wait that it may have joined them.
func (c *checker) overtaken(wait interval) bool {
	n := 0
	for _, result := range c.byHandlers {
		if result.begin.before(wait.end) && wait.begin.before(result.end) {
			n++
		}
	}
	return n >= maxOvertakes
}

// of returns the figures of b, which are zero if it did not exist.
func (s *snapshot) of(b *backlog) mq.SubscriptionStats {
	for _, sub := range s.Subscriptions {
		if sub.Name == b.name {
			return sub
		}
	}
	return mq.SubscriptionStats{}
}

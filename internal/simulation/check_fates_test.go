package simulation

import "github.com/mq/mq"

// checkTries checks that each try was due: in its attempt, at its time, and at all.
func (a *audit) checkTries() {
	for i := range a.trails {
		t := &a.trails[i]
		if t.taken == no && t.seen() {
			a.fault("message %d arrived, but was refused or is not for it", t.id)
		}
		due, burials := t.sent.begin.time+t.publish.delay, 0
		for n, r := range t.rulings {
			switch {
			case n > 0 && t.rulings[n-1].verdict == acknowledged:
				a.fault("message %d came again after it was acknowledged", t.id)
			case burials > t.redrives && !a.b.pins(t.message):
				a.fault("message %d came again after it was dead-lettered", t.id)
			case r.attempt != 0 && r.attempt != r.expected:
				a.fault("message %d came as attempt %d, not %d", t.id, r.attempt, r.expected)
			case r.begin.time < due && (n == 0 || r.expected > 1 || !a.b.pins(t.message)):
				a.fault("message %d came at %v, and was due at %v", t.id, r.begin.time, due)
			case a.closing.end.before(r.end) && t.handBacks == 0 && r.outcome != loseLease:
				a.fault("message %d was in a call when the bus closed, and was not handed back", t.id)
			case r.consumer.shape == puller && r.end.time > r.leaseEnd:
				a.fault("message %d was settled after its lease had ended", t.id)
			}
			due = r.end.time + r.wait
			if r.verdict == buried {
				due, burials = 0, burials+1
			}
		}
	}
}

// A tally counts how the messages of a backlog ended.
type tally struct {
	acknowledged, lettered, handedBack uint64
	dropped                            uint64 // for sure
	doubtful                           uint64 // dropped, or else never taken, or gone into a channel
}

// checkFates checks that each message ended in exactly one way, and that the figures agree.
func (a *audit) checkFates() {
	var sum tally
	for i := range a.trails {
		if t := &a.trails[i]; t.taken != no {
			a.checkFate(t, &sum)
		}
	}
	if a.figures == nil {
		return
	}
	f, redrives := a.figures, uint64(len(a.redriven))
	// ResumeKey does not say how many letters it puts back, which are then accepted anew.
	lettersAgree := f.DeadLettered == sum.lettered+redrives || a.b.failKey && f.DeadLettered > sum.lettered+redrives
	if f.Acknowledged != sum.acknowledged || f.HandedBack != sum.handedBack || !lettersAgree ||
		f.Dropped < sum.dropped || f.Dropped > sum.dropped+sum.doubtful || f.Dropped > 0 && !a.mayDrop() ||
		f.Accepted != f.Acknowledged+f.DeadLettered+f.Dropped+f.HandedBack || f.DeadLetters != len(a.stored) {
		a.fault("Stats has %+v, but the history has %+v, %d redrives and %d stored letters", *f, sum, redrives, len(a.stored))
	}
	if f.Backlog != 0 || f.InFlight != 0 || f.Delayed != 0 || f.Workers != 0 || f.DeadLetters == 0 && f.Bytes != 0 {
		a.fault("it has ended, but Stats has %+v", *f)
	}
}

func (a *audit) checkFate(t *trail, sum *tally) {
	standing := t.standing()
	// A lost lease may have been withdrawn, which spends no attempt.
	unsettled := standing == comesAgain || t.last().outcome == loseLease || standing == buried && a.b.pins(t.message)
	switch {
	case len(t.letters)+t.handBacks+t.drops > 1:
		a.fault("message %d ended as %d letters, %d hand-backs and %d drops", t.id, len(t.letters), t.handBacks, t.drops)
	case t.handBacks > 0:
		sum.handedBack++
		if !unsettled && !a.interrupted(t.last().try) {
			a.fault("message %d was settled, and handed back too", t.id)
		}
	case len(t.letters) > 0:
		sum.lettered++
		a.checkLetter(t, t.letters[0].reason)
	case t.drops > 0:
		sum.dropped++
		if !unsettled || !a.mayDrop() {
			a.fault("message %d was dropped without cause", t.id)
		}
	case standing == acknowledged:
		sum.acknowledged++
	case !unsettled && a.b.noLetters:
		sum.lettered++
	case !t.seen() && t.taken == maybe, t.shown && a.ended():
		sum.doubtful++
	case unsettled && a.mayDrop() && !a.b.observed:
		sum.dropped++
	default:
		a.fault("message %d was lost", t.id)
	}
}

func (a *audit) checkLetter(t *trail, reason mq.Reason) {
	var justified bool
	switch standing := t.standing(); reason {
	case mq.ReasonKeyFailed:
		justified = standing != acknowledged && a.b.pins(t.message)
	case mq.ReasonRejected:
		justified = standing == buried && t.last().outcome == reject
	case mq.ReasonExhausted:
		justified = standing == buried && t.last().outcome != reject
	}
	if !justified || a.b.noLetters {
		a.fault("message %d should not be a dead letter with the reason %q", t.id, reason)
	}
}

// ended reports whether the backlog was dropped as a whole.
func (a *audit) ended() bool { return a.dropped || a.evicted }

func (a *audit) mayDrop() bool {
	return a.ended() || a.b.overflow == mq.DropOldest || a.b.overflow == mq.DropNewest
}

// interrupted reports whether the bus may have closed before it had the result of t.
func (a *audit) interrupted(t *try) bool {
	return t.consumer.shape != puller && a.hurried() && (!a.fakeTime || t.end.time >= a.closing.begin.time)
}

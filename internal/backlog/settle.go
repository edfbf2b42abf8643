package backlog

import (
	"slices"
	"time"
)

// Outcome is what becomes of a claimed message.
type Outcome uint8

// The outcomes.
const (
	Ack    Outcome = iota
	Retry          // comes again after Delay, and has used an attempt
	Defer          // comes again after Delay, and has used none
	Return         // comes again as soon as its key allows, as if never taken
	Dead           // becomes a dead letter
)

// A Verdict settles one message.
type Verdict struct {
	Outcome Outcome
	Delay   time.Duration
	Err     error
	Reason  string // for the dead letter
}

// settle applies a handler's verdicts and empties the claim.
func (q *Queue) settle(c *Claim) {
	if q.run == c {
		if c.Index() == c.first.To() { // All of it is acknowledged, so there is nothing to trim.
			q.acknowledge(&c.first)
			q.run, c.spans[0].from = nil, c.first.to
		}
		q.trim()
		if a := q.parked; a != nil {
			a.stride = min(2*a.stride+1, MaxBlock)
		}
		if len(c.verdicts) > 0 { // the keys beyond a failure were checked in vain
			q.ensureParked().stride = c.Index() - c.first.From() + 1
		}
	}
	if !c.abandoned {
		q.applyAll(c)
		c.releaseSpans()
	}
	q.dismiss(c)
	for i := range c.spans { // For one span, this is quicker than clear.
		c.spans[i].block, c.spans[i].past = nil, nil
	}
	if len(c.verdicts) > 0 {
		c.verdicts = slices.Delete(c.verdicts, 0, len(c.verdicts))
	}
	c.spans, c.first = c.spans[:0], Span{}
	c.consumer, c.open, c.abandoned = nil, 0, false
}

func (q *Queue) applyAll(c *Claim) {
	var now time.Time // read once, so that messages which fail together come again together
	verdicts := c.verdicts
	for i := range c.spans {
		s := &c.spans[i]
		if len(verdicts) == 0 && !q.keyed(s) {
			q.acknowledge(s)
			continue
		}
		for index := s.From(); index < s.To(); index++ {
			v := &Verdict{}
			if len(verdicts) > 0 {
				v, verdicts = &verdicts[0], verdicts[1:]
			}
			q.apply(s.one(index), v, &now)
		}
	}
}

func (c *Claim) releaseSpans() {
	for i := range c.spans {
		c.spans[i].block.release()
	}
}

func (q *Queue) acknowledge(s *Span) {
	q.refund(s)
	q.counts.Acked += uint64(s.len())
}

// apply settles the one message of s.
func (q *Queue) apply(s Span, v *Verdict, now *time.Time) {
	l := q.laneOf(&s, s.From())
	if v.Outcome == Retry || v.Outcome == Dead {
		s.past = &history{attempts: s.Attempts() + 1, err: v.Err}
	}
	switch {
	case v.Outcome == Ack:
		q.acknowledge(&s)
	case q.parked != nil && s.seq < q.parked.withdrawn:
		q.handBack(&s)
	case v.Outcome == Dead:
		if q.failLeader(&s, l, v.Reason); l != nil {
			q.notify(Notice{lane: l})
			return
		}
	case q.state == dropped:
		q.drop(s.detach())
		q.notify(Notice{Kind: Emptied, Count: 1})
	case v.Outcome == Return:
		q.hold(&s, l, time.Time{})
	default:
		delay := v.Delay
		if v.Outcome == Retry {
			q.counts.Retried++
		} else if q.counts.Deferred++; q.shuffled() {
			delay = max(delay, minShuffledDefer)
		}
		if now.IsZero() {
			*now = q.now()
		}
		// Even no delay goes through the timer, so that the message steps aside for others.
		q.hold(&s, l, now.Add(delay))
	}
	if l != nil {
		l.out--
		q.advance(l)
	}
}

// LaneOf returns what orders one of the claim's messages among the others, or "" if nothing does.
func (c *Claim) LaneOf(at Ref) string { return c.q.keyOf(&c.spans[at.Span], int(at.Index)) }

// JudgeInOrder is Judge for a batch. It first changes the verdicts so that nothing is settled for good
// ahead of an earlier message of its key. Only a message that the handler was given counts as failed.
func (c *Claim) JudgeInOrder(verdicts []Verdict, given func(position int) bool) {
	failed, comesAgain := make(map[string]bool), make(map[string]bool)
	for at := range c.Refs {
		key, v := c.LaneOf(at), &verdicts[at.Position]
		if key == "" {
			continue
		}
		if v.Outcome == Ack && failed[key] || v.Outcome == Dead && comesAgain[key] {
			*v = Verdict{Outcome: Return}
		}
		failed[key] = failed[key] || v.Outcome != Ack && given(int(at.Position))
		comesAgain[key] = comesAgain[key] || v.Outcome != Ack && v.Outcome != Dead
	}
	c.Judge(verdicts...)
}

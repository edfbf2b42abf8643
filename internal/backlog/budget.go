package backlog

import "math"

// An amount is a quantity of backlog, used or free.
type amount struct {
	count int
	bytes int64
}

func (r amount) plus(o amount) amount  { return amount{r.count + o.count, r.bytes + o.bytes} }
func (r amount) minus(o amount) amount { return amount{r.count - o.count, r.bytes - o.bytes} }
func (r amount) holds(o amount) bool   { return o.count <= r.count && o.bytes <= r.bytes }

// A budget counts what is used of one limit of a queue, under the queue's lock. A queue has one for delayed
// messages and one for the rest, so that neither kind waits for the other. A message stays on its
// budget until it leaves the queue, and so does its dead letter.
type budget struct {
	used amount // by unsettled messages and stored letters
	dead amount // by stored letters
	line *line  // nil unless a publisher waits
}

// delayOverhead is about what the bus spends on keeping one delayed message. Their number has no
// limit, so without it small ones could take many times their budget.
const delayOverhead = 512

func (q *Queue) budgetFor(delayed bool) *budget {
	if delayed {
		return &q.ensureParked().delays
	}
	return &q.budget
}

// cost returns what messages of this load take of their budget.
func cost(load amount, delayed bool) amount {
	if delayed {
		load.bytes += int64(load.count) * delayOverhead
	}
	return load
}

func (s *Span) cost() amount { return cost(s.load(), s.block.delayed) }

func (q *Queue) charge(s *Span) {
	b := q.budgetFor(s.block.delayed)
	b.used = b.used.plus(s.cost())
	q.counts.Accepted += uint64(s.len())
}

func (q *Queue) refund(s *Span) {
	b := q.budgetFor(s.block.delayed)
	b.used = b.used.minus(s.cost())
}

func (b *budget) unsettled() int { return b.used.count - b.dead.count }

func (q *Queue) unsettled() int {
	if q.parked == nil {
		return q.budget.unsettled()
	}
	return q.budget.unsettled() + q.parked.delays.unsettled()
}

// capacity returns a budget's size. A handler gets twice the room, so that chains and cycles of
// handlers keep moving while outside publishers wait.
func (q *Queue) capacity(b *budget, c class) amount {
	r := amount{q.cfg.Messages, q.cfg.Bytes}
	if b != &q.budget {
		r.count = math.MaxInt / 4
	}
	if c == handlers && q.cfg.Overflow == Wait {
		return r.plus(r)
	}
	return r
}

// fits reports whether a budget has room for need, beside what others are to get first. An empty one
// has room for any one message.
func (q *Queue) fits(b *budget, c class, need, ahead amount) bool {
	used := b.used.plus(ahead)
	return used.count == 0 && need.count == 1 || q.capacity(b, c).holds(used.plus(need))
}

// cannotFit returns why waiting for need would be in vain, or nil.
func (q *Queue) cannotFit(b *budget, c class, need amount) error {
	switch capacity := q.capacity(b, c); {
	case need.count > 1 && !capacity.holds(need):
		return errNeverFits
	case b.dead.count > 0 && b.unsettled() == 0 && !capacity.holds(b.dead.plus(need)) && (q.cfg.FailKey || !q.Owner.Releasing()):
		return errOnlyLetters
	case q.scheduler.phase.Load() == draining && q.workers == 0 && !q.isBusy():
		return errUnserved
	}
	return nil
}

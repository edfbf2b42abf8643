package backlog

import "time"

// Counts is what has happened to a queue's messages. At any moment,
//
//	Accepted = Acked + DeadLettered + Dropped + HandedBack + unsettled messages.
type Counts struct {
	Published    uint64 // each message counts in just one of the queues that took it
	Accepted     uint64
	Acked        uint64
	Retried      uint64
	Deferred     uint64
	DeadLettered uint64
	Dropped      uint64
	HandedBack   uint64
}

func (c *Counts) add(o Counts) {
	c.Published += o.Published
	c.Accepted += o.Accepted
	c.Acked += o.Acked
	c.Retried += o.Retried
	c.Deferred += o.Deferred
	c.DeadLettered += o.DeadLettered
	c.Dropped += o.Dropped
	c.HandedBack += o.HandedBack
}

// Stats is a queue's state at one moment.
type Stats struct {
	Counts
	Unsettled int
	Bytes     int64 // of unsettled messages and stored letters
	Claimed   int   // messages that consumers are working on
	Calls     int   // handler calls in progress
	Timed     int   // messages that wait for a retry or a delay
	Letters   int
	Consumers int
	Handlers  int  // unpaused consumers that need not be asked
	Paused    bool // all its consumers are
}

// Add adds the counts and levels of o to s.
func (s *Stats) Add(o Stats) {
	s.add(o.Counts)
	s.Unsettled += o.Unsettled
	s.Bytes += o.Bytes
	s.Claimed += o.Claimed
	s.Calls += o.Calls
	s.Timed += o.Timed
	s.Letters += o.Letters
}

// Stats returns exact figures.
func (q *Queue) Stats() Stats {
	q.mu.Lock()
	defer q.unlock()
	q.sync()
	s := Stats{
		Counts: q.counts, Unsettled: q.unsettled(), Bytes: q.budget.used.bytes, Letters: q.budget.dead.count,
		Consumers: len(q.consumers), Handlers: int(q.pushers), Paused: len(q.consumers) > 0 && q.pushers+q.pullers == 0,
	}
	for c := q.claims; c != nil; c = c.next {
		if !c.abandoned {
			s.Claimed += c.open
		}
		if c.consumer.Handler != nil {
			s.Calls++
		}
	}
	if a := q.parked; a != nil {
		s.Timed = a.timers.Len() + a.late.Len()
		s.Bytes += a.delays.used.bytes + a.letters.keptBytes
		s.Letters += a.delays.dead.count + a.letters.kept.Len()
	}
	return s
}

// Pending is a message that is not settled. Its Due is that of its retry or delay, if it waits for one.
type Pending struct {
	Entry
	Claimed bool
}

// Pending returns up to limit unsettled messages: claimed ones first, then timed ones, then the rest.
func (q *Queue) Pending(limit int) []Pending {
	q.mu.Lock()
	defer q.unlock()
	q.sync()
	var all []Pending
	add := func(s Span, claimed bool, due time.Time) {
		if len(all) < limit {
			own := s.detach()
			p := Pending{own.entry(), claimed}
			p.Due = due
			all = append(all, p)
		}
	}
	for c := q.claims; c != nil; c = c.next {
		for _, s := range c.appendUnsettled(nil) {
			add(s, true, time.Time{})
		}
	}
	for p := range q.heaps {
		if len(all) == limit {
			break
		}
		for _, h := range p.items[:min(p.Len(), limit-len(all))] {
			add(h.Span, false, h.due)
		}
	}
	for i := 0; i < q.fifo.n && len(all) < limit; i++ {
		for s := range q.fifo.at(i).each {
			add(s, false, time.Time{})
		}
	}
	return all
}

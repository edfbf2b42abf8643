package mq

import (
	"slices"

	"github.com/mq/mq/internal/backlog"
)

// Figures describes one backlog, or all of them together. It always holds that
//
//	Accepted = Acknowledged + DeadLettered + Dropped + HandedBack + Backlog
type Figures struct {
	// Counts since the start:
	Accepted     uint64 // messages taken, redriven ones too
	Acknowledged uint64
	Retried      uint64
	Deferred     uint64
	DeadLettered uint64
	Dropped      uint64 // by an overflow policy, WithContext, DeleteGroup or an unsubscribed puller
	HandedBack   uint64 // by a shutdown, or to a broker that will deliver them again
	Skipped      uint64 // values of a type that the handler does not take

	// Levels at this moment:
	Backlog     int   // unsettled messages, which include the next two
	InFlight    int   // messages in a handler call, or pulled
	Delayed     int   // messages that wait for a retry or a delay
	DeadLetters int   // stored
	Bytes       int64 // of the backlog and the stored dead letters
	Workers     int   // handler calls in progress
}

// SubscriptionStats describes a subscription, or a group as a whole.
type SubscriptionStats struct {
	Name     string
	Patterns []string
	Group    bool
	Members  int
	Paused   bool // all its members are
	Figures
}

// Stats describes a bus. Its counts include subscriptions that have ended.
type Stats struct {
	Published uint64 // messages that some subscription took
	Unrouted  uint64 // messages that none did
	Figures
	Subscriptions []SubscriptionStats // the live ones, oldest first
}

// Stats returns the bus's figures. Each subscription's are exact, but they are read in turn.
func (m *MQ) Stats() Stats {
	queues, past := m.hub.Queues()
	total, skipped := backlog.Stats{Counts: past}, m.pastSkipped.Load()
	stats := Stats{Unrouted: m.unrouted.Load()}
	for _, q := range queues {
		s := q.Stats()
		own := inboxOf(q).stats(s)
		total.Add(s)
		skipped += own.Skipped
		stats.Subscriptions = append(stats.Subscriptions, own)
	}
	orphans := m.letters.Orphans()
	total.Add(backlog.Stats{Letters: orphans.Count, Bytes: orphans.Bytes})
	stats.Published, stats.Figures = total.Published, figures(total, skipped)
	if m.remote != nil {
		stats.Published = m.remote.published.Load()
	}
	return stats
}

// Stats returns the figures of the subscription, or of its group.
func (s *Subscription) Stats() SubscriptionStats { return s.in.stats(s.in.Stats()) }

func (in *inbox) stats(s backlog.Stats) SubscriptionStats {
	return SubscriptionStats{
		Name: in.Name(), Patterns: slices.Clone(in.patterns), Group: in.isGroup(),
		Members: s.Consumers, Paused: s.Paused, Figures: figures(s, in.skipped.Load()),
	}
}

func figures(s backlog.Stats, skipped uint64) Figures {
	return Figures{
		Accepted: s.Accepted, Acknowledged: s.Acked, Retried: s.Retried, Deferred: s.Deferred,
		DeadLettered: s.DeadLettered, Dropped: s.Dropped, HandedBack: s.HandedBack, Skipped: skipped,
		Backlog: s.Unsettled, InFlight: s.Claimed, Delayed: s.Timed, DeadLetters: s.Letters,
		Bytes: s.Bytes, Workers: s.Calls,
	}
}

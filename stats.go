package mq

import (
	"slices"

	"github.com/mq/mq/internal/bus"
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
	var each []SubscriptionStats
	total, unrouted := m.bus().Figures(func(b *bus.Binding, f bus.Figures) { each = append(each, publicStats(b, f)) })
	return Stats{total.Published, unrouted, publicFigures(total), each}
}

// Stats returns the figures of the subscription, or of its group.
func (s *Subscription) Stats() SubscriptionStats {
	return publicStats(s.sub.Binding, s.sub.Binding.Figures())
}

func publicStats(b *bus.Binding, f bus.Figures) SubscriptionStats {
	return SubscriptionStats{b.Name(), slices.Clone(b.Patterns), b.IsGroup(), f.Consumers, f.Paused, publicFigures(f)}
}

func publicFigures(f bus.Figures) Figures {
	return Figures{
		Accepted: f.Accepted, Acknowledged: f.Acked, Retried: f.Retried, Deferred: f.Deferred,
		DeadLettered: f.DeadLettered, Dropped: f.Dropped, HandedBack: f.HandedBack, Skipped: f.Skipped,
		Backlog: f.Unsettled, InFlight: f.Claimed, Delayed: f.Timed, DeadLetters: f.Letters,
		Bytes: f.Bytes, Workers: f.Calls,
	}
}

package bus

import (
	"slices"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/matcher"
)

// This file has what only the test kit and the debug page ask of a bus.

// OnSubscribe has f called within each later Subscribe, Pull or DeclareGroup that succeeds.
func (b *Bus) OnSubscribe(f func(subscription string)) { b.onSubscribe.Store(&f) }

func (b *Bus) announce(binding *Binding) {
	if f := b.onSubscribe.Load(); f != nil {
		(*f)(binding.Name())
	}
}

// HasDriver reports whether the bus runs on a broker or database.
func (b *Bus) HasDriver() bool { return b.brokered }

// Pending is a message that is not settled.
type Pending struct {
	Subscription   string
	ID, Topic, Key string
	Value          func() any // returns a copy
	Attempts       int        // used so far
	Err            error      // of the last of them
	InFlight       bool
	Due            time.Time // of its retry or delay, if it waits for one
}

// Pending returns unsettled messages, up to a limit for each subscription. It leaves alone those whose limit is 0.
func (b *Bus) Pending(limit func(subscription string) int) (all []Pending) {
	for binding := range b.Bindings {
		name := binding.Name()
		n := limit(name)
		if n == 0 {
			continue
		}
		for _, p := range binding.Pending(n) {
			at := lastAttempt(p.Entry)
			meta := *at.meta()
			all = append(all, Pending{
				Subscription: name, ID: meta.ID(), Topic: meta.Topic, Key: meta.Key,
				Value:    func() any { return binding.copyOut(at.stored(), &meta) },
				Attempts: p.Attempts, Err: p.Err, InFlight: p.Claimed, Due: p.Due,
			})
		}
	}
	return all
}

// A Match is a subscription whose patterns match a topic.
type Match struct {
	Subscription string
	Patterns     []string
	Type         string // that its handler takes; "" for a group that has had no member
	Filtered     bool
}

// Matches returns up to limit of the subscriptions that match a topic, oldest first, and how many there are.
func (b *Bus) Matches(topic string, limit int) (first []Match, total int, err error) {
	if err := message.CheckTopic("topic", topic); err != nil {
		return nil, 0, err
	}
	all := b.routes.trie.Match(topic, nil)
	slices.SortFunc(all, func(a, b *Binding) int { return backlog.Compare(&a.Queue, &b.Queue) })
	first = make([]Match, min(len(all), limit))
	for i, binding := range all[:len(first)] {
		first[i] = Match{Subscription: binding.Name(), Patterns: slices.Clone(binding.Patterns), Filtered: binding.filters}
		if p := binding.param.Load(); p != nil {
			first[i].Type = p.Label()
		}
	}
	return first, len(all), nil
}

// Matcher returns a test of topics against a pattern, in the bus's syntax.
func (b *Bus) Matcher(pattern string) func(topic string) bool {
	trie := matcher.New[struct{}](b.Syntax)
	trie.Add(pattern, struct{}{})
	return func(topic string) bool { return len(trie.Match(topic, nil)) > 0 }
}

// SetPaused pauses or resumes every member of a subscription, and reports whether it has any.
func (b *Bus) SetPaused(subscription string, paused bool) (found bool) {
	for binding := range b.Bindings {
		if binding.Name() != subscription {
			continue
		}
		for _, s := range binding.currentMembers() {
			s.Consumer.SetPaused(paused)
			found = true
		}
	}
	return found
}

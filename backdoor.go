package mq

import (
	"slices"

	"github.com/mq/mq/internal/backdoor"
	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/matcher"
)

func init() { backdoor.Of = func(m any) backdoor.Bus { return inside{m.(*MQ)} } }

// inside implements backdoor.Bus.
type inside struct{ m *MQ }

func (b inside) OnSubscribe(f func(subscription string)) { b.m.onSubscribe.Store(&f) }
func (b inside) Shuffle(seed uint64)                     { b.m.hub.Shuffle(seed) }

func (m *MQ) announceInbox(in *inbox) {
	if f := m.onSubscribe.Load(); f != nil {
		(*f)(in.Name())
	}
}

func (b inside) Pending(limit int) []backdoor.Pending {
	var all []backdoor.Pending
	queues, _ := b.m.hub.Queues()
	for _, q := range queues {
		for _, p := range q.Pending(limit) {
			e := inboxOf(q).event("", positionOf(p.Item))
			all = append(all, backdoor.Pending{
				Subscription: e.Subscription, ID: e.ID(), Topic: e.Topic, Key: e.Key, Value: e.Value,
				Attempts: p.Attempts, Err: p.Err, InFlight: p.Claimed, Due: p.Due,
			})
		}
	}
	return all
}

func (b inside) Takers(topic string) []string {
	matches := b.m.routes.trie.Match(topic, nil)
	slices.SortFunc(matches, func(a, b *inbox) int { return backlog.Compare(&a.Queue, &b.Queue) })
	names := make([]string, len(matches))
	for i, in := range matches {
		names[i] = in.Name()
	}
	return names
}

func (b inside) Matches(pattern string) func(topic string) bool {
	trie := matcher.New[struct{}](b.m.syntax)
	trie.Add(pattern, struct{}{})
	return func(topic string) bool { return len(trie.Match(topic, nil)) > 0 }
}

func (inside) Complete(msg any) error { return introduce(msg.(*Message[any])) }

func (inside) Pinned(letter any) bool {
	source := letter.(*DeadLetter).source
	return source != nil && source.Locked()
}

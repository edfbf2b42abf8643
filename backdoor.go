package mq

import (
	"context"
	"hash/maphash"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/backdoor"
	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/matcher"
)

func init() {
	backdoor.Of = func(m any) backdoor.Bus { return inside{m.(*MQ)} }
	backdoor.SerialOf = func(meta any) uint64 { return meta.(Meta).serial }
}

// inside implements backdoor.Bus.
type inside struct{ m *MQ }

func (b inside) OnSubscribe(f func(subscription string)) { b.m.onSubscribe.Store(&f) }
func (b inside) AcceptTransactions()                     { b.m.takesTransactions = true }
func (b inside) Shuffle(seed uint64, fakeTime bool)      { b.m.hub.Shuffle(seed, fakeTime) }

func (inside) CancelledBy(event any) context.Context {
	if ctx := event.(Event).in.endsWith(); ended(ctx) {
		return ctx
	}
	return nil
}

func (m *MQ) announceInbox(in *inbox) {
	if f := m.onSubscribe.Load(); f != nil {
		(*f)(in.Name())
	}
}

func (b inside) Pending(limit int) []backdoor.Pending {
	return b.PendingOf(func(string) int { return limit })
}

func (b inside) PendingOf(limit func(subscription string) int) []backdoor.Pending {
	var all []backdoor.Pending
	queues, _ := b.m.hub.Queues()
	for _, q := range queues {
		in := inboxOf(q)
		name := in.Name()
		n := limit(name)
		if n == 0 {
			continue
		}
		for _, p := range q.Pending(n) {
			at := positionOf(p.Item)
			meta := *at.meta()
			all = append(all, backdoor.Pending{
				Subscription: name, ID: meta.ID(), Topic: meta.Topic, Key: meta.Key,
				Value:    func() any { return in.reveal(at.stored(), &meta) },
				Attempts: p.Attempts, Err: p.Err, InFlight: p.Claimed, Due: p.Due,
			})
		}
	}
	return all
}

func (b inside) Takers(topic string, limit int) ([]backdoor.Taker, int, error) {
	if err := checkTopic("topic", topic); err != nil {
		return nil, 0, err
	}
	matches := b.m.routes.trie.Match(topic, nil)
	slices.SortFunc(matches, func(a, b *inbox) int { return backlog.Compare(&a.Queue, &b.Queue) })
	takers := make([]backdoor.Taker, min(len(matches), limit))
	for i := range takers {
		in := matches[i]
		takers[i] = backdoor.Taker{Subscription: in.Name(), Patterns: slices.Clone(in.patterns), Filtered: in.cfg.filter != nil}
		if t := in.target.Load(); t != nil {
			takers[i].Type = t.label()
		}
	}
	return takers, len(matches), nil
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

func (b inside) HasDriver() bool { return b.m.remote != nil }

func (b inside) SetPaused(subscription string, paused bool) bool {
	queues, _ := b.m.hub.Queues()
	var members []*Subscription
	for _, q := range queues {
		if in := inboxOf(q); in.Name() == subscription {
			members = append(members, in.currentMembers()...)
		}
	}
	for _, s := range members {
		s.consumer.SetPaused(paused)
	}
	return len(members) > 0
}

func (b inside) Letters(ctx context.Context, subscription string, limit int) ([]backdoor.Letter, error) {
	var letters []backdoor.Letter
	r := b.m.remote
	if r == nil {
		for _, source := range b.m.storedLetters(subscription, limit, backdoor.MaxLetterScan) {
			letters = append(letters, peekStored(source))
		}
		return letters, nil
	}
	stored, err := r.driver.Letters(ctx, subscription, limit)
	for i := range stored {
		letters = append(letters, b.peekFiled(&stored[i]))
	}
	return letters, r.explain(err)
}

var letterRefSeed = maphash.MakeSeed()

func peekStored(source *backlog.Letter) backdoor.Letter {
	type identity struct {
		address *backlog.Letter
		at      time.Time // since a later letter may get the same address
	}
	in, at := inboxOf(source.Queue), positionOf(source.Item)
	ref := strconv.FormatUint(maphash.Comparable(letterRefSeed, identity{source, source.At}), 36)
	head := DeadLetter{Subscription: in.Name(), Reason: reasonOf(source), Err: source.Err, At: source.At}
	head.Meta = *at.meta()
	l := head.peek(ref)
	l.Open = func() any { return showLetter(source) }
	l.Value = func() reflect.Value {
		v := at.payload.value(at.index)
		if t := v.Type(); t != encodedKind.typ && t != refusedKind.typ {
			return v
		}
		return peekValue(at.stored(), in.likelyType(l.Type))
	}
	if source.Locked() {
		l.ResumeKey = func() error { return in.ResumeKey(l.Key) }
	}
	return l
}

func (b inside) peekFiled(s *driver.Letter) backdoor.Letter {
	head, body, likely := b.m.remote.unread(s)
	l := head.peek(s.Ref)
	l.Value = func() reflect.Value { return peekValue(body, likely) }
	l.Open = func() any {
		whole := head
		whole.read(body, likely)
		return &whole
	}
	return l
}

func (l *DeadLetter) peek(ref string) backdoor.Letter {
	return backdoor.Letter{
		Ref: ref, Subscription: l.Subscription, Reason: string(l.Reason), Attempts: l.Attempt, Err: l.Err, At: l.At,
		ID: l.ID(), Topic: l.Topic, Key: l.Key, Type: l.Type(), Headers: l.Headers(),
	}
}

func peekValue(stored any, likely reflect.Type) reflect.Value {
	if e, ok := stored.(encoded); ok && len(e.body) > backdoor.MaxDecodedBody {
		return reflect.ValueOf(e.body)
	}
	return reflect.ValueOf(reveal(stored, nil, true, likely))
}

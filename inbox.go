package mq

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/letters"
	"github.com/mq/mq/internal/relay"
)

// An inbox is what routes lead to: the backlog of one subscription, or of one group.
type inbox struct {
	backlog.Queue
	m        *MQ
	cfg      *settings
	name     string // the user's; else "", or the generated one if it is needed for every message
	patterns []string
	target   atomic.Pointer[target] // of its latest member; nil for a group that has had none
	skipped  atomic.Uint64
	// skipNoted is set once a first skip has been logged, or has been found to need no line.
	skipNoted atomic.Bool
	filters   bool
	shares    bool

	routed  bool            // under m.mu
	members []*Subscription // under m.mu
	feed    *relay.Feed     // under m.mu; the latest, if a driver fills the backlog
	shelf   letters.Shelf[*DeadLetter]
}

func inboxOf(q *backlog.Queue) *inbox { return q.Owner.(*inbox) }

// Name returns the name that the user gave, or one made of the pattern and a number.
func (in *inbox) Name() string {
	if in.name != "" {
		return in.name
	}
	return generatedName(in.patterns[0], in.ID())
}

func generatedName(pattern string, id uint64) string {
	return pattern + " (" + strconv.FormatUint(id, 10) + ")"
}

func (in *inbox) isGroup() bool { return in.cfg.group != "" }

// takes reports whether values of kind k belong in the backlog. A group takes all, since it
// outlives the types of its members.
func (in *inbox) takes(k *kind) bool {
	t := in.target.Load()
	switch {
	case t != nil && k == t.kind || in.isGroup() || in.cfg.anyType:
		return true
	case in.m.codec != nil:
		return t.takesEncoded(k.name, k.typ)
	default:
		return t.relate(k) != unrelated
	}
}

// takesInterface reports whether the handler names no concrete type.
func (in *inbox) takesInterface() bool {
	t := in.target.Load()
	return t != nil && t.abstract()
}

// takesWriters reports whether the handler takes an interface that has Write or Close.
func (in *inbox) takesWriters() bool {
	t := in.target.Load()
	return t != nil && t.abstract() && t.writer
}

// sharesValuesOf reports whether the backlog takes the publisher's own value where a copy would differ.
func (in *inbox) sharesValuesOf(k *kind) bool { return in.shares && !k.flat }

// wants asks the filter.
func (in *inbox) wants(meta *Meta) (wanted bool, err error) {
	if !in.filters {
		return true, nil
	}
	if err = guard(func() error { wanted = in.cfg.filter(*meta); return nil }); err != nil {
		in.m.logPanic("filter", in.Name(), err)
	}
	return wanted, err
}

// reveal is the function of that name, for a value in this backlog.
func (in *inbox) reveal(stored any, meta *Meta) any {
	return reveal(stored, meta, in.cfg.sharedValues, in.likelyType(meta.Type()))
}

// likelyType returns the type that handlers here decode a message of this name into, or nil.
func (in *inbox) likelyType(name string) reflect.Type {
	if t := in.target.Load(); t != nil && t.answersTo(name) {
		return t.concrete(name)
	}
	return nil
}

// newInbox makes a backlog that nothing leads to yet. The caller holds m.mu.
func (m *MQ) newInbox(name string, patterns []string, cfg *settings) (*inbox, error) {
	if err := m.checkName(name); err != nil {
		return nil, err
	}
	if err := m.checkOrphans(); err != nil && !cfg.queue.KeepNoLetter {
		return nil, err
	}
	in := &inbox{m: m, cfg: cfg, name: name, patterns: patterns, filters: cfg.filter != nil, shares: cfg.sharedValues && m.codec == nil}
	in.Owner = in
	if name == "" && (cfg.observers != nil || cfg.middleware != nil) {
		in.name = generatedName(patterns[0], m.hub.NextID())
	}
	limits := &cfg.queue
	if m.remote != nil { // the driver keeps them
		limits = new(cfg.queue)
		limits.KeepNoLetter = true
	}
	if !m.hub.Add(&in.Queue, limits) {
		return nil, ErrMQClosed
	}
	m.setName(name, in)
	return in, nil
}

// checkOrphans bounds the dead letters of ended subscriptions. None may be evicted, so at twice a
// default backlog the bus takes no further subscription that could leave more.
func (m *MQ) checkOrphans() error {
	usual, own := defaultSettings.queue, m.defaults.queue
	if left := m.letters.Orphans(); left.Count > 2*max(usual.Messages, own.Messages) || left.Bytes > 2*max(usual.Bytes, own.Bytes) {
		return fmt.Errorf("%w: ended subscriptions have left %d dead letters of %d bytes; read or discard them, "+
			"or subscribe WithDiscardDeadLetters", ErrFull, left.Count, left.Bytes)
	}
	return nil
}

func (m *MQ) checkName(name string) error {
	if m.named.Get(name) != nil {
		return fmt.Errorf("%w: the name %q belongs to a live subscription or group", ErrBadSubscription, name)
	}
	return nil
}

func (m *MQ) setName(name string, in *inbox) {
	if name != "" {
		m.named.Set(name, in)
	}
}

func (m *MQ) freeName(name string, in *inbox) {
	if m.named.Get(name) == in {
		m.named.Delete(name)
	}
}

// open lets messages in. The caller holds m.mu.
func (in *inbox) open() {
	if !in.routed {
		in.routed = true
		in.m.routes.add(in)
	}
}

// unroute stops new messages from being led here, and frees the name.
func (in *inbox) unroute() {
	in.m.mu.Lock()
	defer in.m.mu.Unlock()
	in.m.freeName(in.name, in)
	if in.routed {
		in.routed = false
		in.m.routes.remove(in)
	}
}

// fail takes the backlog off the routes, and gives its members, which it returns, the cause as their error.
func (in *inbox) fail(cause error) []*Subscription {
	in.unroute()
	members := in.currentMembers()
	for _, s := range members {
		s.setErr(cause)
	}
	return members
}

// discard ends the backlog and its members, and drops its messages.
func (in *inbox) discard(cause error) {
	members := in.fail(cause)
	in.Drop()
	in.currentFeed().Stop()
	for _, s := range members {
		s.context().cancel()
	}
}

func (in *inbox) errEvicted() error {
	return fmt.Errorf("%w: subscription %q was evicted", ErrFull, in.Name())
}

func (in *inbox) currentMembers() []*Subscription {
	in.m.mu.Lock()
	defer in.m.mu.Unlock()
	return slices.Clone(in.members)
}

// Shelf implements letters.Owner.
func (in *inbox) Shelf() *letters.Shelf[*DeadLetter] { return &in.shelf }

// Stored implements backlog.Owner.
func (in *inbox) Stored(l *backlog.Letter) { in.m.letters.Add(l) }

// Removed implements backlog.Owner.
func (in *inbox) Removed(l *backlog.Letter) { in.m.letters.Remove(l) }

// Releasing implements backlog.Owner.
func (in *inbox) Releasing() bool { return in.m.letters.HasRoom(&in.Queue) }

// Notify implements backlog.Owner.
func (in *inbox) Notify(n backlog.Notice) {
	switch n.Kind {
	case backlog.Dropped:
		if in.cfg.observers != nil {
			in.emit(in.cfg.observers, positionOf(n.Item), &Event{Kind: EventDropped, Err: n.Item.Err})
		}
	case backlog.Buried:
		in.buried(n.Letter)
	case backlog.Evicted:
		in.discard(in.errEvicted())
	case backlog.Emptied:
		in.logDropped(n.Count)
	case backlog.Filling:
		in.logFilling(n.Count)
	case backlog.Spent:
		in.unroute()
	case backlog.QueueDone:
		in.unroute()
		in.m.letters.End(&in.Queue)
		in.m.hub.Forget(&in.Queue)
		in.m.pastSkipped.Add(in.skipped.Load())
	}
}

func positionOf(it backlog.Item) position {
	return position{payloadOf(it.Payload), it.Index, it.Attempts}
}

func (in *inbox) buried(l *backlog.Letter) {
	at := positionOf(l.Item)
	show := func() *DeadLetter { return showLetter(l) }
	if in.m.remote == nil {
		defer in.m.letters.Flush(&in.Queue)
	} else if show = in.buryOnBroker(l); show == nil {
		return
	} else if !in.cfg.queue.KeepNoLetter {
		defer in.m.letters.Echo(&in.Queue, show)
	}
	in.m.logDeadLetter(in, at.meta(), reasonOf(l), l.Err)
	if in.cfg.observers != nil {
		in.emit(in.cfg.observers, at, &Event{Kind: EventDeadLettered, Reason: reasonOf(l), Err: l.Err, letter: show})
	}
}

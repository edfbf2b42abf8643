package bus

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/guard"
	"github.com/mq/mq/internal/letters"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/msgtype"
)

// A Binding is what routes lead to: the queue of one subscription or of one group, with its patterns and
// its members. Publishers read it without a lock, so what they need is either fixed or atomic.
type Binding struct {
	backlog.Queue
	bus      *Bus
	Settings *Settings // of its creator
	name     string    // the user's; else "", or the generated one if it is needed for every message
	Patterns []string
	param    atomic.Pointer[msgtype.Param] // of its latest member; nil for a group that has had none
	skipped  atomic.Uint64
	// skipNoted is set once a first skip has been logged, or has been found to need no line.
	skipNoted atomic.Bool
	filters   bool
	shares    bool

	routed  bool               // under the bus's lock
	members []*Subscription    // under the bus's lock
	letters letters.QueueState // under the lock of the bus's store
}

func bindingOf(q *backlog.Queue) *Binding { return q.Owner.(*Binding) }

// newBinding makes a binding that nothing leads to yet. The caller holds b.mu.
func (b *Bus) newBinding(name string, patterns []string, cfg *Settings) (*Binding, error) {
	if err := b.checkName(name); err != nil {
		return nil, err
	}
	if err := b.checkOrphans(); err != nil && !cfg.Queue.DiscardLetters {
		return nil, err
	}
	binding := &Binding{bus: b, Settings: cfg, name: name, Patterns: patterns, filters: cfg.Filter != nil, shares: cfg.SharedValues && b.Codec == nil}
	binding.Owner = binding
	if name == "" && (cfg.Observers != nil || cfg.Middleware != nil) {
		binding.name = generatedName(patterns[0], b.Scheduler.NextID())
	}
	if !b.Scheduler.Add(&binding.Queue, b.backend.QueueConfig(cfg)) {
		return nil, errs.ErrClosed
	}
	b.setName(name, binding)
	return binding, nil
}

func (b *Bus) checkName(name string) error {
	if b.named.Get(name) != nil {
		return fmt.Errorf("%w: the name %q belongs to a live subscription or group", errs.ErrBadSubscription, name)
	}
	return nil
}

func (b *Bus) setName(name string, binding *Binding) {
	if name != "" {
		b.named.Set(name, binding)
	}
}

func (b *Bus) freeName(name string, binding *Binding) {
	if b.named.Get(name) == binding {
		b.named.Delete(name)
	}
}

// Name returns the name that the user gave, or one made of the pattern and a number.
func (b *Binding) Name() string {
	if b.name != "" {
		return b.name
	}
	return generatedName(b.Patterns[0], b.ID())
}

func generatedName(pattern string, id uint64) string {
	return pattern + " (" + strconv.FormatUint(id, 10) + ")"
}

// IsGroup reports whether the binding outlives its members.
func (b *Binding) IsGroup() bool { return b.Settings.Group != "" }

// takes reports whether values of a type belong in the queue. A group takes all, since it outlives the
// types of its members.
func (b *Binding) takes(info *msgtype.Info) bool {
	p := b.param.Load()
	switch {
	case p != nil && info == p.Info || b.takesAll():
		return true
	case b.bus.Codec != nil:
		return p.TakesEncoded(info.Name, info.Type)
	default:
		return p.Relate(info) != msgtype.Unrelated
	}
}

func (b *Binding) takesAll() bool { return b.IsGroup() || b.Settings.Rules.AnyType }

// takesInterface reports whether the handler names no concrete type.
func (b *Binding) takesInterface() bool {
	p := b.param.Load()
	return p != nil && p.IsInterface()
}

// takesWriters reports whether the handler takes an interface that has Write or Close.
func (b *Binding) takesWriters() bool {
	p := b.param.Load()
	return p != nil && p.IsInterface() && p.Writer
}

// sharesValuesOf reports whether the queue takes the publisher's own value where a copy would differ.
func (b *Binding) sharesValuesOf(info *msgtype.Info) bool { return b.shares && !info.Flat }

// wants asks the filter.
func (b *Binding) wants(meta *message.Meta) (wanted bool, err error) {
	if !b.filters {
		return true, nil
	}
	if err = guard.Run(func() error { wanted = b.Settings.Filter.Wants(*meta); return nil }); err != nil {
		b.bus.logPanic("filter", b.Name(), err)
	}
	return wanted, err
}

// LikelyType returns the type that handlers here decode a message of this name into, or nil.
func (b *Binding) LikelyType(name string) reflect.Type {
	if p := b.param.Load(); p != nil && p.AnswersTo(name) {
		return p.Concrete(name)
	}
	return nil
}

// open lets messages in. The caller holds the bus's lock.
func (b *Binding) open() {
	if !b.routed {
		b.routed = true
		b.bus.routes.add(b)
	}
}

// IsOpen reports whether the binding still takes messages.
func (b *Binding) IsOpen() bool {
	b.cancelled()
	b.bus.mu.Lock()
	defer b.bus.mu.Unlock()
	return b.routed
}

// unroute stops new messages from being led here, and frees the name.
func (b *Binding) unroute() {
	b.bus.mu.Lock()
	defer b.bus.mu.Unlock()
	b.bus.freeName(b.name, b)
	if b.routed {
		b.routed = false
		b.bus.routes.remove(b)
	}
}

// Fail takes the binding off the routes, and gives its members, which it returns, the cause as their error.
func (b *Binding) Fail(cause error) []*Subscription {
	b.unroute()
	members := b.currentMembers()
	for _, s := range members {
		s.setErr(cause)
	}
	return members
}

// End ends the binding and its members, and drops its messages.
func (b *Binding) End(cause error) {
	members := b.Fail(cause)
	b.Drop()
	b.bus.backend.Unbind(b)
	for _, s := range members {
		s.context().cancel()
	}
}

func (b *Binding) errEvicted() error {
	return fmt.Errorf("%w: subscription %q was evicted", errs.ErrFull, b.Name())
}

func (b *Binding) currentMembers() []*Subscription {
	b.bus.mu.Lock()
	defer b.bus.mu.Unlock()
	return slices.Clone(b.members)
}

// IfServed calls f with the bus locked if the binding has a member. The Unbind for its last one comes later.
func (b *Binding) IfServed(f func()) {
	b.bus.mu.Lock()
	defer b.bus.mu.Unlock()
	if len(b.members) > 0 {
		f()
	}
}

// Notify implements backlog.Owner.
func (b *Binding) Notify(n backlog.Notice) {
	switch n.Kind {
	case backlog.Dropped:
		if b.Settings.Observers != nil {
			b.emit(b.Settings.Observers, lastAttempt(n.Entry), &Event{Kind: EventDropped, Err: n.Entry.Err})
		}
	case backlog.DeadLettered:
		b.bus.backend.DeadLettered(b, n.Letter)
	case backlog.Evicted:
		b.End(b.errEvicted())
	case backlog.Emptied:
		b.logDropped(n.Count)
	case backlog.Filling:
		b.logFilling(n.Count)
	case backlog.LimitReached:
		b.unroute()
	case backlog.QueueDone:
		b.unroute()
		b.bus.Letters.End(&b.Queue)
		b.bus.Scheduler.Forget(&b.Queue)
		b.bus.pastSkipped.Add(b.skipped.Load())
	}
}

package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/lazyctx"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/msgtype"
)

// A Subscription is one handler or puller: a member of a binding, and a consumer of its queue.
type Subscription struct {
	Binding  *Binding
	Settings *Settings
	param    msgtype.Param
	Consumer backlog.Consumer
	ctx      lazyctx.Core

	// These are under the bus's lock.
	done         chan struct{} // made when first asked for
	err          error
	unwatch      func() bool // stops watching the context of WithContext
	unsubscribed bool
	finished     bool
	nameFreed    bool

	brokered bool // as its bus is; every message asks
}

// newSubscription returns a subscription to values of type t that is not yet on the bus.
func (b *Bus) newSubscription(r role, t reflect.Type, opts []SubscribeOption) (*Subscription, error) {
	cfg, err := b.settingsFor(r, opts)
	if err != nil {
		return nil, err
	}
	s := &Subscription{Settings: cfg, param: msgtype.Param{Info: msgtype.Of(t), Rules: &cfg.Rules}, brokered: b.brokered}
	switch {
	case cfg.Stated&StatedTypes != 0 && !s.param.IsInterface():
		return nil, badSubscription(fmt.Errorf("WithTypes applies only to a handler of an interface, and this takes %v", t))
	case s.param.Err != nil:
		return nil, badSubscription(s.param.Err)
	}
	s.Consumer.Limit, s.Consumer.Done = cfg.Limit, s.finish
	if r != pullRole {
		s.Consumer.Concurrency = int32(cfg.Concurrency)
	}
	return s, nil
}

// patternSet returns a subscription's patterns, each once, with the main one first.
func (b *Bus) patternSet(pattern string, cfg *Settings) ([]string, error) {
	patterns := []string{pattern}
	if cfg.Patterns != nil {
		more := slices.Compact(slices.Sorted(slices.Values(cfg.Patterns)))
		patterns = append(patterns, slices.DeleteFunc(more, func(p string) bool { return p == pattern })...)
	}
	for _, p := range patterns {
		if err := message.CheckTopic("pattern", p); err != nil {
			return nil, err
		}
		b.warnOfLiteral(p)
	}
	return patterns, nil
}

// start puts a new subscription on the bus.
func (b *Bus) start(s *Subscription, pattern string) (*Subscription, error) {
	patterns, err := b.patternSet(pattern, s.Settings)
	if err != nil {
		return nil, err
	}
	if b.Scheduler.Refuses(cmp.Or(s.Settings.Context, context.Background())) {
		return nil, errs.ErrClosed
	}
	b.freeNames(s.Settings)
	if b.Codec != nil {
		if err := b.typeNames.ClaimAll(&s.param); err != nil {
			return nil, badSubscription(err)
		}
	}
	if b.ProfileLabels && s.Consumer.Handler != nil {
		s.Consumer.Handler = labelled{s.Consumer.Handler, s.context()}
	}
	if err := b.backend.Subscribe(s, patterns); err != nil {
		return nil, err
	}
	b.announce(s.Binding)
	if s.Settings.Context != nil {
		s.watchContext()
	}
	return s, nil
}

// Register makes a subscription a member of its group's binding, or of a new one.
func (b *Bus) Register(s *Subscription, patterns []string) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.Settings.Group != "" {
		s.Binding, err = b.joinGroup(s, patterns)
	} else {
		s.Binding, err = b.newBinding(s.Settings.Name, patterns, s.Settings)
	}
	if err != nil {
		return err
	}
	binding := s.Binding
	if !binding.Attach(&s.Consumer) { // Attaching leads to no notice, so the lock may be held.
		if !b.Scheduler.Closed() {
			return badSubscription(fmt.Errorf("the group %q has just been evicted", binding.name))
		}
		return errs.ErrClosed
	}
	b.setName(s.Settings.Name, binding)
	binding.members = append(binding.members, s)
	binding.param.Store(&s.param)
	if binding.routed && binding.takesWriters() { // The routes of a group's earlier members would copy them.
		b.routes.outdate(binding)
	}
	binding.open()
	return nil
}

// Bus returns the bus that the subscription is on.
func (s *Subscription) Bus() *Bus { return s.Binding.bus }

func (s *Subscription) setErr(cause error) {
	s.Bus().mu.Lock()
	defer s.Bus().mu.Unlock()
	if s.err == nil && !s.finished {
		s.err = cause
	}
}

// finish runs after the subscription's last handler call.
func (s *Subscription) finish() {
	b, binding := s.Bus(), s.Binding
	b.mu.Lock()
	switch {
	case s.err != nil:
	case binding.Evicted():
		s.err = binding.errEvicted()
	case !s.unsubscribed && !s.Consumer.ReachedLimit() && !b.Scheduler.Running():
		s.err = errs.ErrClosed
	}
	s.finished = true
	s.freeName()
	if i := slices.Index(binding.members, s); i >= 0 {
		binding.members = slices.Delete(binding.members, i, i+1)
	}
	if len(binding.members) == 0 {
		b.backend.Unbind(binding)
	}
	unwatch, done := s.unwatch, s.done
	b.mu.Unlock()
	if unwatch != nil {
		unwatch()
	}
	s.context().cancel()
	if done != nil {
		close(done)
	}
}

// freeName frees the own name of a group's member, once. The caller holds the bus's lock.
func (s *Subscription) freeName() {
	if !s.nameFreed && s.Settings.Name != s.Binding.name {
		s.nameFreed = true
		s.Bus().freeName(s.Settings.Name, s.Binding)
	}
}

// Unsubscribe stops routing to the subscription, or takes it out of its group.
func (s *Subscription) Unsubscribe() error {
	s.Bus().mu.Lock()
	again := s.unsubscribed
	s.freeName()
	s.unsubscribed = true
	s.Bus().mu.Unlock()
	switch {
	case again:
		return errs.ErrBadUnsubscription
	case s.Binding.IsGroup():
		s.Consumer.Leave()
	default:
		s.Binding.unroute()
		if s.Consumer.Handler == nil {
			s.Binding.Abandon(s.Settings.Lease)
		}
		s.Bus().backend.Retire(s.Binding)
	}
	return nil
}

// Done returns a channel that is closed once the subscription has finished.
func (s *Subscription) Done() <-chan struct{} {
	s.Bus().mu.Lock()
	defer s.Bus().mu.Unlock()
	if s.done == nil {
		s.done = make(chan struct{})
		if s.finished {
			close(s.done)
		}
	}
	return s.done
}

// Err returns why the subscription ended, or nil.
func (s *Subscription) Err() error {
	s.Bus().mu.Lock()
	defer s.Bus().mu.Unlock()
	if s.err == nil && !s.finished && ended(s.Settings.Context) {
		return context.Cause(s.Settings.Context)
	}
	return s.err
}

// ResumeKey puts back the dead letters of a failed key.
func (s *Subscription) ResumeKey(ctx context.Context, key string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	switch err := s.Binding.ResumeKey(key); {
	case errors.Is(err, backlog.ErrClosed):
		return errs.ErrClosed
	case err != nil:
		return fmt.Errorf("%w: subscription %q has ended; redrive its letters instead", errs.ErrNoRoute, s.Binding.Name())
	}
	return nil
}

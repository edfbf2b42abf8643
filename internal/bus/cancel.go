package bus

import (
	"context"
	"slices"
)

// This file ends subscriptions with the contexts of WithContext. A watcher hears of the end a little
// late, so whatever depends on it asks for itself: deliveries, routes, names and waits.

func (s *Subscription) watchContext() {
	b := s.Bus()
	b.watched.Store(true)
	unwatch := context.AfterFunc(s.Settings.Context, func() { s.cancelled() })
	b.mu.Lock()
	s.unwatch = unwatch
	finished := s.finished
	b.mu.Unlock()
	if finished {
		unwatch()
	}
}

// ended reports whether ctx, which may be nil, has ended.
func ended(ctx context.Context) bool { return ctx != nil && ctx.Err() != nil }

// cancelled reports whether the subscription's context has ended, and then ends the subscription.
func (s *Subscription) cancelled() bool {
	if !s.Binding.IsGroup() {
		return s.Binding.cancelled()
	}
	if !ended(s.Settings.Context) {
		return false
	}
	s.setErr(context.Cause(s.Settings.Context))
	s.Bus().mu.Lock()
	s.freeName()
	s.Bus().mu.Unlock()
	s.Consumer.Leave()
	return true
}

// endsWith returns the context with which the binding ends, or nil. A group outlives its members.
func (b *Binding) endsWith() context.Context {
	if b.IsGroup() {
		return nil
	}
	return b.Settings.Context
}

// cancelled reports whether the binding's context has ended, and then ends the binding.
func (b *Binding) cancelled() bool {
	ctx := b.endsWith()
	if !ended(ctx) {
		return false
	}
	b.End(context.Cause(ctx))
	return true
}

// outdated reports whether the route leads to a cancelled subscription, and then ends all such.
func (rt *route) outdated() (found bool) {
	for _, b := range rt.watched {
		found = ended(b.Settings.Context) && b.cancelled() || found
	}
	return found
}

func (b *Binding) endCancelled() {
	for _, s := range b.currentMembers() {
		s.cancelled()
	}
}

func (b *Bus) endCancelled() {
	if b.watched.Load() {
		for binding := range b.Bindings {
			binding.endCancelled()
		}
	}
}

// freeNames ends the cancelled subscriptions whose names a new one wants.
func (b *Bus) freeNames(cfg *Settings) {
	for _, name := range slices.Compact([]string{cfg.Name, cfg.Group}) {
		if name != "" {
			b.BindingNamed(name)
		}
	}
}

// BindingNamed returns the binding of the live subscription, group or member with this name, or nil.
func (b *Bus) BindingNamed(name string) *Binding {
	find := func() *Binding {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.named.Get(name)
	}
	binding := find()
	if binding == nil || binding.Settings.Group == name {
		return binding
	}
	binding.endCancelled()
	return find()
}

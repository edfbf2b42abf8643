package mq

import (
	"context"
	"slices"
)

// This file ends subscriptions with their contexts. A watcher hears of the end a little late, so
// whatever depends on it asks for itself: deliveries, routes, names and waits.

func (s *Subscription) watchContext() {
	s.in.m.watched.Store(true)
	unwatch := context.AfterFunc(s.cfg.ctx, func() { s.cancelled() })
	s.in.m.mu.Lock()
	s.unwatch = unwatch
	finished := s.finished
	s.in.m.mu.Unlock()
	if finished {
		unwatch()
	}
}

// cancelled reports whether the context of WithContext has ended, and then ends the subscription.
func (s *Subscription) cancelled() bool {
	if !s.in.isGroup() {
		return s.in.cancelled()
	}
	if !ended(s.cfg.ctx) {
		return false
	}
	s.setErr(context.Cause(s.cfg.ctx))
	s.in.m.mu.Lock()
	s.leaveName()
	s.in.m.mu.Unlock()
	s.consumer.Leave()
	return true
}

// endsWith returns the context with which the backlog ends, or nil. A group's outlives its members.
func (in *inbox) endsWith() context.Context {
	if in.isGroup() {
		return nil
	}
	return in.cfg.ctx
}

// cancelled reports whether the backlog's context has ended, and then discards it.
func (in *inbox) cancelled() bool {
	ctx := in.endsWith()
	if !ended(ctx) {
		return false
	}
	in.discard(context.Cause(ctx))
	return true
}

// outdated reports whether the route leads to a cancelled subscription, and then ends all such.
func (rt *route) outdated() (found bool) {
	for _, in := range rt.watched {
		found = ended(in.cfg.ctx) && in.cancelled() || found
	}
	return found
}

func (in *inbox) endCancelled() {
	for _, s := range in.currentMembers() {
		s.cancelled()
	}
}

func (m *MQ) endCancelled() {
	if m.watched.Load() {
		queues, _ := m.hub.Queues()
		for _, q := range queues {
			inboxOf(q).endCancelled()
		}
	}
}

// freeNames ends the cancelled subscriptions whose names a new one wants.
func (m *MQ) freeNames(cfg *settings) {
	for _, name := range slices.Compact([]string{cfg.name, cfg.group}) {
		if name != "" {
			m.inboxNamed(name)
		}
	}
}

// inboxNamed returns the backlog of the live subscription, group or member with this name, or nil.
func (m *MQ) inboxNamed(name string) *inbox {
	find := func() *inbox {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.named.Get(name)
	}
	in := find()
	if in == nil || in.cfg.group == name {
		return in
	}
	in.endCancelled()
	return find()
}

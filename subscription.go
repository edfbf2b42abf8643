package mq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/lazyctx"
)

// A Subscription is a handler's place on a bus.
type Subscription struct {
	in       *inbox
	cfg      *settings
	target   target
	consumer backlog.Consumer
	ctx      lazyctx.Core

	// Under in.m.mu:
	done         chan struct{} // made when first asked for
	err          error
	unwatch      func() bool // stops watching the context of WithContext
	unsubscribed bool
	finished     bool
	nameless     bool // it has freed its name

	remote bool // its messages come from a driver
}

// Subscribe has handler called with each value published on a topic that matches pattern, from the
// time it returns. The handler is
//
//	func([context.Context,] T) [error]
//
// where T is the value's type, a type that the value converts to, or a [Message] of either. An
// error or a panic leads to a retry, and in the end to a [DeadLetter].
func (m *MQ) Subscribe(pattern string, handler any, opts ...SubscribeOption) (*Subscription, error) {
	c, err := newCallee(handler)
	if err != nil {
		return nil, err
	}
	return m.subscribeHandler(pattern, c, reflect.TypeOf(handler).NumIn() == 2, opts)
}

func (m *MQ) subscribeHandler(pattern string, c callee, takesContext bool, opts []SubscribeOption) (*Subscription, error) {
	s, err := m.newSubscription(handlerRole, c.valueType(), opts)
	if err != nil {
		return nil, err
	}
	if s.cfg.middleware != nil {
		if c, err = wrapCallee(c, s.cfg.middleware); err != nil {
			return nil, fmt.Errorf("%w: WithMiddleware: %w", ErrBadSubscription, err)
		}
	}
	if m.telemetry != nil {
		c = measuredCallee{c, s}
	}
	s.consumer.Handler = newSingles(s, c, takesContext || s.cfg.middleware != nil)
	return m.start(s, pattern)
}

// newSubscription returns a subscription to values of type t that is not yet on the bus.
func (m *MQ) newSubscription(r role, t reflect.Type, opts []SubscribeOption) (*Subscription, error) {
	cfg, err := m.settingsFor(r, opts)
	if err != nil {
		return nil, err
	}
	s := &Subscription{cfg: cfg, target: target{kindOf(t), cfg}, remote: m.remote != nil}
	if err := s.target.checkTarget(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadSubscription, err)
	}
	s.consumer.Limit, s.consumer.Done = cfg.limit, s.finish
	if r != pullRole {
		s.consumer.Concurrency = int32(cfg.concurrency)
	}
	return s, nil
}

// patternSet returns a subscription's patterns, each once, with the main one first.
func (m *MQ) patternSet(pattern string, cfg *settings) ([]string, error) {
	patterns := []string{pattern}
	if cfg.patterns != nil {
		more := slices.Compact(slices.Sorted(slices.Values(cfg.patterns)))
		patterns = append(patterns, slices.DeleteFunc(more, func(p string) bool { return p == pattern })...)
	}
	for _, p := range patterns {
		if err := checkTopic("pattern", p); err != nil {
			return nil, err
		}
		m.warnOfLiteral(p)
	}
	return patterns, nil
}

// start puts a new subscription on the bus.
func (m *MQ) start(s *Subscription, pattern string) (*Subscription, error) {
	patterns, err := m.patternSet(pattern, s.cfg)
	if err != nil {
		return nil, err
	}
	if m.hub.Refuses(cmp.Or(s.cfg.ctx, context.Background())) {
		return nil, ErrMQClosed
	}
	m.freeNames(s.cfg)
	if m.codec != nil {
		if err := m.names.claimAll(&s.target); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBadSubscription, err)
		}
	}
	if m.profileLabels && s.consumer.Handler != nil {
		s.consumer.Handler = labelled{s.consumer.Handler, s.context()}
	}
	if s.remote {
		err = m.remote.enrol(s, patterns)
	} else {
		err = m.enrol(s, patterns)
	}
	if err != nil {
		return nil, err
	}
	m.announceInbox(s.in)
	if s.cfg.ctx != nil {
		s.watchContext()
	}
	return s, nil
}

func (m *MQ) enrol(s *Subscription, patterns []string) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.cfg.group != "" {
		s.in, err = m.joinGroup(s, patterns)
	} else {
		s.in, err = m.newInbox(s.cfg.name, patterns, s.cfg)
	}
	if err != nil {
		return err
	}
	in := s.in
	if !in.Attach(&s.consumer) { // attaching leads to no notice, so the lock may be held
		if !m.hub.Closed() {
			return fmt.Errorf("%w: the group %q has just been evicted", ErrBadSubscription, in.name)
		}
		return ErrMQClosed
	}
	m.setName(s.cfg.name, in)
	in.members = append(in.members, s)
	in.target.Store(&s.target)
	if in.routed && in.takesWriters() { // the routes of a group's earlier members would copy them
		m.routes.outdate(in)
	}
	in.open()
	return nil
}

func (s *Subscription) setErr(cause error) {
	s.in.m.mu.Lock()
	defer s.in.m.mu.Unlock()
	if s.err == nil && !s.finished {
		s.err = cause
	}
}

// finish runs after the subscription's last handler call.
func (s *Subscription) finish() {
	in := s.in
	in.m.mu.Lock()
	switch {
	case s.err != nil:
	case in.Evicted():
		s.err = in.errEvicted()
	case !s.unsubscribed && !s.consumer.Spent() && !in.m.hub.Running():
		s.err = ErrMQClosed
	}
	s.finished = true
	s.leaveName()
	if i := slices.Index(in.members, s); i >= 0 {
		in.members = slices.Delete(in.members, i, i+1)
	}
	if len(in.members) == 0 {
		in.feed.Stop()
	}
	unwatch, done := s.unwatch, s.done
	in.m.mu.Unlock()
	if unwatch != nil {
		unwatch()
	}
	s.context().cancel()
	if done != nil {
		close(done)
	}
}

// leaveName frees the own name of a group's member, once. The caller holds the bus's lock.
func (s *Subscription) leaveName() {
	if !s.nameless && s.cfg.name != s.in.name {
		s.nameless = true
		s.in.m.freeName(s.cfg.name, s.in)
	}
}

// Unsubscribe stops routing to the subscription and returns at once. What was published before is
// still delivered, or, in a group, left to the other members. A second call returns
// [ErrBadUnsubscription].
//
// A [Puller] can still receive its backlog, but nothing waits for that. After one lease with no
// Receive and no unsettled delivery it ends, and the rest is dropped and logged.
func (s *Subscription) Unsubscribe() error {
	s.in.m.mu.Lock()
	again := s.unsubscribed
	s.leaveName()
	s.unsubscribed = true
	s.in.m.mu.Unlock()
	switch {
	case again:
		return ErrBadUnsubscription
	case s.in.isGroup():
		s.consumer.Leave()
	default:
		s.in.unroute()
		if s.consumer.Handler == nil {
			s.in.Abandon(s.cfg.lease)
		}
		if f := s.in.currentFeed(); f != nil {
			f.SendBarrier(context.Background(), s.in.Retire)
		} else {
			s.in.Retire()
		}
	}
	return nil
}

// Done returns a channel that is closed once the subscription has ended and its last handler call
// has returned.
func (s *Subscription) Done() <-chan struct{} {
	s.in.m.mu.Lock()
	defer s.in.m.mu.Unlock()
	if s.done == nil {
		s.done = make(chan struct{})
		if s.finished {
			close(s.done)
		}
	}
	return s.done
}

// Err returns why the subscription ended: its context's cause, an eviction, a deleted group or
// [ErrMQClosed]. It is nil while the subscription lives, and after Unsubscribe or [WithLimit].
func (s *Subscription) Err() error {
	s.in.m.mu.Lock()
	defer s.in.m.mu.Unlock()
	if s.err == nil && !s.finished && ended(s.cfg.ctx) {
		return context.Cause(s.cfg.ctx)
	}
	return s.err
}

// Name returns the name in the subscription's dead letters and statistics: its group's, the one
// from [WithName], or else one made of its pattern and a number.
func (s *Subscription) Name() string { return s.in.Name() }

// Pause starts no further calls until Resume, though one that a worker has already taken still runs.
// The backlog goes on filling, and the other members of a group go on working.
func (s *Subscription) Pause() { s.consumer.SetPaused(true) }

// Resume undoes Pause.
func (s *Subscription) Resume() { s.consumer.SetPaused(false) }

// ResumeKey puts back the dead letters of a key that has failed under [WithFailKey], in order and
// ahead of its newer messages, with their attempts reset. To skip one, [MQ.Discard] it first. A key
// that has not failed is left alone.
func (s *Subscription) ResumeKey(ctx context.Context, key string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	switch err := s.in.ResumeKey(key); {
	case errors.Is(err, backlog.ErrClosed):
		return ErrMQClosed
	case err != nil:
		return fmt.Errorf("%w: subscription %q has ended; redrive its letters instead", ErrNoRoute, s.Name())
	}
	return nil
}

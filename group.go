package mq

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// WithGroup makes the subscription a member of a group, which it creates if need be. Members share
// one backlog, each message goes to one of them, their concurrency adds up, and key order holds
// across them.
//
// A group outlives its members, until [MQ.DeleteGroup]. Its creator fixes its patterns, filter,
// capacity, overflow policy, order, dead-letter and sharing options, and gives the attempts and
// backoff of members that state none. It takes every value that matches, and makes a dead letter
// of one that its members do not take. A member that gives a filter must give the creator's very
// function value.
func WithGroup(name string) SubscribeOption {
	return subscribeOption{"WithGroup", func(s *settings) error {
		s.group = name
		return demand(name != "", "the name is empty")
	}}
}

// DeclareGroup creates a group without members, whose backlog fills from now on. If the group
// exists, it only checks that the patterns and options agree. Options that are about one member, such
// as [WithConcurrency], do nothing here.
func (m *MQ) DeclareGroup(ctx context.Context, name, pattern string, opts ...SubscribeOption) error {
	cfg, err := m.settingsFor(declareRole, append(slices.Clip(opts), WithGroup(name)))
	if err != nil {
		return err
	}
	patterns, err := m.patternSet(pattern, cfg)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if m.hub.Refuses(ctx) {
		return ErrMQClosed
	}
	m.freeNames(cfg)
	if m.remote != nil {
		if err := m.remote.declare(ctx, patterns, cfg); err != nil {
			return err
		}
	}
	m.mu.Lock()
	in, err := m.group(patterns, cfg)
	if err == nil {
		in.open()
	}
	m.mu.Unlock()
	if err == nil {
		m.announceInbox(in)
	}
	return err
}

// DeleteGroup ends a group and its members, and drops its backlog. Its dead letters stay. If there
// is no such group, the error wraps [ErrNoRoute].
func (m *MQ) DeleteGroup(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if m.hub.Refuses(ctx) {
		return ErrMQClosed
	}
	in := m.inboxNamed(name)
	switch {
	case in != nil && in.isGroup() && in.name == name:
		in.discard(errGroupDeleted(name))
	case m.remote == nil:
		return fmt.Errorf("%w: there is no group %q", ErrNoRoute, name)
	default:
		in = nil
	}
	if m.remote != nil {
		return m.remote.deleteGroup(ctx, name, in)
	}
	return nil
}

func errGroupDeleted(name string) error { return fmt.Errorf("mq: the group %q was deleted", name) }

func errCreatedWith(group string, what error) error {
	return fmt.Errorf("%w: the group %q was created with %w", ErrBadSubscription, group, what)
}

// group finds or creates the group that cfg names. The caller holds m.mu.
func (m *MQ) group(patterns []string, cfg *settings) (*inbox, error) {
	in := m.named.Get(cfg.group)
	if in == nil || in.cfg.group != cfg.group {
		return m.newInbox(cfg.group, patterns, cfg)
	}
	if err := in.agrees(patterns, cfg); err != nil {
		return nil, errCreatedWith(cfg.group, err)
	}
	return in, nil
}

// joinGroup returns the backlog for a new member. The caller holds m.mu.
func (m *MQ) joinGroup(s *Subscription, patterns []string) (*inbox, error) {
	cfg := s.cfg
	if cfg.name != cfg.group {
		if err := m.checkName(cfg.name); err != nil {
			return nil, err
		}
	}
	in, err := m.group(patterns, cfg)
	if err != nil || in.cfg == cfg {
		return in, err
	}
	present := slices.IndexFunc(in.members, func(other *Subscription) bool {
		return !other.unsubscribed && other.err == nil && !ended(other.cfg.ctx)
	})
	if present >= 0 && in.members[present].target.base != s.target.base {
		return nil, fmt.Errorf("%w: the members of group %q take %v, not %v",
			ErrBadSubscription, cfg.group, in.members[present].target.typ, s.target.typ)
	}
	cfg.queue, cfg.sharedValues = in.cfg.queue, in.cfg.sharedValues
	if cfg.stated&statedAttempts == 0 {
		cfg.maxAttempts = in.cfg.maxAttempts
	}
	if cfg.stated&statedBackoff == 0 {
		cfg.backoff = in.cfg.backoff
	}
	return in, nil
}

// agrees returns what the group has in place of something that a newcomer states.
func (in *inbox) agrees(patterns []string, cfg *settings) error {
	has, wants := in.cfg.queue, cfg.queue
	foreign := slices.ContainsFunc(patterns, func(p string) bool { return !slices.Contains(in.patterns, p) })
	switch {
	case foreign || cfg.patterns != nil && len(patterns) != len(in.patterns):
		return fmt.Errorf("the patterns %q, not %q", in.patterns, patterns)
	case cfg.stated&statedCapacity != 0 && (wants.Messages != has.Messages || wants.Bytes != has.Bytes):
		return fmt.Errorf("WithCapacity(%d, %d)", has.Messages, has.Bytes)
	case cfg.stated&statedOverflow != 0 && wants.Overflow != has.Overflow:
		return errors.New("another WithOverflow")
	case wants.Strict && !has.Strict:
		return errors.New("no WithStrictOrder")
	case wants.FailKey && !has.FailKey:
		return errors.New("no WithFailKey")
	case cfg.stated&statedLetters != 0 && wants.KeepNoLetter && !has.KeepNoLetter:
		return errors.New("no WithDiscardDeadLetters")
	case cfg.stated&statedLetters != 0 && wants.LetterLimit > 0 && wants.LetterLimit != has.LetterLimit:
		return errors.New("another WithDeadLetterLimit")
	case cfg.sharedValues && !in.cfg.sharedValues:
		return errors.New("no WithSharedValues")
	case cfg.filter != nil && !sameFunc(cfg.filter, in.cfg.filter):
		return errors.New("another WithFilter; only its creator needs to give one")
	}
	return nil
}

// sameFunc reports whether f and g are one function value. Their code pointers would not tell, since
// closures over different variables share those.
func sameFunc(f, g func(Meta) bool) bool { return reflect.ValueOf(f) == reflect.ValueOf(g) }

package bus

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/mq/mq/internal/errs"
)

// DeclareGroup creates the group that the options name, or checks that it agrees with them.
func (b *Bus) DeclareGroup(ctx context.Context, pattern string, opts []SubscribeOption) error {
	cfg, err := b.settingsFor(declareRole, opts)
	if err != nil {
		return err
	}
	patterns, err := b.patternSet(pattern, cfg)
	if err == nil {
		err = b.checkRunning(ctx)
	}
	if err != nil {
		return err
	}
	b.freeNames(cfg)
	if err := b.backend.DeclareGroup(ctx, patterns, cfg); err != nil {
		return err
	}
	b.mu.Lock()
	group, err := b.group(patterns, cfg)
	if err == nil {
		group.open()
	}
	b.mu.Unlock()
	if err == nil {
		b.announce(group)
	}
	return err
}

// DeleteGroup ends a group and its members, and drops its backlog.
func (b *Bus) DeleteGroup(ctx context.Context, name string) error {
	if err := b.checkRunning(ctx); err != nil {
		return err
	}
	group := b.BindingNamed(name)
	if group != nil && group.IsGroup() && group.name == name {
		group.End(ErrGroupDeleted(name))
	} else {
		group = nil
	}
	return b.backend.DeleteGroup(ctx, name, group)
}

func (b *Bus) checkRunning(ctx context.Context) error {
	if ctx.Err() == nil && b.Scheduler.Refuses(ctx) {
		return errs.ErrClosed
	}
	return ctx.Err()
}

// ErrGroupDeleted is the error of the members of a deleted group.
func ErrGroupDeleted(name string) error { return fmt.Errorf("mq: the group %q was deleted", name) }

// findGroup returns the group that cfg names, or nil if there is none. It fails unless that agrees with
// what a newcomer states. The caller holds b.mu.
func (b *Bus) findGroup(patterns []string, cfg *Settings) (*Binding, error) {
	group := b.named.Get(cfg.Group)
	if group == nil || group.Settings.Group != cfg.Group {
		return nil, b.checkName(cfg.Group)
	}
	if err := group.agrees(patterns, cfg); err != nil {
		return nil, badSubscription(fmt.Errorf("the group %q was created with %w", cfg.Group, err))
	}
	return group, nil
}

// FindGroup makes the checks of names and options that joining would, and returns the group or nil.
func (b *Bus) FindGroup(patterns []string, cfg *Settings) (*Binding, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.checkMemberName(cfg); err != nil {
		return nil, err
	}
	return b.findGroup(patterns, cfg)
}

func (b *Bus) checkMemberName(cfg *Settings) error {
	if cfg.Name == cfg.Group {
		return nil
	}
	return b.checkName(cfg.Name)
}

// group finds or creates the group that cfg names. The caller holds b.mu.
func (b *Bus) group(patterns []string, cfg *Settings) (*Binding, error) {
	if group, err := b.findGroup(patterns, cfg); group != nil || err != nil {
		return group, err
	}
	return b.newBinding(cfg.Group, patterns, cfg)
}

// joinGroup returns the binding for a new member, which takes on its settings. The caller holds b.mu.
func (b *Bus) joinGroup(s *Subscription, patterns []string) (*Binding, error) {
	cfg := s.Settings
	if err := b.checkMemberName(cfg); err != nil {
		return nil, err
	}
	group, err := b.group(patterns, cfg)
	if err != nil || group.Settings == cfg {
		return group, err
	}
	present := slices.IndexFunc(group.members, func(other *Subscription) bool {
		return !other.unsubscribed && other.err == nil && !ended(other.Settings.Context)
	})
	if present >= 0 && group.members[present].param.Base != s.param.Base {
		return nil, badSubscription(fmt.Errorf("the members of group %q take %v, not %v", cfg.Group, group.members[present].param.Type, s.param.Type))
	}
	cfg.Queue, cfg.SharedValues = group.Settings.Queue, group.Settings.SharedValues
	if cfg.Stated&StatedAttempts == 0 {
		cfg.MaxAttempts = group.Settings.MaxAttempts
	}
	if cfg.Stated&StatedBackoff == 0 {
		cfg.Backoff = group.Settings.Backoff
	}
	return group, nil
}

// agrees returns what the group has in place of something that a newcomer states.
func (b *Binding) agrees(patterns []string, cfg *Settings) error {
	own := b.Settings
	has, wants := own.Queue, cfg.Queue
	foreign := slices.ContainsFunc(patterns, func(p string) bool { return !slices.Contains(b.Patterns, p) })
	switch {
	case foreign || cfg.Patterns != nil && len(patterns) != len(b.Patterns):
		return fmt.Errorf("the patterns %q, not %q", b.Patterns, patterns)
	case cfg.Stated&StatedCapacity != 0 && (wants.Messages != has.Messages || wants.Bytes != has.Bytes):
		return fmt.Errorf("WithCapacity(%d, %d)", has.Messages, has.Bytes)
	case cfg.Stated&StatedOverflow != 0 && wants.Overflow != has.Overflow:
		return errors.New("another WithOverflow")
	case wants.Strict && !has.Strict:
		return errors.New("no WithStrictOrder")
	case wants.FailKey && !has.FailKey:
		return errors.New("no WithFailKey")
	case cfg.Stated&StatedLetters != 0 && wants.DiscardLetters && !has.DiscardLetters:
		return errors.New("no WithDiscardDeadLetters")
	case cfg.Stated&StatedLetters != 0 && wants.LetterLimit > 0 && wants.LetterLimit != has.LetterLimit:
		return errors.New("another WithDeadLetterLimit")
	case cfg.SharedValues && !own.SharedValues:
		return errors.New("no WithSharedValues")
	case cfg.Filter != nil && !sameFunc(cfg.Filter, own.Filter):
		return errors.New("another WithFilter; only its creator needs to give one")
	case b.bus.brokered && cfg.Partitions != 0 && cfg.Partitions != max(own.Partitions, 1):
		return fmt.Errorf("WithPartitions(%d)", max(own.Partitions, 1))
	case b.bus.brokered && cfg.Unordered && !own.Unordered:
		return errors.New("no WithUnordered")
	}
	return nil
}

// sameFunc reports whether f and g are one function value. Their code pointers would not tell, since
// closures over different variables share those.
func sameFunc(f, g Filter) bool { return reflect.ValueOf(f) == reflect.ValueOf(g) }

package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/body"
	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/msgtype"
	"github.com/mq/mq/matcher"
)

// Config is what an [Option] sets.
type Config struct {
	Defaults          Settings
	Logger            *slog.Logger // nil for slog's default at the time
	Syntax            matcher.Syntax
	Codec             body.Codec
	NewBackend        func(*Bus) Backend // nil for a bus in memory
	PublishTimeout    time.Duration
	PublishMiddleware Middleware
	ProfileLabels     bool
	Telemetry         Telemetry
}

// Settings is what a [SubscribeOption] sets. Subscriptions without options share their bus's, so none
// changes once its subscription has started.
type Settings struct {
	// These are about the backlog, so a group's creator fixes them.
	Queue        backlog.Config
	SharedValues bool
	Filter       Filter
	Patterns     []string
	Group        string
	Private      bool
	Partitions   int // 0 unless given
	Unordered    bool

	// These are each member's own.
	Name        string
	Context     context.Context // nil unless the subscription ends with one
	Limit       int
	Concurrency int
	MaxAttempts int
	Backoff     Backoff // nil for the default
	Timeout     time.Duration
	Lease       time.Duration
	Batching    backlog.Batching
	Rules       msgtype.Rules
	Middleware  Middleware
	Observers   []func(Event)

	Stated Stated
}

// A Filter is a function from WithFilter.
type Filter interface{ Wants(message.Meta) bool }

// Middleware is a list of mq.Middleware, which only package mq can call.
type Middleware interface {
	WrapHandler(Invoker) (Invoker, error)
	WrapPublish(PublishFunc) (PublishFunc, error)
}

// Stated is the options that a subscription was given itself, where that matters.
type Stated uint16

// The options that it matters for.
const (
	StatedCapacity Stated = 1 << iota
	StatedOverflow
	StatedAttempts
	StatedBackoff
	StatedLetters
	StatedSpread // WithPartitions or WithUnordered
	StatedMiddleware
	StatedConcurrency
	StatedTimeout
	StatedBatch
	StatedLease
	StatedTypes
	StatedLimit
)

const defaultPublishTimeout = 30 * time.Second

var defaultSettings = Settings{
	Queue:       backlog.Config{Messages: 65_536, Bytes: 256 << 20},
	Concurrency: 1,
	MaxAttempts: 5,
	Lease:       30 * time.Second,
	Batching:    backlog.Batching{Count: 100, Bytes: 1 << 20},
}

// An Option is an mq.Option.
type Option interface{ configure(*Config) error }

// A SubscribeOption is an mq.SubscribeOption.
type SubscribeOption interface{ subscribe(*Settings) error }

// A ConfigOption is an Option, with the name for its errors.
type ConfigOption struct {
	Name string
	Set  func(*Config) error
}

// A SettingsOption is a SubscribeOption, with the name for its errors.
type SettingsOption struct {
	Name   string
	Stated Stated
	Set    func(*Settings) error
}

// A DefaultOption is a SubscribeOption that, as an Option, sets the default for all subscriptions.
type DefaultOption struct{ SettingsOption }

func (o ConfigOption) configure(c *Config) error  { return aboutOption(o.Name, o.Set(c)) }
func (o DefaultOption) configure(c *Config) error { return o.subscribe(&c.Defaults) }

func (o SettingsOption) subscribe(s *Settings) error {
	s.Stated |= o.Stated
	return aboutOption(o.Name, o.Set(s))
}

func aboutOption(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}

func badSubscription(cause error) error { return fmt.Errorf("%w: %w", errs.ErrBadSubscription, cause) }

// settingsFor applies a subscription's options to the defaults.
func (b *Bus) settingsFor(r role, opts []SubscribeOption) (*Settings, error) {
	s := &b.Defaults
	if len(opts) > 0 {
		s = new(b.Defaults)
	}
	for _, opt := range opts {
		if opt == nil {
			return nil, badSubscription(errors.New("an option is nil"))
		}
		if err := opt.subscribe(s); err != nil {
			return nil, badSubscription(err)
		}
	}
	if err := s.check(r); err != nil {
		return nil, badSubscription(err)
	}
	if s.Group == "" && s.Limit > 0 {
		s.Queue.Limit, s.Limit = s.Limit, 0
	}
	return s, nil
}

// A role is a way of subscribing.
type role uint8

const (
	handlerRole role = 1 << iota
	batchRole
	pullRole
	declareRole
)

// limitedOptions lists the options that apply only to some roles. DeclareGroup may be given the
// options of its members, so that one list serves both.
var limitedOptions = []struct {
	option  Stated
	roles   role
	problem string
}{
	{StatedMiddleware, handlerRole | declareRole, "WithMiddleware wraps only handlers of single messages"},
	{StatedBatch, batchRole | declareRole, "WithBatch applies only to Topic.SubscribeBatch"},
	{StatedLease, pullRole | declareRole, "WithLease applies only to Topic.Pull; for a handler, see WithTimeout"},
	{StatedConcurrency, ^pullRole, "WithConcurrency applies only to a handler; a puller has as many goroutines as call Receive"},
	{StatedTimeout, ^pullRole, "WithTimeout applies only to a handler; for a puller, see WithLease"},
	{StatedLimit, ^declareRole, "WithLimit applies to a member of a group, not to the group"},
}

// check refuses options that contradict each other, and a subscription's own that cannot apply to it.
// The bus's defaults serve all roles, and each takes what it can use.
func (s *Settings) check(r role) error {
	for _, o := range limitedOptions {
		if s.Stated&o.option != 0 && o.roles&r == 0 {
			return errors.New(o.problem)
		}
	}
	switch q := &s.Queue; {
	case q.FailKey && q.DiscardLetters:
		return errors.New("WithFailKey needs the letters that WithDiscardDeadLetters throws away")
	case q.FailKey && q.LetterLimit > 0:
		return errors.New("WithFailKey needs the letters that WithDeadLetterLimit throws away")
	}
	return nil
}

package mq

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/matcher"
)

// An Option configures a bus. Of two of a kind the last wins, but middleware and observers add up.
type Option interface{ configure(*busSettings) error }

// A SubscribeOption configures a subscription, over the defaults of its bus.
type SubscribeOption interface{ subscribe(*settings) error }

// A DefaultOption configures one subscription or, given to [NewMQ], all of them.
type DefaultOption interface {
	Option
	SubscribeOption
}

// settings is what a [SubscribeOption] sets. Subscriptions without options share their bus's.
type settings struct {
	// Of the backlog, which a group's creator fixes:
	queue        backlog.Config
	sharedValues bool
	filter       func(Meta) bool
	patterns     []string
	group        string
	private      bool
	partitions   int // 0 unless given
	unordered    bool

	// Of each consumer:
	name        string
	ctx         context.Context // nil unless the subscription ends with one
	limit       int
	concurrency int
	maxAttempts int
	backoff     Backoff
	timeout     time.Duration
	lease       time.Duration
	batching    backlog.Batching
	anyType     bool
	types       map[string]reflect.Type
	middleware  []Middleware
	observers   []func(Event)

	stated stated
}

// stated is the options that a subscription was given itself, where that matters.
type stated uint16

const (
	statedCapacity stated = 1 << iota
	statedOverflow
	statedAttempts
	statedBackoff
	statedLetters
	statedSpread
	statedMiddleware
	statedConcurrency
	statedTimeout
	statedBatch
	statedLease
	statedTypes
	statedLimit
)

const defaultPublishTimeout = 30 * time.Second

var defaultSettings = settings{
	queue:       backlog.Config{Messages: 65_536, Bytes: 256 << 20},
	concurrency: 1,
	maxAttempts: 5,
	backoff:     Exponential(100*time.Millisecond, 30*time.Second),
	lease:       30 * time.Second,
	batching:    backlog.Batching{Count: 100, Bytes: 1 << 20},
}

// settingsFor applies a subscription's options to the defaults.
func (m *MQ) settingsFor(r role, opts []SubscribeOption) (*settings, error) {
	m.mustBeMade()
	s := &m.defaults
	if len(opts) > 0 {
		s = new(m.defaults)
	}
	for _, opt := range opts {
		if opt == nil {
			return nil, fmt.Errorf("%w: an option is nil", ErrBadSubscription)
		}
		if err := opt.subscribe(s); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBadSubscription, err)
		}
	}
	if err := s.check(r); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadSubscription, err)
	}
	if s.group == "" && s.limit > 0 {
		s.queue.Limit, s.limit = s.limit, 0
	}
	return s, nil
}

// option is a named change to settings of type S.
type option[S any] struct {
	name string
	set  func(*S) error
}

func (o option[S]) applyTo(s *S) error {
	if err := o.set(s); err != nil {
		return fmt.Errorf("%s: %w", o.name, err)
	}
	return nil
}

type (
	busOption       option[busSettings]
	subscribeOption option[settings]
	defaultOption   struct{ subscribeOption }
)

func (o busOption) configure(b *busSettings) error     { return option[busSettings](o).applyTo(b) }
func (o subscribeOption) subscribe(s *settings) error  { return option[settings](o).applyTo(s) }
func (o defaultOption) configure(b *busSettings) error { return o.subscribe(&b.defaults) }

func setting(name string, set func(*settings) error) DefaultOption {
	return defaultOption{subscribeOption{name, set}}
}

func demand(ok bool, problem string) error {
	if ok {
		return nil
	}
	return errors.New(problem)
}

func positive[N int | time.Duration](what string, n N) error {
	if n > 0 {
		return nil
	}
	return fmt.Errorf("%s must be positive, not %v", what, n)
}

// WithLogger sets where dead letters, panics and warnings are logged. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return busOption{"WithLogger", func(b *busSettings) error {
		b.logger = logger
		return demand(logger != nil, "the logger is nil; for silence use slog.New(slog.DiscardHandler)")
	}}
}

// WithSyntax sets the delimiter and wildcards of topics, which are AMQP's by default.
func WithSyntax(syntax matcher.Syntax) Option {
	return busOption{"WithSyntax", func(b *busSettings) error {
		b.syntax = syntax
		return syntax.Validate()
	}}
}

// WithPublishTimeout sets how long a publish waits for room in a full backlog, by default 30 s.
// With 0 it fails at once.
func WithPublishTimeout(d time.Duration) Option {
	return busOption{"WithPublishTimeout", func(b *busSettings) error {
		b.publishTimeout = d
		return demand(d >= 0, "the timeout is negative")
	}}
}

// WithCodec makes the bus encode each value at Publish and decode it for each handler call, as with
// a broker. A value that would not survive is refused.
func WithCodec(codec Codec) Option {
	return busOption{"WithCodec", func(b *busSettings) error {
		b.codec = codec
		return demand(codec != nil, "the codec is nil")
	}}
}

// WithName names a subscription, in statistics, logs and dead letters. Live subscriptions and
// groups must have different names. [MQ.Redrive] finds a subscription by it on another bus.
func WithName(name string) SubscribeOption {
	return subscribeOption{"WithName", func(s *settings) error {
		s.name = name
		return demand(name != "", "the name is empty")
	}}
}

// WithPatterns subscribes to more patterns. A message arrives once, however many of them match.
func WithPatterns(more ...string) SubscribeOption {
	return subscribeOption{"WithPatterns", func(s *settings) error {
		s.patterns = slices.Clone(more)
		return nil
	}}
}

// WithFilter takes only the messages for which wanted returns true. It runs in the publisher's
// call. If it panics, the message becomes a dead letter.
func WithFilter(wanted func(Meta) bool) SubscribeOption {
	return subscribeOption{"WithFilter", func(s *settings) error {
		s.filter = wanted
		return demand(wanted != nil, "the filter is nil")
	}}
}

// WithContext ends a subscription when ctx ends. As soon as that has happened nothing is routed to
// it, its name is free and no further call starts. Its backlog is dropped and logged, unless that is a
// group's. A call that it interrupts uses no attempt.
//
// Given to [NewMQ], it has the bus shut down as by [MQ.Close] when ctx ends, which drops nothing.
//
// Either way, handlers see the values of ctx.
func WithContext(ctx context.Context) DefaultOption {
	return setting("WithContext", func(s *settings) error {
		s.ctx = ctx
		return demand(ctx != nil, "the context is nil")
	})
}

// WithLimit makes a subscription take n messages, settle them as usual, and end. A member of a group
// leaves after n deliveries, and the retries of those stay with the group.
func WithLimit(n int) SubscribeOption {
	return subscribeOption{"WithLimit", func(s *settings) error {
		s.limit = n
		s.stated |= statedLimit
		return positive("the limit", n)
	}}
}

// WithAnyType converts every value on the pattern to the handler's type, whatever its name, and
// makes a dead letter of one that cannot be converted.
func WithAnyType() DefaultOption {
	return setting("WithAnyType", func(s *settings) error { s.anyType = true; return nil })
}

// WithSharedValues gives the handler the publisher's own value instead of a copy, so neither may
// change it. Of what the value refers to, only a top-level string or slice counts against the
// backlog's bytes. It has no effect with a codec.
func WithSharedValues() DefaultOption {
	return setting("WithSharedValues", func(s *settings) error { s.sharedValues = true; return nil })
}

// WithTypes tells a handler of an interface which types to decode encoded messages into. Give a
// value of each, such as Placed{} or &Cancelled{}.
func WithTypes(values ...any) DefaultOption {
	return setting("WithTypes", func(s *settings) error {
		s.stated |= statedTypes
		s.types = make(map[string]reflect.Type, len(values))
		for _, v := range values {
			if v == nil {
				return errors.New("a value is nil")
			}
			k := kindOf(reflect.TypeOf(v))
			switch other := s.types[k.name]; {
			case k.err != nil:
				return k.err
			case k.name == "":
				return fmt.Errorf("%v has no name to know it by; declare a type", k.typ)
			case other != nil && other != k.typ:
				return fmt.Errorf("%v and %v are both named %q", other, k.typ, k.name)
			}
			s.types[k.name] = k.typ
		}
		return nil
	})
}

package mq

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/broker"
	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/matcher"
)

// An Option configures a bus. Of two of a kind the last wins, but middleware and observers add up.
type Option interface{ option }

// A SubscribeOption configures a subscription, over the defaults of its bus.
type SubscribeOption interface{ subscribeOption }

// A DefaultOption configures one subscription or, given to [NewMQ], all of them.
type DefaultOption interface {
	Option
	SubscribeOption
}

type (
	option          = bus.Option
	subscribeOption = bus.SubscribeOption
)

func internalOptions(opts []SubscribeOption) []bus.SubscribeOption {
	return convert(opts, func(o SubscribeOption) bus.SubscribeOption { return o })
}

func forBus(name string, set func(*bus.Config) error) Option {
	return bus.ConfigOption{Name: name, Set: set}
}

func forSubscription(name string, stated bus.Stated, set func(*bus.Settings) error) bus.SettingsOption {
	return bus.SettingsOption{Name: name, Stated: stated, Set: set}
}

func forBoth(name string, stated bus.Stated, set func(*bus.Settings) error) DefaultOption {
	return bus.DefaultOption{SettingsOption: forSubscription(name, stated, set)}
}

func check(ok bool, problem string) error {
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
	return forBus("WithLogger", func(c *bus.Config) error {
		c.Logger = logger
		return check(logger != nil, "the logger is nil; for silence use slog.New(slog.DiscardHandler)")
	})
}

// WithSyntax sets the delimiter and wildcards of topics, which are AMQP's by default.
func WithSyntax(syntax matcher.Syntax) Option {
	return forBus("WithSyntax", func(c *bus.Config) error {
		c.Syntax = syntax
		return syntax.Validate()
	})
}

// WithPublishTimeout sets how long a publish waits for room in a full backlog, by default 30 s.
// With 0 it fails at once.
func WithPublishTimeout(d time.Duration) Option {
	return forBus("WithPublishTimeout", func(c *bus.Config) error {
		c.PublishTimeout = d
		return check(d >= 0, "the timeout is negative")
	})
}

// WithPublishMiddleware wraps every publish, the first outermost. It sees the publisher's own value,
// and may pass on another, or another topic, key or headers. In a [Topic.PublishBatch] the inner
// handler only collects the message; all go out together afterwards.
func WithPublishMiddleware(mw ...Middleware) Option {
	return forBus("WithPublishMiddleware", func(c *bus.Config) error { return extend(&c.PublishMiddleware, mw) })
}

// WithCodec makes the bus encode each value at Publish and decode it for each handler call, as with
// a broker. A value that would not survive is refused.
func WithCodec(codec Codec) Option {
	return forBus("WithCodec", func(c *bus.Config) error {
		c.Codec = codec
		return check(codec != nil, "the codec is nil")
	})
}

// WithDriver runs the bus on a broker or database, at least once, and closes d at shutdown. Values
// are encoded with [Msgpack] unless [WithCodec] says otherwise, and every subscription needs
// [WithGroup] or [WithPrivateQueue].
func WithDriver(d driver.Driver) Option {
	return forBus("WithDriver", func(c *bus.Config) error {
		c.NewBackend = func(b *bus.Bus) bus.Backend { return broker.New(b, d) }
		return check(d != nil, "the driver is nil")
	})
}

// WithProfileLabels gives every handler call the pprof label "mq.subscription", with its
// [Subscription.Name], in CPU and goroutine profiles. Goroutines that a handler starts inherit it,
// and its context holds it, so that [pprof.Do] adds to it.
func WithProfileLabels() Option {
	return forBus("WithProfileLabels", func(c *bus.Config) error { c.ProfileLabels = true; return nil })
}

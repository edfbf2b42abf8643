package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/matcher"
)

func (b *backend) Subscribe(s *bus.Subscription, patterns []string) error {
	return b.exclusively(context.Background(), func(ctx context.Context) error {
		q, err := b.queueFor(patterns, s.Settings, s.Consumer.AtOnce())
		if err != nil {
			return err
		}
		fed, err := b.isFed(ctx, s.Settings.Group)
		if err != nil {
			return b.explain(err)
		}
		var consumer driver.Consumer
		if !fed { // It is opened first, so that nothing is left to undo if the broker refuses.
			if consumer, err = b.driver.Open(ctx, q); err != nil {
				return b.explain(err)
			}
		}
		if err = b.bus.Register(s, patterns); (err != nil || !b.startFeed(s.Binding, q, consumer)) && consumer != nil {
			_ = consumer.Close(ctx) // It has received nothing.
		}
		return err
	})
}

// isFed reports whether a feed fills the group's queue. It waits for one that is ending, whose
// messages a new member could handle but no longer acknowledge.
func (b *backend) isFed(ctx context.Context, group string) (bool, error) {
	f := b.feedOf(b.bus.BindingNamed(group))
	if f.running() {
		return true, nil
	}
	return false, f.wait(ctx)
}

// QueueConfig leaves dead letters to the driver.
func (*backend) QueueConfig(cfg *bus.Settings) *backlog.Config {
	own := cfg.Queue
	own.DiscardLetters = true
	return &own
}

func (b *backend) DeclareGroup(ctx context.Context, patterns []string, cfg *bus.Settings) error {
	return b.exclusively(ctx, func(ctx context.Context) error {
		q, err := b.queueFor(patterns, cfg, 0)
		if err != nil {
			return err
		}
		consumer, err := b.driver.Open(ctx, q)
		if err == nil {
			err = consumer.Close(ctx)
		}
		return b.explain(err)
	})
}

func (b *backend) DeleteGroup(ctx context.Context, name string, local *bus.Binding) error {
	return b.exclusively(ctx, func(ctx context.Context) error {
		err := b.feedOf(local).wait(ctx) // It might open the queue again.
		switch {
		case err != nil:
		case isQueueName(name):
			err = b.driver.Delete(ctx, name)
		default:
			err = driver.ErrNoQueue
		}
		if err != nil {
			err = fmt.Errorf("deleting the group %q: %w", name, err)
		}
		return b.explain(err)
	})
}

// exclusively runs a change to the broker's queues, which a shutdown cuts short and waits for.
func (b *backend) exclusively(ctx context.Context, change func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	defer context.AfterFunc(b.ctx, cancel)()
	if err := b.topology.Acquire(ctx, 1); err != nil {
		return b.explain(err)
	}
	defer b.topology.Release(1)
	if b.ctx.Err() != nil {
		return errs.ErrClosed
	}
	return change(ctx)
}

// queueFor describes the broker's queue for a subscription that takes so many messages at once, or
// says why there can be none. It refuses all that the bus would, so that no queue is left behind.
func (b *backend) queueFor(patterns []string, cfg *bus.Settings, atOnce int) (driver.Queue, error) {
	group, err := b.bus.FindGroup(patterns, cfg)
	if err != nil {
		return driver.Queue{}, err
	}
	if group != nil { // A member may leave out what its group has stated.
		patterns, cfg = group.Patterns, group.Settings
	}
	q := driver.Queue{
		Name: cfg.Group, Patterns: slices.Sorted(slices.Values(patterns)), Partitions: max(cfg.Partitions, 1),
		Unordered: cfg.Unordered, Capacity: cfg.Queue.Messages,
	}
	if cfg.Group == "" {
		q.Name, q.Private, q.Partitions, q.Unordered = "private-"+rand.Text(), true, 1, false
	}
	q.Window = min(max(prefetchOf(&q).Floor, 2*min(atOnce, q.Capacity)), q.Capacity)
	if err := b.checkOptions(&q, cfg); err != nil {
		return q, fmt.Errorf("%w: %w", errs.ErrBadSubscription, err)
	}
	return q, nil
}

// prefetchOf says how far a feed reads ahead. A competing consumer keeps that short, since what it
// reads ahead another could be handling. A private queue has nobody to leave its messages to.
func prefetchOf(q *driver.Queue) backlog.Prefetch {
	if q.Unordered {
		return backlog.Prefetch{Floor: 32}
	}
	return backlog.Prefetch{Floor: 1024, Eager: q.Private}
}

// checkOptions says which of a subscription's options a driver cannot keep to.
func (b *backend) checkOptions(q *driver.Queue, cfg *bus.Settings) error {
	unsupported := func(option string) error { return fmt.Errorf("%s on a driver: %w", option, errors.ErrUnsupported) }
	switch {
	case q.Private && !cfg.Private:
		return errors.New("on a driver, say whether replicas share the messages (WithGroup) or each gets all (WithPrivateQueue)")
	case q.Private && cfg.Stated&bus.StatedSpread != 0:
		return errors.New("WithPartitions and WithUnordered spread a group over processes, and do not apply to a private queue")
	case !isQueueName(q.Name):
		return fmt.Errorf("on a driver, a group's name has at most %d bytes", message.MaxTopic)
	case q.Unordered && q.Partitions > 1:
		return errors.New("WithUnordered leaves WithPartitions nothing to keep in order; give one of them")
	case cfg.Queue.Strict && (q.Unordered || q.Partitions > 1):
		return errors.New("WithStrictOrder cannot hold across the processes of WithPartitions or WithUnordered")
	case cfg.Queue.FailKey:
		return unsupported("WithFailKey")
	case cfg.Queue.LetterLimit > 0:
		return unsupported("WithDeadLetterLimit")
	case cfg.Queue.Overflow != backlog.Wait:
		return unsupported("WithOverflow")
	case b.bus.Syntax != matcher.Syntax{} && b.bus.Syntax != matcher.Syntax{Delimiter: ".", One: "*", Some: "#"}:
		return unsupported("WithSyntax")
	}
	return nil
}

func isQueueName(name string) bool { return name != "" && len(name) <= message.MaxTopic }

package mq

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/relay"
	"github.com/mq/mq/matcher"
)

// WithPrivateQueue gives a subscription that is in no group a queue of its own on the broker, so
// that every replica gets a copy of each message, while it runs. It does nothing in memory.
func WithPrivateQueue() DefaultOption {
	return setting("WithPrivateQueue", func(s *settings) error { s.private = true; return nil })
}

// WithPartitions spreads a group's keys over up to n processes, from 1, the default, to 64. Every
// process must give the number that the group was created with. It does nothing in memory.
func WithPartitions(n int) DefaultOption {
	return setting("WithPartitions", func(s *settings) error {
		s.partitions = n
		s.stated |= statedSpread
		return demand(n >= 1 && n <= driver.Shards, "the number must be from 1 to 64")
	})
}

// WithUnordered lets all processes compete for a group's messages, so key order holds only within
// each. Every process must give it, or none. It does nothing in memory.
func WithUnordered() DefaultOption {
	return setting("WithUnordered", func(s *settings) error {
		s.unordered = true
		s.stated |= statedSpread
		return nil
	})
}

// queueFor describes the broker's queue for a subscription that takes appetite messages at once, or
// says why there can be none. It refuses all that the bus would, so that no queue is left behind.
func (r *remote) queueFor(patterns []string, cfg *settings, appetite int) (driver.Queue, error) {
	group, err := r.existingGroup(patterns, cfg)
	if err != nil {
		return driver.Queue{}, err
	}
	if group != nil { // a member may leave out what its group has stated
		patterns, cfg = group.patterns, group.cfg
	}
	q := driver.Queue{
		Name: cfg.group, Patterns: slices.Sorted(slices.Values(patterns)), Partitions: max(cfg.partitions, 1),
		Unordered: cfg.unordered, Capacity: cfg.queue.Messages,
	}
	if cfg.group == "" {
		q.Name, q.Private, q.Partitions, q.Unordered = "private-"+rand.Text(), true, 1, false
	}
	q.Window = relay.Window(&q, appetite)
	if err := r.honours(&q, cfg); err != nil {
		return q, fmt.Errorf("%w: %w", ErrBadSubscription, err)
	}
	return q, nil
}

// existingGroup returns the group of this process that a newcomer may join, or nil if it has none.
func (r *remote) existingGroup(patterns []string, cfg *settings) (*inbox, error) {
	m := r.m
	m.mu.Lock()
	defer m.mu.Unlock()
	if cfg.name != cfg.group {
		if err := m.checkName(cfg.name); err != nil {
			return nil, err
		}
	}
	in := m.named.Get(cfg.group)
	if in == nil || in.cfg.group != cfg.group {
		return nil, m.checkName(cfg.group)
	}
	err := in.agrees(patterns, cfg)
	switch partitions := max(in.cfg.partitions, 1); {
	case err != nil:
	case cfg.partitions != 0 && cfg.partitions != partitions:
		err = fmt.Errorf("WithPartitions(%d)", partitions)
	case cfg.unordered && !in.cfg.unordered:
		err = errors.New("no WithUnordered")
	default:
		return in, nil
	}
	return nil, errCreatedWith(cfg.group, err)
}

// honours says which of a subscription's options a driver cannot keep to.
func (r *remote) honours(q *driver.Queue, cfg *settings) error {
	unsupported := func(option string) error { return fmt.Errorf("%s on a driver: %w", option, errors.ErrUnsupported) }
	switch {
	case q.Private && !cfg.private:
		return errors.New("on a driver, say whether replicas share the messages (WithGroup) or each gets all (WithPrivateQueue)")
	case q.Private && cfg.stated&statedSpread != 0:
		return errors.New("WithPartitions and WithUnordered spread a group over processes, and do not apply to a private queue")
	case !isQueueName(q.Name):
		return fmt.Errorf("on a driver, a group's name has at most %d bytes", maxTopic)
	case q.Unordered && q.Partitions > 1:
		return errors.New("WithUnordered leaves WithPartitions nothing to keep in order; give one of them")
	case cfg.queue.Strict && (q.Unordered || q.Partitions > 1):
		return errors.New("WithStrictOrder cannot hold across the processes of WithPartitions or WithUnordered")
	case cfg.queue.FailKey:
		return unsupported("WithFailKey")
	case cfg.queue.LetterLimit > 0:
		return unsupported("WithDeadLetterLimit")
	case cfg.queue.Overflow != backlog.Block:
		return unsupported("WithOverflow")
	case r.m.syntax != matcher.Syntax{} && r.m.syntax != matcher.Syntax{Delimiter: ".", One: "*", Some: "#"}:
		return unsupported("WithSyntax")
	}
	return nil
}

// exclusively runs a change to the broker's queues, which a shutdown cuts short and waits for.
func (r *remote) exclusively(ctx context.Context, change func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, relay.CallTimeout)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	if err := r.topology.Acquire(ctx, 1); err != nil {
		return r.explain(err)
	}
	defer r.topology.Release(1)
	if r.ctx.Err() != nil {
		return ErrMQClosed
	}
	return change(ctx)
}

// enrol is MQ.enrol, and sees to it that the broker feeds the subscription's backlog.
func (r *remote) enrol(s *Subscription, patterns []string) error {
	return r.exclusively(context.Background(), func(ctx context.Context) error {
		q, err := r.queueFor(patterns, s.cfg, s.consumer.Appetite())
		if err != nil {
			return err
		}
		fed, err := r.isFed(ctx, s.cfg.group)
		if err != nil {
			return r.explain(err)
		}
		var consumer driver.Consumer
		if !fed { // opened first, so that nothing is left to undo if the broker refuses
			if consumer, err = r.driver.Open(ctx, q); err != nil {
				return r.explain(err)
			}
		}
		if err = r.m.enrol(s, patterns); (err != nil || !r.startFeed(s.in, q, consumer)) && consumer != nil {
			_ = consumer.Close(ctx) // it has received nothing
		}
		return err
	})
}

// isFed reports whether a feed fills the group's backlog. It waits for one that is ending, whose
// messages a new member could handle but no longer acknowledge.
func (r *remote) isFed(ctx context.Context, group string) (bool, error) {
	in := r.m.inboxNamed(group)
	if in == nil {
		return false, nil
	}
	f := in.currentFeed()
	if f.Running() {
		return true, nil
	}
	return false, f.Wait(ctx)
}

func (r *remote) declare(ctx context.Context, patterns []string, cfg *settings) error {
	return r.exclusively(ctx, func(ctx context.Context) error {
		q, err := r.queueFor(patterns, cfg, 0)
		if err != nil {
			return err
		}
		consumer, err := r.driver.Open(ctx, q)
		if err == nil {
			err = consumer.Close(ctx)
		}
		return r.explain(err)
	})
}

// deleteGroup deletes a queue. Its backlog in this process, if it has one, has been discarded.
func (r *remote) deleteGroup(ctx context.Context, name string, local *inbox) error {
	return r.exclusively(ctx, func(ctx context.Context) error {
		var err error
		if local != nil {
			err = local.currentFeed().Wait(ctx) // or it might open the queue again
		}
		switch {
		case err != nil:
		case isQueueName(name):
			err = r.driver.Delete(ctx, name)
		default:
			err = driver.ErrNoQueue
		}
		if err != nil {
			err = fmt.Errorf("deleting the group %q: %w", name, err)
		}
		return r.explain(err)
	})
}

func isQueueName(name string) bool { return name != "" && len(name) <= maxTopic }

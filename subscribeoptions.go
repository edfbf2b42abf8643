package mq

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/msgtype"
)

// WithName names a subscription, in statistics, logs and dead letters. Live subscriptions and
// groups must have different names. [MQ.Redrive] finds a subscription by it on another bus.
func WithName(name string) SubscribeOption {
	return forSubscription("WithName", 0, func(s *bus.Settings) error {
		s.Name = name
		return check(name != "", "the name is empty")
	})
}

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
	return forSubscription("WithGroup", 0, func(s *bus.Settings) error {
		s.Group = name
		return check(name != "", "the name is empty")
	})
}

// WithPatterns subscribes to more patterns. A message arrives once, however many of them match.
func WithPatterns(more ...string) SubscribeOption {
	return forSubscription("WithPatterns", 0, func(s *bus.Settings) error { s.Patterns = slices.Clone(more); return nil })
}

// WithFilter takes only the messages for which wanted returns true. It runs in the publisher's
// call. If it panics, the message becomes a dead letter.
func WithFilter(wanted func(Meta) bool) SubscribeOption {
	return forSubscription("WithFilter", 0, func(s *bus.Settings) error {
		s.Filter = filter(wanted)
		return check(wanted != nil, "the filter is nil")
	})
}

// WithLimit makes a subscription take n messages, settle them as usual, and end. A member of a group
// leaves after n deliveries, and the retries of those stay with the group.
func WithLimit(n int) SubscribeOption {
	return forSubscription("WithLimit", bus.StatedLimit, func(s *bus.Settings) error {
		s.Limit = n
		return positive("the limit", n)
	})
}

// WithContext ends a subscription when ctx ends. As soon as that has happened nothing is routed to
// it, its name is free and no further call starts. Its backlog is dropped and logged, unless that is a
// group's. A call that it interrupts uses no attempt.
//
// Given to [NewMQ], it has the bus shut down as by [MQ.Close] when ctx ends, which drops nothing.
//
// Either way, handlers see the values of ctx.
func WithContext(ctx context.Context) DefaultOption {
	return forBoth("WithContext", 0, func(s *bus.Settings) error {
		s.Context = ctx
		return check(ctx != nil, "the context is nil")
	})
}

// WithAnyType converts every value on the pattern to the handler's type, whatever its name, and
// makes a dead letter of one that cannot be converted.
func WithAnyType() DefaultOption {
	return forBoth("WithAnyType", 0, func(s *bus.Settings) error { s.Rules.AnyType = true; return nil })
}

// WithTypes tells a handler of an interface which types to decode encoded messages into. Give a
// value of each, such as Placed{} or &Cancelled{}.
func WithTypes(values ...any) DefaultOption {
	return forBoth("WithTypes", bus.StatedTypes, func(s *bus.Settings) (err error) {
		s.Rules.Types, err = msgtype.ByName(values)
		return err
	})
}

// WithSharedValues gives the handler the publisher's own value instead of a copy, so neither may
// change it. Of what the value refers to, only a top-level string or slice counts against the
// backlog's bytes. It has no effect with a codec.
func WithSharedValues() DefaultOption {
	return forBoth("WithSharedValues", 0, func(s *bus.Settings) error { s.SharedValues = true; return nil })
}

// WithConcurrency allows up to n handler calls at once, by default 1. Messages of one key still run
// one at a time. Workers start with the backlog and end with it.
func WithConcurrency(n int) DefaultOption {
	return forBoth("WithConcurrency", bus.StatedConcurrency, func(s *bus.Settings) error {
		s.Concurrency = min(n, math.MaxInt32) // A group adds them up.
		return positive("the concurrency", n)
	})
}

// WithTimeout gives the context of each attempt a deadline of d; 0, the default, gives none. The
// handler's result still counts, and the next attempt never starts before it has returned.
func WithTimeout(d time.Duration) DefaultOption {
	return forBoth("WithTimeout", bus.StatedTimeout, func(s *bus.Settings) error {
		s.Timeout = d
		return check(d >= 0, "the timeout is negative")
	})
}

// WithBatch closes the batches of [Topic.SubscribeBatch] at count messages or at bytes, or once a
// smaller one has waited for wait. The defaults are 100, 1 MiB and no wait. Other kinds of
// subscription refuse it.
func WithBatch(count, bytes int, wait time.Duration) DefaultOption {
	return forBoth("WithBatch", bus.StatedBatch, func(s *bus.Settings) error {
		s.Batching = backlog.Batching{Count: count, Bytes: int64(bytes), Wait: wait}
		return cmp.Or(positive("the count", count), positive("the number of bytes", bytes), check(wait >= 0, "the wait is negative"))
	})
}

// WithLease sets how long a pulled message is its receiver's, by default 30 s. One that is not
// settled by then is delivered again, which uses an attempt. Only a [Puller] takes it.
func WithLease(d time.Duration) DefaultOption {
	return forBoth("WithLease", bus.StatedLease, func(s *bus.Settings) error {
		s.Lease = d
		return positive("the lease", d)
	})
}

// WithMiddleware wraps handlers of single messages, the first outermost, and a bus's outside a
// subscription's. It runs on every attempt and sees the handler's own copy of the value. Batch
// handlers and pullers refuse it, and go without their bus's.
func WithMiddleware(mw ...Middleware) DefaultOption {
	return forBoth("WithMiddleware", bus.StatedMiddleware, func(s *bus.Settings) error { return extend(&s.Middleware, mw) })
}

// WithObserver has observe called for each event of a subscription, or of the whole bus. Observers
// add up. They run on the goroutine where the event happened, so they should be quick and safe for
// concurrent use, and a message may start before its publish is seen. A group's dead letters and
// drops go to the observers of its creator.
func WithObserver(observe func(Event)) DefaultOption {
	return forBoth("WithObserver", 0, func(s *bus.Settings) error {
		s.Observers = append(slices.Clip(s.Observers), internalObserver(observe))
		return check(observe != nil, "the observer is nil")
	})
}

// WithMaxAttempts sets how often a message is tried before it becomes a dead letter, by default 5.
func WithMaxAttempts(n int) DefaultOption {
	return forBoth("WithMaxAttempts", bus.StatedAttempts, func(s *bus.Settings) error {
		s.MaxAttempts = n
		return positive("the number of attempts", n)
	})
}

// WithBackoff sets the wait between attempts, by default Exponential(100 ms, 30 s).
func WithBackoff(backoff Backoff) DefaultOption {
	return forBoth("WithBackoff", bus.StatedBackoff, func(s *bus.Settings) error {
		s.Backoff = bus.Backoff(backoff)
		return check(backoff != nil, "the backoff is nil; Exponential needs 0 < first <= limit, and Steps at least one step, none negative")
	})
}

// WithStrictOrder treats all messages as if they had one key, so one that waits for a retry holds
// back the whole subscription.
func WithStrictOrder() DefaultOption {
	return forBoth("WithStrictOrder", 0, func(s *bus.Settings) error { s.Queue.Strict = true; return nil })
}

// WithFailKey stops a key at its first dead letter. Its later messages become dead letters too,
// and all stay stored until [Subscription.ResumeKey].
func WithFailKey() DefaultOption {
	return forBoth("WithFailKey", 0, func(s *bus.Settings) error { s.Queue.FailKey = true; return nil })
}

// WithDiscardDeadLetters keeps no dead letters, in the store or in a channel. They are still
// logged, counted and observed.
func WithDiscardDeadLetters() DefaultOption {
	return forBoth("WithDiscardDeadLetters", bus.StatedLetters, func(s *bus.Settings) error {
		s.Queue.DiscardLetters, s.Queue.LetterLimit = true, 0
		return nil
	})
}

// WithDeadLetterLimit keeps only the newest n dead letters of a subscription or group, outside the
// capacity of its backlog, so that unread ones never stop a publisher. Older ones have been logged,
// counted and observed. It works only in memory.
func WithDeadLetterLimit(n int) DefaultOption {
	return forBoth("WithDeadLetterLimit", bus.StatedLetters, func(s *bus.Settings) error {
		s.Queue.DiscardLetters, s.Queue.LetterLimit = false, n
		return check(n > 0, "the limit must be positive; to keep none, use WithDiscardDeadLetters")
	})
}

// WithCapacity bounds the unsettled messages and stored dead letters of a backlog, by default to
// 65,536 and 256 MiB. A backlog takes memory only as it fills, and an empty one admits any message.
//
// Delayed messages have a budget of their own, of as many bytes and with no limit by count.
func WithCapacity(messages, bytes int) DefaultOption {
	return forBoth("WithCapacity", bus.StatedCapacity, func(s *bus.Settings) error {
		s.Queue.Messages, s.Queue.Bytes = min(messages, math.MaxInt/4), min(int64(bytes), math.MaxInt64/4)
		return cmp.Or(positive("the number of messages", messages), positive("the number of bytes", bytes))
	})
}

// Overflow says what a full backlog does with one more message.
type Overflow uint8

const (
	// Block makes the publisher wait, and is the default.
	Block Overflow = iota
	// DropOldest drops the oldest messages that no handler is working on, and never a dead letter.
	DropOldest
	// DropNewest drops the new message.
	DropNewest
	// Evict ends the subscription and drops its backlog. [Subscription.Err] then wraps [ErrFull].
	Evict
)

// WithOverflow sets the policy for a full backlog. [Stats] counts what it drops.
func WithOverflow(policy Overflow) DefaultOption {
	return forBoth("WithOverflow", bus.StatedOverflow, func(s *bus.Settings) error {
		s.Queue.Overflow = backlog.Overflow(policy) // It has the same values.
		return check(policy <= Evict, "the policy is not Block, DropOldest, DropNewest or Evict")
	})
}

// WithPrivateQueue gives a subscription that is in no group a queue of its own on the broker, so
// that every replica gets a copy of each message, while it runs. It does nothing in memory.
func WithPrivateQueue() DefaultOption {
	return forBoth("WithPrivateQueue", 0, func(s *bus.Settings) error { s.Private = true; return nil })
}

// WithPartitions spreads a group's keys over up to n processes, from 1, the default, to 64. Every
// process must give the number that the group was created with. It does nothing in memory.
func WithPartitions(n int) DefaultOption {
	return forBoth("WithPartitions", bus.StatedSpread, func(s *bus.Settings) error {
		s.Partitions = n
		return check(n >= 1 && n <= driver.Shards, "the number must be from 1 to 64")
	})
}

// WithUnordered lets all processes compete for a group's messages, so key order holds only within
// each. Every process must give it, or none. It does nothing in memory.
func WithUnordered() DefaultOption {
	return forBoth("WithUnordered", bus.StatedSpread, func(s *bus.Settings) error { s.Unordered = true; return nil })
}

package mq

import (
	"cmp"
	"math"
	"time"

	"github.com/mq/mq/internal/backlog"
)

// WithConcurrency allows up to n handler calls at once, by default 1. Messages of one key still run
// one at a time. Workers start with the backlog and end with it.
func WithConcurrency(n int) DefaultOption {
	return setting("WithConcurrency", func(s *settings) error {
		s.concurrency = min(n, math.MaxInt32) // a group adds them up
		s.stated |= statedConcurrency
		return positive("the concurrency", n)
	})
}

// WithMaxAttempts sets how often a message is tried before it becomes a dead letter, by default 5.
func WithMaxAttempts(n int) DefaultOption {
	return setting("WithMaxAttempts", func(s *settings) error {
		s.maxAttempts = n
		s.stated |= statedAttempts
		return positive("the number of attempts", n)
	})
}

// WithBackoff sets the wait between attempts, by default Exponential(100 ms, 30 s).
func WithBackoff(backoff Backoff) DefaultOption {
	return setting("WithBackoff", func(s *settings) error {
		s.backoff = backoff
		s.stated |= statedBackoff
		return demand(backoff != nil, "the backoff is nil; Exponential needs 0 < first <= limit, and Steps at least one step, none negative")
	})
}

// WithTimeout gives the context of each attempt a deadline of d; 0, the default, gives none. The
// handler's result still counts, and the next attempt never starts before it has returned.
func WithTimeout(d time.Duration) DefaultOption {
	return setting("WithTimeout", func(s *settings) error {
		s.timeout = d
		s.stated |= statedTimeout
		return demand(d >= 0, "the timeout is negative")
	})
}

// WithStrictOrder treats all messages as if they had one key, so one that waits for a retry holds
// back the whole subscription.
func WithStrictOrder() DefaultOption {
	return setting("WithStrictOrder", func(s *settings) error { s.queue.Strict = true; return nil })
}

// WithFailKey stops a key at its first dead letter. Its later messages become dead letters too,
// and all stay stored until [Subscription.ResumeKey].
func WithFailKey() DefaultOption {
	return setting("WithFailKey", func(s *settings) error { s.queue.FailKey = true; return nil })
}

// WithDiscardDeadLetters keeps no dead letters, in the store or in a channel. They are still
// logged, counted and observed.
func WithDiscardDeadLetters() DefaultOption {
	return setting("WithDiscardDeadLetters", func(s *settings) error {
		s.queue.KeepNoLetter, s.queue.LetterLimit = true, 0
		s.stated |= statedLetters
		return nil
	})
}

// WithDeadLetterLimit keeps only the newest n dead letters of a subscription or group, outside the
// capacity of its backlog, so that unread ones never stop a publisher. Older ones have been logged,
// counted and observed. It works only in memory.
func WithDeadLetterLimit(n int) DefaultOption {
	return setting("WithDeadLetterLimit", func(s *settings) error {
		s.queue.KeepNoLetter, s.queue.LetterLimit = false, n
		s.stated |= statedLetters
		return demand(n > 0, "the limit must be positive; to keep none, use WithDiscardDeadLetters")
	})
}

// WithCapacity bounds the unsettled messages and stored dead letters of a backlog, by default to
// 65,536 and 256 MiB. A backlog takes memory only as it fills, and an empty one admits any message.
//
// Delayed messages have a budget of their own, of as many bytes and with no limit by count.
func WithCapacity(messages, bytes int) DefaultOption {
	return setting("WithCapacity", func(s *settings) error {
		s.queue.Messages, s.queue.Bytes = min(messages, math.MaxInt/4), min(int64(bytes), math.MaxInt64/4)
		s.stated |= statedCapacity
		return cmp.Or(positive("the number of messages", messages), positive("the number of bytes", bytes))
	})
}

// Overflow says what a full backlog does with one more message.
type Overflow uint8

const (
	// Block makes the publisher wait, and is the default.
	Block = Overflow(backlog.Block)
	// DropOldest drops the oldest messages that no handler is working on, and never a dead letter.
	DropOldest = Overflow(backlog.DropOldest)
	// DropNewest drops the new message.
	DropNewest = Overflow(backlog.DropNewest)
	// Evict ends the subscription and drops its backlog. [Subscription.Err] then wraps [ErrFull].
	Evict = Overflow(backlog.Evict)
)

// WithOverflow sets the policy for a full backlog. [Stats] counts what it drops.
func WithOverflow(policy Overflow) DefaultOption {
	return setting("WithOverflow", func(s *settings) error {
		s.queue.Overflow = backlog.Overflow(policy)
		s.stated |= statedOverflow
		return demand(policy <= Evict, "the policy is not Block, DropOldest, DropNewest or Evict")
	})
}

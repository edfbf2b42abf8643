package bus

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/mq/mq/internal/guard"
)

const (
	linesPerSecond = 10   // of each message
	maxWarnings    = 1024 // type names from a broker, and patterns, are not ours to bound
)

// logLimiter keeps a storm of failures from becoming a storm of lines. It needs no timer: the next
// line that passes says how many did not.
type logLimiter struct {
	mu      sync.Mutex
	windows map[string]logWindow
	warned  map[[3]string]bool // what has had its one warning
}

type logWindow struct {
	start               time.Time
	written, suppressed int
}

func (l *logLimiter) allow(message string) (suppressed int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.windows == nil {
		l.windows = make(map[string]logWindow)
	}
	w := l.windows[message]
	if now := time.Now(); now.Sub(w.start) >= time.Second {
		w.start, w.written = now, 0
	}
	if ok = w.written < linesPerSecond; ok {
		suppressed, w.suppressed = w.suppressed, 0
		w.written++
	} else {
		w.suppressed++
	}
	l.windows[message] = w
	return suppressed, ok
}

// first reports whether a warning of some kind, about up to two things, has not been given before.
func (l *logLimiter) first(warning [3]string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.warned[warning] || len(l.warned) >= maxWarnings {
		return false
	}
	if l.warned == nil {
		l.warned = make(map[[3]string]bool)
	}
	l.warned[warning] = true
	return true
}

func (b *Bus) logNow(level slog.Level, message string, attrs ...slog.Attr) {
	logger := b.Logger
	if logger == nil {
		logger = slog.Default()
	}
	// A logger that panics leaves nowhere to say so.
	_ = guard.Run(func() error { logger.LogAttrs(context.Background(), level, message, attrs...); return nil })
}

// logLimited logs an error, unless too many of its kind just have been. Only then is attrs called.
func (b *Bus) logLimited(message string, attrs func() []slog.Attr) {
	suppressed, ok := b.log.allow(message)
	if !ok {
		return
	}
	all := attrs()
	if suppressed > 0 {
		all = append(all, slog.Int("suppressed", suppressed))
	}
	b.logNow(slog.LevelError, message, all...)
}

// logPanic logs an error that wraps a *guard.Panic.
func (b *Bus) logPanic(where, subscription string, err error) {
	b.logLimited("mq: panic", func() []slog.Attr {
		p, _ := errors.AsType[*guard.Panic](err)
		return []slog.Attr{
			slog.String("in", where), slog.String("subscription", subscription),
			slog.Any("error", b.errors.Public(err)), slog.String("stack", string(p.Stack)),
		}
	})
}

// LogError logs an error that has to do with the binding, within the limit.
func (b *Binding) LogError(message string, err error) {
	b.bus.logLimited(message, func() []slog.Attr {
		return []slog.Attr{slog.String("subscription", b.Name()), slog.Any("error", err)}
	})
}

func (b *Binding) logDeadLetter(at attempt, reason string, err error) {
	b.bus.logLimited("mq: dead letter", func() []slog.Attr {
		meta := at.meta()
		return []slog.Attr{
			slog.String("subscription", b.Name()), slog.String("topic", meta.Topic), slog.String("key", meta.Key),
			slog.String("id", meta.ID()), slog.Int("attempts", meta.Attempt),
			slog.String("reason", reason), slog.Any("error", b.bus.errors.Public(err)),
		}
	})
}

func (b *Binding) logDropped(messages int) {
	b.bus.logNow(slog.LevelWarn, "mq: dropped the messages of a subscription that has ended",
		slog.String("subscription", b.Name()), slog.Int("messages", messages), slog.String("by", b.endedBy()))
}

// endedBy names what has dropped the backlog.
func (b *Binding) endedBy() string {
	switch {
	case b.Evicted():
		return "WithOverflow(Evict)"
	case ended(b.endsWith()):
		return "WithContext"
	case b.IsGroup():
		return "the end of its group"
	}
	return "Unsubscribe, and a lease without Receive"
}

func (b *Binding) logFilling(percent int) {
	b.bus.logNow(slog.LevelError, "mq: unread dead letters are filling a backlog, and publishes to it will fail once it is full; "+
		"read, redrive or discard them, or subscribe WithDeadLetterLimit", slog.String("subscription", b.Name()), slog.Int("percent", percent))
}

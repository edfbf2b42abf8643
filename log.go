package mq

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"sync"
	"time"
)

const (
	linesPerSecond = 10   // of each message
	maxSkipPairs   = 1024 // type names from a broker are not ours to bound
)

// logLimiter keeps a storm of failures from becoming a storm of lines. It needs no timer: the next
// line that passes says how many did not.
type logLimiter struct {
	mu      sync.Mutex
	windows map[string]logWindow
	skips   map[[2]string]bool // pairs of types that have had their warning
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

func (l *logLimiter) firstSkip(pair [2]string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.skips[pair] || len(l.skips) >= maxSkipPairs {
		return false
	}
	if l.skips == nil {
		l.skips = make(map[[2]string]bool)
	}
	l.skips[pair] = true
	return true
}

func (m *MQ) logNow(level slog.Level, message string, attrs ...slog.Attr) {
	logger := m.logger
	if logger == nil {
		logger = slog.Default()
	}
	// A logger that panics leaves nowhere to say so.
	_ = guard(func() error { logger.LogAttrs(context.Background(), level, message, attrs...); return nil })
}

// logLimited logs an error, unless too many of its kind just have been. Only then is attrs called.
func (m *MQ) logLimited(message string, attrs func() []slog.Attr) {
	suppressed, ok := m.log.allow(message)
	if !ok {
		return
	}
	all := attrs()
	if suppressed > 0 {
		all = append(all, slog.Int("suppressed", suppressed))
	}
	m.logNow(slog.LevelError, message, all...)
}

// logPanic logs an error that wraps a *PanicError.
func (m *MQ) logPanic(where, subscription string, err error) {
	m.logLimited("mq: panic", func() []slog.Attr {
		p, _ := errors.AsType[*PanicError](err)
		return []slog.Attr{
			slog.String("in", where), slog.String("subscription", subscription),
			slog.Any("error", err), slog.String("stack", string(p.Stack)),
		}
	})
}

func (m *MQ) logDeadLetter(in *inbox, meta *Meta, reason Reason, err error) {
	m.logLimited("mq: dead letter", func() []slog.Attr {
		return []slog.Attr{
			slog.String("subscription", in.Name()), slog.String("topic", meta.Topic), slog.String("key", meta.Key),
			slog.String("id", meta.ID()), slog.Int("attempts", meta.Attempt),
			slog.String("reason", string(reason)), slog.Any("error", err),
		}
	})
}

func (m *MQ) warnOfSkip(in *inbox, topic, published string, typ reflect.Type) {
	t := in.target.Load()
	wanted := t.label()
	if m.log.firstSkip([2]string{published, wanted}) {
		m.logNow(slog.LevelWarn, "mq: skipping a type that the handler does not take; "+t.mend(typ),
			slog.String("subscription", in.Name()), slog.String("topic", topic),
			slog.String("published", published), slog.String("handler", wanted))
	}
}

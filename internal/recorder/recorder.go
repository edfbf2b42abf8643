// Package recorder collects, for tests, what several goroutines see.
package recorder

import (
	"log/slog"
	"slices"
	"strings"
	"sync"
)

// A List is a list that any goroutine may add to and read. Its zero value is empty.
type List[T any] struct {
	mu     sync.Mutex
	values []T
}

// Add appends v.
func (l *List[T]) Add(v T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.values = append(l.values, v)
}

// All returns a copy of the values, in the order in which they were added.
func (l *List[T]) All() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.values)
}

// Len returns the number of values.
func (l *List[T]) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.values)
}

// A Log is the list of the lines that its loggers have written.
type Log struct{ List[string] }

// Logger returns a logger that writes text to l.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

// Write adds one line.
func (l *Log) Write(line []byte) (int, error) {
	l.Add(string(line))
	return len(line), nil
}

// Count returns how often text stands in the log.
func (l *Log) Count(text string) int { return strings.Count(strings.Join(l.All(), ""), text) }

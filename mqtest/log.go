package mqtest

import (
	"bytes"
	"log/slog"
	"sync"
	"testing"
)

// testLog writes to a test's log until it is closed: a handler may outlive the test, and a test
// that is logged to after its end panics.
type testLog struct {
	mu sync.Mutex
	t  testing.TB // nil once closed
}

func (l *testLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.t != nil {
		l.t.Logf("%s", bytes.TrimSuffix(line, []byte("\n")))
	}
	return len(line), nil
}

func (l *testLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.t = nil
}

func (l *testLog) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{ReplaceAttr: shorten}))
}

// shorten keeps a line readable: it drops the time, and of a stack gives only the panic's place.
func shorten(_ []string, a slog.Attr) slog.Attr {
	switch a.Key {
	case slog.TimeKey:
		return slog.Attr{}
	case "stack":
		if frames := panicSite(a.Value.String()); frames != nil {
			return slog.String("at", frames[0])
		}
	}
	return a
}

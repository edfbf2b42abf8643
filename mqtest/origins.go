package mqtest

import (
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/mq/mq"
)

// origins remembers where subscriptions were made, by their names. A group has several places.
type origins struct {
	mu     sync.Mutex
	stacks map[string][]stack
}

// A stack is deep enough to lead out of the bus.
type stack [12]uintptr

func (o *origins) record(subscription string) {
	var s stack
	runtime.Callers(2, s[:])
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.stacks == nil {
		o.stacks = make(map[string][]stack)
	}
	if !slices.Contains(o.stacks[subscription], s) {
		o.stacks[subscription] = append(o.stacks[subscription], s)
	}
}

// find returns the lines that made a subscription, and whether one of them called Pull.
func (o *origins) find(subscription string) (lines []string, pulled bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, s := range o.stacks[subscription] {
		frames := runtime.CallersFrames(s[:])
		frame, more := frames.Next()
		for ; more && inBus(frame.Function); frame, more = frames.Next() {
			pulled = pulled || strings.HasSuffix(frame.Function, ".Pull")
		}
		if line := shortPath(frame.File) + ":" + strconv.Itoa(frame.Line); !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines, pulled
}

var busPackage = reflect.TypeFor[mq.MQ]().PkgPath()

// inBus reports whether a function, named as in a stack trace, is the bus's own.
func inBus(function string) bool {
	rest, ok := strings.CutPrefix(function, busPackage)
	return ok && (strings.HasPrefix(rest, ".") || strings.HasPrefix(rest, "/mqtest.") || strings.HasPrefix(rest, "/internal/"))
}

// shortPath leaves out the test's own directory.
func shortPath(path string) string {
	dir, err := os.Getwd()
	if err != nil {
		return path
	}
	return strings.TrimPrefix(path, filepath.ToSlash(dir)+"/")
}

// panicSite returns the frames of a printed stack that lie between the panic and the bus.
func panicSite(trace string) (frames []string) {
	const most = 8
	lines := strings.Split(trace, "\n") // a heading, then each function with its place below it
	for i := 1; i+1 < len(lines) && len(frames) < most; i += 2 {
		function := lines[i][:max(0, strings.LastIndexByte(lines[i], '('))]
		place, _, _ := strings.Cut(strings.TrimSpace(lines[i+1]), " +0x")
		pkg, _, _ := strings.Cut(function, ".")
		switch {
		case inBus(function) && frames != nil:
			return frames
		case inBus(function), slices.Contains([]string{"panic", "runtime", "runtime/debug", "reflect", "testing"}, pkg):
		default:
			frames = append(frames, shortPath(place)+" in "+function[strings.LastIndexByte(function, '/')+1:])
		}
	}
	return frames
}

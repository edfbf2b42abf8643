package mqtest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/mqtest"
)

// standIn is a test whose failures are results. A method that it lacks panics.
type standIn struct {
	testing.TB
	ctx context.Context

	mu       sync.Mutex
	failures []string
	logs     []string
	cleanups []func()
}

// run treats test as package testing would.
func run(test func(t testing.TB)) *standIn {
	ctx, cancel := context.WithCancel(context.Background())
	s := &standIn{ctx: ctx}
	isolate(func() { test(s) })
	cancel()
	for _, cleanup := range slices.Backward(s.cleanups) {
		isolate(cleanup)
	}
	return s
}

// runBus is run, in a bubble and with a bus.
func runBus(t *testing.T, test func(bus *mqtest.Bus), opts ...mq.Option) (s *standIn) {
	t.Helper()
	synctest.Test(t, func(*testing.T) {
		s = run(func(t testing.TB) { test(mqtest.New(t, opts...)) })
	})
	return s
}

// isolate lets f call Goexit.
func isolate(f func()) {
	var wg sync.WaitGroup
	wg.Go(f)
	wg.Wait()
}

func (s *standIn) Helper()                           {}
func (s *standIn) Context() context.Context          { return s.ctx }
func (s *standIn) Cleanup(f func())                  { s.cleanups = append(s.cleanups, f) }
func (s *standIn) Logf(format string, args ...any)   { s.note(&s.logs, format, args) }
func (s *standIn) Errorf(format string, args ...any) { s.note(&s.failures, format, args) }
func (s *standIn) Failed() bool                      { return s.text(&s.failures) != "" }
func (s *standIn) log() string                       { return s.text(&s.logs) }

func (s *standIn) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}

func (s *standIn) note(to *[]string, format string, args []any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*to = append(*to, fmt.Sprintf(format, args...))
}

func (s *standIn) text(from *[]string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(*from, "\n")
}

func (s *standIn) passed(t *testing.T) {
	t.Helper()
	assert.Empty(t, s.failures)
}

// failedWith checks that there was one failure, which has all the parts, and returns it.
func (s *standIn) failedWith(t *testing.T, parts ...string) string {
	t.Helper()
	require.Len(t, s.failures, 1)
	t.Log(s.failures[0])
	for _, part := range parts {
		assert.Contains(t, s.failures[0], part)
	}
	return s.failures[0]
}

// nextLine returns the place of the line below its call.
func nextLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d", file[strings.LastIndexByte(file, '/')+1:], line+1)
}

// must returns v. The calls that it wraps fail only if the test is wrong.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

type Order struct {
	ID    int
	Items []string
}

var (
	errDeclined = errors.New("card declined")
	errDown     = errors.New("broker is down")
)

func values[T any](msgs []mq.Message[T]) []T {
	var all []T
	for _, msg := range msgs {
		all = append(all, msg.Value)
	}
	return all
}

func untilCancelled(ctx context.Context, _ Order) error {
	<-ctx.Done()
	return ctx.Err()
}

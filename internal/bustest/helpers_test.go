package bustest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

const (
	ms = time.Millisecond

	// plenty is a capacity that a test does not reach.
	plenty = 1 << 30

	numbers mq.Topic[int] = "n"
)

var errBoom = errors.New("boom")

type (
	userCreated struct{ Name string }
	userDeleted struct{ Name string }

	// basket has every kind of mutable part.
	basket struct {
		Items []string
		Count map[string]int
		Owner *userCreated
	}
)

func fullBasket() basket {
	return basket{[]string{"tea"}, map[string]int{"tea": 1}, &userCreated{"ann"}}
}

func (b basket) spoil() { b.Items[0], b.Count["tea"], b.Owner.Name = "spoilt", -1, "spoilt" }

// inBubble runs a subtest on fake time.
func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// testBus is a bus whose lower-case methods fail the test on an error.
type testBus struct {
	*mq.MQ
	t   *testing.T
	log recorder.Log
}

// newBus returns a bus that is closed after the test, when every message must be accounted for.
func newBus(t *testing.T, opts ...mq.Option) *testBus {
	m := &testBus{t: t}
	logger := mq.WithLogger(m.log.Logger())
	m.MQ = mq.NewMQ(append([]mq.Option{logger}, opts...)...)
	t.Cleanup(func() {
		_ = m.Close() // many tests leave a backlog behind
		s := m.Stats()
		assert.Equal(t, s.Accepted, s.Acknowledged+s.DeadLettered+s.Dropped+s.HandedBack, "the books of %+v", s)
	})
	return m
}

func (m *testBus) subscribe(pattern string, handler any, opts ...mq.SubscribeOption) *mq.Subscription {
	m.t.Helper()
	sub, err := m.Subscribe(pattern, handler, opts...)
	require.NoError(m.t, err)
	return sub
}

func (m *testBus) publish(topic string, v any, opts ...mq.PublishOption) {
	if err := m.Publish(topic, v, opts...); err != nil {
		m.t.Helper()
		require.NoError(m.t, err)
	}
}

// count publishes the numbers from 0 to n-1.
func (m *testBus) count(topic string, n int, opts ...mq.PublishOption) {
	m.t.Helper()
	for i := range n {
		m.publish(topic, i, opts...)
	}
}

// publishAside starts a publish, and returns once it has ended or has to wait.
func (m *testBus) publishAside(topic string, v any) <-chan error {
	return aside(func() error { return m.Publish(topic, v) })
}

func (m *testBus) settle() {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 24*time.Hour)
	defer cancel()
	require.NoError(m.t, m.Wait(ctx))
}

// letters returns the stored dead letters, once the bus has settled.
func (m *testBus) letters() []*mq.DeadLetter {
	m.t.Helper()
	m.settle()
	letters, err := m.ListDeadLetters(context.Background(), "", 0)
	require.NoError(m.t, err)
	return letters
}

func (m *testBus) onlyLetter() *mq.DeadLetter {
	m.t.Helper()
	letters := m.letters()
	require.Len(m.t, letters, 1)
	return letters[0]
}

// logged returns the log's lines that contain text.
func (m *testBus) logged(text string) []string {
	return slices.DeleteFunc(m.log.All(), func(line string) bool { return !strings.Contains(line, text) })
}

// leftovers closes the bus, which must have some.
func (m *testBus) leftovers() []*mq.DeadLetter {
	m.t.Helper()
	return undelivered(m.t, m.Close())
}

func undelivered(t *testing.T, err error) []*mq.DeadLetter {
	t.Helper()
	var left *mq.UndeliveredError
	require.ErrorAs(t, err, &left)
	return left.Messages
}

// A listener is a subscription that notes what its handler is given.
type listener[T any] struct {
	*mq.Subscription
	recorder.List[T]
	m *testBus
}

func listen[T any](m *testBus, pattern string, opts ...mq.SubscribeOption) *listener[T] {
	m.t.Helper()
	l := &listener[T]{m: m}
	l.Subscription = m.subscribe(pattern, l.Add, opts...)
	return l
}

// got returns what has been heard, once the bus has settled.
func (l *listener[T]) got() []T {
	l.m.t.Helper()
	l.m.settle()
	return l.All()
}

func (l *listener[T]) only() T {
	l.m.t.Helper()
	got := l.got()
	require.Len(l.m.t, got, 1)
	return got[0]
}

// A turnstile listens to numbers, and each call then waits to be let through or cancelled.
type turnstile struct {
	listener[int]
	pass chan struct{}
}

func newTurnstile(m *testBus, pattern string, opts ...mq.SubscribeOption) *turnstile {
	m.t.Helper()
	s := &turnstile{listener: listener[int]{m: m}, pass: make(chan struct{})}
	s.Subscription = m.subscribe(pattern, func(ctx context.Context, n int) error {
		s.Add(n)
		select {
		case <-s.pass:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}, opts...)
	return s
}

// step lets one call through, and waits for what follows from it.
func (s *turnstile) step() {
	s.pass <- struct{}{}
	synctest.Wait()
}

func (s *turnstile) open() { close(s.pass) }

// started returns the numbers whose calls have begun.
func (s *turnstile) started() []int {
	synctest.Wait()
	return s.All()
}

// aside starts f, and returns once it has ended or has to wait.
func aside(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	synctest.Wait()
	return result
}

func hasEnded(sub *mq.Subscription) bool {
	synctest.Wait()
	select {
	case <-sub.Done():
		return true
	default:
		return false
	}
}

func elapsed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	t.Cleanup(cancel)
	return ctx
}

func rejectAll(any) error { return mq.Reject(errBoom) }

func retryEvery(d time.Duration) mq.DefaultOption { return mq.WithBackoff(mq.Steps(d)) }

func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

func pluck[T, U any](all []T, part func(T) U) []U {
	var parts []U
	for _, v := range all {
		parts = append(parts, part(v))
	}
	return parts
}

func numbersIn(letters []*mq.DeadLetter) []int {
	return pluck(letters, func(l *mq.DeadLetter) int { return l.Value.(int) })
}

// A gauge records the most calls that were ever in progress at once.
type gauge struct {
	mu        sync.Mutex
	now, peak int
}

// hold is a call that takes d.
func (g *gauge) hold(d time.Duration) {
	g.move(1)
	time.Sleep(d)
	g.move(-1)
}

func (g *gauge) move(by int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += by
	g.peak = max(g.peak, g.now)
}

func errorOf[T any](_ T, err error) error { return err }

func roomFor(messages int) mq.DefaultOption { return mq.WithCapacity(messages, plenty) }

func onAGoroutine(ctx context.Context, f func(context.Context) error) error {
	result := make(chan error)
	go func() { result <- f(ctx) }()
	return <-result
}

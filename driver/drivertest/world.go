package drivertest

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/recorder"
)

const (
	patience = time.Minute // for any one thing to happen, on a loaded machine
	poll     = 5 * time.Millisecond
)

// A world is one case's namespace, in which each bus stands for a process.
type world struct {
	*testing.T
	Harness
	broker    Broker
	namespace string
	memory    *mq.MQ // without a driver, the one bus that all processes share
}

func newWorld(t *testing.T, h Harness, broker Broker) *world {
	w := &world{T: t, Harness: h, broker: broker}
	w.enter("t" + strings.ToLower(rand.Text()[:15]))
	return w
}

func (w *world) enter(namespace string) {
	w.namespace = namespace
	if w.broker.Remove != nil {
		w.Cleanup(func() { assert.NoError(w, w.broker.Remove(namespace), "removing the namespace") })
	}
}

func (w *world) inMemory() bool { return w.Open == nil }

func (w *world) needDriver() {
	if w.inMemory() {
		w.Skip("applies only to a driver")
	}
}

// ctx returns a context for one step.
func (w *world) ctx() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	w.Cleanup(cancel)
	return ctx
}

// connect opens a driver, which the caller closes.
func (w *world) connect(url string) driver.Driver {
	w.Helper()
	w.needDriver()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel() // a driver must outlive the context that it was opened with
	d, err := w.Open(ctx, url, w.namespace)
	require.NoError(w, err, "opening the driver")
	return d
}

// driver opens a driver for the rest of the case.
func (w *world) driver() driver.Driver {
	w.Helper()
	d := w.connect(w.broker.URL)
	w.Cleanup(func() { assert.NoError(w, d.Close(), "closing the driver") })
	return d
}

// bus starts a process.
func (w *world) bus() *mq.MQ {
	w.Helper()
	if !w.inMemory() {
		return w.newBus(mq.WithDriver(w.connect(w.broker.URL)))
	}
	if w.memory == nil {
		w.memory = w.newBus()
	}
	return w.memory
}

func (w *world) newBus(opts ...mq.Option) *mq.MQ {
	logger := slog.New(slog.NewTextHandler(w.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	m := mq.NewMQ(slices.Concat([]mq.Option{mq.WithLogger(logger)}, w.Options, opts)...)
	w.Cleanup(func() {
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		_ = m.Shutdown(ctx) // a case that cares has closed it
	})
	return m
}

// fragileURL returns a way to the broker, and a function that cuts it, or nil if nothing can.
func (w *world) fragileURL() (string, func()) {
	if w.broker.Cut != nil {
		return w.broker.URL, func() { w.broker.Cut(w.namespace) }
	}
	url, proxy := w.proxiedURL()
	if proxy == nil {
		return url, nil
	}
	return url, proxy.Cut
}

// proxiedURL returns a way to the broker, and the proxy on it, or nil unless that is by TCP.
func (w *world) proxiedURL() (string, *proxy) {
	u, err := url.Parse(w.broker.URL)
	if err != nil || u.Port() == "" {
		return w.broker.URL, nil
	}
	proxy := newProxy(w, u.Host)
	u.Host = proxy.Addr()
	return u.String(), proxy
}

// fragileBus starts a process whose connections can be cut.
func (w *world) fragileBus(opts ...mq.Option) (m *mq.MQ, cut func()) {
	w.Helper()
	url, cut := w.fragileURL()
	if cut == nil {
		w.Skip("there is no connection to cut")
	}
	return w.newBus(append(opts, mq.WithDriver(w.connect(url)))...), cut
}

func (w *world) subscribe(m *mq.MQ, pattern string, handler any, opts ...mq.SubscribeOption) *mq.Subscription {
	w.Helper()
	sub, err := m.Subscribe(pattern, handler, opts...)
	require.NoError(w, err, "subscribing to %q", pattern)
	return sub
}

func (w *world) publish(m *mq.MQ, topic string, v any, opts ...mq.PublishOption) {
	w.Helper()
	require.NoError(w, m.Publish(topic, v, opts...), "publishing on %q", topic)
}

// publishRange publishes the numbers from and up to another on the topic "t", with one key.
func (w *world) publishRange(m *mq.MQ, from, to int) {
	w.Helper()
	require.NoError(w, mq.Topic[int]("t").PublishBatch(w.ctx(), m, upTo(to)[from:], mq.WithKey("k")))
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// leave ends a group's member and, on a driver, its process.
func (w *world) leave(m *mq.MQ, member *mq.Subscription) {
	w.Helper()
	require.NoError(w, member.Unsubscribe())
	w.ended(member)
	if !w.inMemory() {
		require.NoError(w, m.Shutdown(w.ctx()))
	}
}

func (w *world) ended(sub *mq.Subscription) {
	w.Helper()
	select {
	case <-sub.Done():
	case <-time.After(patience):
		w.Fatalf("after %v, the subscription %q has not ended", patience, sub.Name())
	}
}

// until waits for a condition.
func (w *world) until(what string, met func() bool) {
	w.Helper()
	for deadline := time.Now().Add(patience); !met(); time.Sleep(poll) {
		if time.Now().After(deadline) {
			w.Fatalf("waited %v in vain until %s", patience, what)
		}
	}
}

// await returns all that handlers have recorded, once that is at least n.
func await[T any](w *world, seen *recorder.List[T], n int) []T {
	w.Helper()
	for deadline := time.Now().Add(patience); seen.Len() < n; time.Sleep(poll) {
		if time.Now().After(deadline) {
			w.Fatalf("after %v, handlers have seen %d of %d messages", patience, seen.Len(), n)
		}
	}
	return seen.All()
}

package mqdebug

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/memdriver"
)

// A fixture is a bus and its page.
type fixture struct {
	*mq.MQ
	t    testing.TB
	page http.Handler
}

func newFixture(t testing.TB, opts ...mq.Option) *fixture {
	m := mq.NewMQ(append(opts, mq.WithLogger(slog.New(slog.DiscardHandler)))...)
	t.Cleanup(func() { _ = m.Shutdown(t.Context()) }) // drops what the test has left
	return &fixture{m, t, Handler(m, WithValues(), WithActions())}
}

// inMemory runs a test on fake time.
func inMemory(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t)) })
}

// everywhere runs a test on fake time, in memory and on a driver.
func everywhere(t *testing.T, test func(*testing.T, *fixture)) {
	t.Run("in memory", func(t *testing.T) { inMemory(t, test) })
	t.Run("on a driver", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			test(t, newFixture(t, mq.WithDriver(memdriver.New(memdriver.Config{}).Connect())))
		})
	})
}

func (f *fixture) subscribe(name, pattern string, handler any, opts ...mq.SubscribeOption) *mq.Subscription {
	f.t.Helper()
	sub, err := f.Subscribe(pattern, handler, append(opts, mq.WithGroup(name))...)
	require.NoError(f.t, err)
	return sub
}

func (f *fixture) publish(topic string, v any, opts ...mq.PublishOption) {
	f.t.Helper()
	require.NoError(f.t, f.Publish(topic, v, opts...))
}

func reject(any) error      { return mq.Reject(errors.New("broken")) }
func retryLater(any) error  { return mq.RetryAfter(time.Hour, errors.New("busy")) }
func acknowledge(any) error { return nil }

func (f *fixture) send(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	f.page.ServeHTTP(w, r)
	return w
}

// request lets a second pass first, in which the bus settles and the last sample grows stale.
func (f *fixture) request(method, query string) *httptest.ResponseRecorder {
	time.Sleep(time.Second)
	return f.send(httptest.NewRequest(method, "/some/prefix?"+query, nil))
}

func decode[T any](t testing.TB, w *httptest.ResponseRecorder) (v T) {
	t.Helper()
	require.Equal(t, http.StatusOK, w.Code, w.Body)
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &v))
	return v
}

func get[T any](f *fixture, query string) T {
	f.t.Helper()
	return decode[T](f.t, f.request(http.MethodGet, query))
}

func (f *fixture) letters(query string) []letter {
	f.t.Helper()
	return get[lettersView](f, "json=letters&"+query).Letters
}

func (f *fixture) act(query string) int {
	f.t.Helper()
	return decode[outcome](f.t, f.request(http.MethodPost, query)).Done
}

func each[T, U any](all []T, of func(T) U) []U {
	parts := make([]U, len(all))
	for i, v := range all {
		parts[i] = of(v)
	}
	return parts
}

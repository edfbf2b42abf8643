package middleware_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/middleware"
)

var errBroken = errors.New("broken")

// bus fails its test on any error.
type bus struct {
	*mq.MQ
	t *testing.T
}

func newBus(t *testing.T, opts ...mq.Option) bus {
	m := mq.NewMQ(append(opts, mq.WithLogger(slog.New(slog.DiscardHandler)))...)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	return bus{m, t}
}

func (b bus) subscribe(pattern string, handler any, opts ...mq.SubscribeOption) *mq.Subscription {
	b.t.Helper()
	sub, err := b.Subscribe(pattern, handler, opts...)
	require.NoError(b.t, err)
	return sub
}

// publish sends v on the topic "t".
func (b bus) publish(v any, opts ...mq.PublishOption) {
	b.t.Helper()
	require.NoError(b.t, b.Publish("t", v, opts...))
}

func (b bus) settle() {
	b.t.Helper()
	require.NoError(b.t, b.Wait(context.Background()))
}

// bubble runs a subtest in fake time.
func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestAnInvalidArgumentFailsSubscribe(t *testing.T) {
	for problem, mw := range map[string]mq.Middleware{
		"Audit: the logger is nil":            middleware.Audit(nil),
		"AuditTo: the function is nil":        middleware.AuditTo(nil),
		"Dedupe: the window must be positive": middleware.Dedupe(0),
		"Throttle: the limiter is nil":        middleware.Throttle(nil),
	} {
		_, err := newBus(t).Subscribe("t", func(int) {}, mq.WithMiddleware(mw))
		require.ErrorIs(t, err, mq.ErrBadSubscription)
		require.ErrorContains(t, err, problem)
	}
}

package bustest

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

// around makes middleware of a function.
func around(f func(context.Context, mq.Message[any], mq.Handler) error) mq.Middleware {
	return func(next mq.Handler) mq.Handler {
		return func(ctx context.Context, msg mq.Message[any]) error { return f(ctx, msg, next) }
	}
}

func tracing(trace *recorder.List[string], name string) mq.Middleware {
	return around(func(ctx context.Context, msg mq.Message[any], next mq.Handler) error {
		trace.Add(name)
		defer trace.Add("/" + name)
		return next(ctx, msg)
	})
}

func TestMiddlewareAddsUpWithTheBusOutermost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var in, out recorder.List[string]
		m := newBus(t,
			mq.WithMiddleware(tracing(&in, "a"), tracing(&in, "b")), mq.WithMiddleware(tracing(&in, "c")),
			mq.WithPublishMiddleware(tracing(&out, "a")), mq.WithPublishMiddleware(tracing(&out, "b")))
		m.subscribe("a", in.Add, mq.WithMiddleware(tracing(&in, "own")))
		m.subscribe("b", in.Add, mq.WithMiddleware(tracing(&in, "another's")))
		m.publish("a", "handler")
		m.settle()
		assert.Equal(t, []string{"a", "b", "c", "own", "handler", "/own", "/c", "/b", "/a"}, in.All())
		assert.Equal(t, []string{"a", "b", "/b", "/a"}, out.All())
	})
}

func TestMiddlewareChangesWhatTheHandlerGets(t *testing.T) {
	type user struct{}
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		other := listen[mq.Message[int]](m, "n")
		calls := 0
		m.subscribe("n", func(ctx context.Context, msg mq.Message[int64]) {
			calls++
			assert.Equal(t, []any{"ann", "v", int64(42)}, []any{ctx.Value(user{}), msg.Header("h"), msg.Value})
		}, mq.WithMiddleware(around(func(ctx context.Context, msg mq.Message[any], next mq.Handler) error {
			msg.Meta, msg.Value = msg.WithHeader("h", "v"), 2*msg.Value.(int64)
			return next(context.WithValue(ctx, user{}, "ann"), msg)
		})))
		m.publish("n", 21)
		assert.Empty(t, other.only().Header("h"))
		assert.Equal(t, 1, calls)
	})
}

func TestMiddlewareDecidesTheOutcome(t *testing.T) {
	for name, c := range map[string]struct {
		decide func(context.Context, mq.Message[any], mq.Handler) error
		calls  int
		letter string
	}{
		"passing on": {func(ctx context.Context, msg mq.Message[any], next mq.Handler) error { return next(ctx, msg) }, 5, "boom"},
		"skipping":   {func(context.Context, mq.Message[any], mq.Handler) error { return nil }, 0, ""},
		"rejecting": {func(ctx context.Context, msg mq.Message[any], next mq.Handler) error {
			return mq.Reject(next(ctx, msg))
		}, 1, "boom"},
		"a wrong type": {func(ctx context.Context, msg mq.Message[any], next mq.Handler) error {
			return next(ctx, mq.Message[any]{Meta: msg.Meta, Value: "text"})
		}, 0, "string"},
		"no value": {func(ctx context.Context, _ mq.Message[any], next mq.Handler) error {
			return next(ctx, mq.Message[any]{})
		}, 0, "nil"},
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t, mq.WithMiddleware(around(c.decide)))
			calls := 0
			m.subscribe("n", func(int) error { calls++; return errBoom })
			require.NoError(t, numbers.Publish(t.Context(), m.MQ, 1))
			if c.letter == "" {
				assert.Empty(t, m.letters())
			} else {
				assert.ErrorContains(t, m.onlyLetter().Err, c.letter)
			}
			assert.Equal(t, c.calls, calls)
		})
	}
}

func TestMiddlewareIsForSingleMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var trace recorder.List[string]
		option := mq.WithMiddleware(tracing(&trace, "a"))
		m := newBus(t, option)
		l := listenToBatches(m, nil)
		m.publish("n", 0)
		assert.Len(t, l.got(), 1)
		assert.Empty(t, trace.All())
		assert.ErrorContains(t, errorOf(numbers.Pull(m.MQ, option)), "WithMiddleware")
	})
}

func TestPublishMiddlewareRewritesOrRefusesEveryKindOfPublish(t *testing.T) {
	type tenant struct{}
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithPublishMiddleware(around(func(ctx context.Context, msg mq.Message[any], next mq.Handler) error {
			if msg.Value == -1 {
				return errBoom
			}
			msg.Meta = msg.WithHeader("id", msg.ID())
			msg.Topic, msg.Key, msg.Value = ctx.Value(tenant{}).(string)+"."+msg.Topic, "k", userCreated{"ann"}
			return next(ctx, msg)
		})))
		l := listen[mq.Message[userCreated]](m, "acme.n")
		ctx := context.WithValue(t.Context(), tenant{}, "acme")
		require.NoError(t, m.PublishContext(ctx, "n", 1))
		require.NoError(t, numbers.Publish(ctx, m.MQ, 1))
		require.NoError(t, numbers.PublishBatch(ctx, m.MQ, upTo(2)))
		assert.ErrorIs(t, m.PublishContext(ctx, "n", -1), errBoom)
		assert.ErrorIs(t, numbers.PublishBatch(ctx, m.MQ, []int{1, -1}), errBoom)

		require.Len(t, l.got(), 4)
		for _, msg := range l.got() {
			assert.Equal(t, []string{"k", "bustest.userCreated", msg.ID()}, []string{msg.Key, msg.Type(), msg.Header("id")})
		}
	})
}

func TestPublishMiddlewareMayPublishAndSeesErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m *testBus
		m = newBus(t, mq.WithPublishMiddleware(around(func(ctx context.Context, msg mq.Message[any], next mq.Handler) error {
			err := next(ctx, msg)
			if msg.Topic != "audit" {
				assert.NoError(t, m.PublishContext(ctx, "audit", err == nil))
			}
			return err
		})))
		audit, l := listen[bool](m, "audit"), listen[int](m, "n")
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(2)))
		assert.ErrorIs(t, m.Publish("nobody", 1, mq.WithMandatory()), mq.ErrNoRoute)
		assert.Equal(t, []bool{true, true, false}, audit.got())
		assert.Equal(t, upTo(2), l.got())
	})
}

func TestMiddlewareThatReturnsNoHandlerIsRefused(t *testing.T) {
	broken := func(mq.Handler) mq.Handler { return nil }
	assert.ErrorContains(t, errorOf(newBus(t).Subscribe("n", func(int) {}, mq.WithMiddleware(broken))), "WithMiddleware")
	assert.Contains(t, panicOf(func() { mq.NewMQ(mq.WithPublishMiddleware(broken)) }), "WithPublishMiddleware")
}

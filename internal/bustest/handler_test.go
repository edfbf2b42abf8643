package bustest

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

type (
	declaredHandler[T any]        func(T) error
	declaredMessageHandler[T any] func(context.Context, mq.Message[T]) error
)

// checkShapes sends v through both APIs to a handler of T of each shape.
func checkShapes[T any](t *testing.T, v T) {
	var seen *recorder.List[T]
	note := func(v T) error { seen.Add(v); return errBoom }
	for _, c := range []struct {
		handler any
		fails   bool
	}{
		{func(v T) { _ = note(v) }, false},
		{func(_ context.Context, v T) { _ = note(v) }, false},
		{func(msg mq.Message[T]) { _ = note(msg.Value) }, false},
		{func(_ context.Context, msg mq.Message[T]) { _ = note(msg.Value) }, false},
		{func(v T) error { _ = note(v); return nil }, false},
		{note, true},
		{func(_ context.Context, v T) error { return note(v) }, true},
		{func(msg mq.Message[T]) error { return note(msg.Value) }, true},
		{func(_ context.Context, msg mq.Message[T]) error { return note(msg.Value) }, true},
		{mq.Func(func(_ context.Context, v T) error { return note(v) }), true},
		{declaredHandler[T](note), true},
		{declaredMessageHandler[T](func(_ context.Context, msg mq.Message[T]) error { return note(msg.Value) }), true},
	} {
		inBubble(t, fmt.Sprintf("%T", c.handler), func(t *testing.T) {
			seen = new(recorder.List[T])
			m := newBus(t, mq.WithMaxAttempts(1))
			m.subscribe("a", c.handler)
			m.publish("a", v)
			require.NoError(t, mq.Topic[T]("a").Publish(t.Context(), m.MQ, v))
			assert.Equal(t, c.fails, len(m.letters()) == 2)
			assert.Equal(t, []T{v, v}, seen.All())
		})
	}
}

func TestEveryHandlerShape(t *testing.T) {
	checkShapes(t, 7)
	checkShapes(t, "text")
	checkShapes(t, []byte("bytes"))
	checkShapes(t, struct{}{})
	checkShapes(t, userCreated{"ann"})
	checkShapes(t, &userCreated{"ann"})
	checkShapes(t, fullBasket())
	checkShapes(t, map[string]int{"a": 1})
	checkShapes[any](t, userCreated{"ann"})
	checkShapes[fmt.Stringer](t, time.Second)
}

func TestABadHandlerIsShownTheRightForms(t *testing.T) {
	for _, handler := range []any{
		nil,
		(func(int))(nil),
		mq.Func[int](nil),
		42,
		"handler",
		new(func(int)),
		func() {},
		func(context.Context) {},
		func(int, int) {},
		func(int, context.Context) {},
		func(context.Context, int, int) {},
		func(...int) {},
		func(context.Context, ...int) {},
		func(int) bool { return true },
		func(int) *mq.PanicError { return nil },
		func(int) (int, error) { return 0, nil },
		func(*mq.Message[int]) {},
		func([]mq.Message[int]) {},
		func(mq.Meta) {},
	} {
		inBubble(t, fmt.Sprintf("%T", handler), func(t *testing.T) {
			m := newBus(t)
			sub, err := m.Subscribe("a", handler)
			assert.Nil(t, sub)
			assert.ErrorIs(t, err, mq.ErrBadSubscription)
			assert.ErrorContains(t, err, "func(context.Context, T) error")
			assert.Empty(t, m.Stats().Subscriptions)
		})
	}
}

func TestTheTypedAPIRefusesANilHandler(t *testing.T) {
	m := newBus(t)
	assert.ErrorIs(t, errorOf(numbers.Subscribe(m.MQ, nil)), mq.ErrBadSubscription)
	assert.ErrorIs(t, errorOf(numbers.SubscribeBatch(m.MQ, nil)), mq.ErrBadSubscription)
}

func TestBothAPIsKeepOneOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		reflected := listen[int](m, "#")
		var typed recorder.List[int]
		_, err := mq.Topic[int]("*").Subscribe(m.MQ, func(_ context.Context, msg mq.Message[int]) error {
			typed.Add(msg.Value)
			return nil
		})
		require.NoError(t, err)
		for i := range 1000 {
			switch i / 5 % 4 {
			case 0:
				m.publish("n", i)
			case 1:
				require.NoError(t, numbers.Publish(t.Context(), m.MQ, i))
			case 2:
				require.NoError(t, mq.Topic[*int]("n").Publish(t.Context(), m.MQ, &i))
			default:
				require.NoError(t, mq.Topic[any]("n").Publish(t.Context(), m.MQ, i))
			}
		}
		assert.Equal(t, upTo(1000), reflected.got())
		assert.Equal(t, upTo(1000), typed.All())
	})
}

func TestMixedTypesKeepOneOrderAndEachItsOwnFate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		all, created := listen[any](m, "#"), listen[userCreated](m, "user", mq.WithGroup("created"))
		var want []any
		for i := range 100 {
			name := fmt.Sprint(i)
			want = append(want, userCreated{name}, userDeleted{name}, &userCreated{name}, fullBasket())
			m.publish("user", userCreated{name})
			m.publish("user", userDeleted{name})
			m.publish("user", &userCreated{name})
			require.NoError(t, mq.Topic[basket]("basket").Publish(t.Context(), m.MQ, fullBasket()))
		}
		assert.Equal(t, want, all.got())
		assert.Len(t, created.got(), 200)
		assert.Len(t, m.letters(), 100)
	})
}

func TestAHandlersContextIsTheSubscriptions(t *testing.T) {
	type whose struct{}
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		calls := 0
		m.subscribe("a", func(ctx context.Context, msg mq.Message[int]) {
			time.Sleep(time.Minute)
			_, limited := ctx.Deadline()
			assert.False(t, limited)
			assert.NoError(t, ctx.Err())
			assert.Equal(t, "subscriber", ctx.Value(whose{}))
			assert.Equal(t, "t-1", msg.Header("trace"))
			calls++
		}, mq.WithContext(context.WithValue(t.Context(), whose{}, "subscriber")))
		m.subscribe("a", func(ctx context.Context, _ int) { assert.Nil(t, ctx.Value(whose{})) })

		ctx := context.WithValue(within(t, time.Second), whose{}, "publisher")
		require.NoError(t, m.PublishContext(ctx, "a", 1, mq.WithHeader("trace", "t-1")))
		m.settle()
		assert.Equal(t, 1, calls)
	})
}

func TestAHandlerMayUseItsBus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		var inner recorder.List[int]
		m.subscribe("outer", func(ctx context.Context, n int) {
			sub, err := m.Subscribe("inner", inner.Add)
			assert.NoError(t, err)
			assert.NoError(t, m.Publish("inner", n))
			assert.NoError(t, sub.Unsubscribe())
			<-sub.Done()
			assert.Equal(t, 1, m.Stats().InFlight)
			assert.NoError(t, errorOf(m.ListDeadLetters(ctx, "", 0)))
		})
		m.count("outer", 3)
		m.settle()
		assert.Equal(t, upTo(3), inner.All())
	})
}

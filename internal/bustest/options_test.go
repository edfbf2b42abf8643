package bustest

import (
	"context"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/matcher"
)

func panicOf(f func()) (text string) {
	defer func() { text = fmt.Sprint(recover()) }()
	f()
	return
}

func TestAnInvalidOptionIsNamed(t *testing.T) {
	var noContext context.Context
	for _, c := range []struct {
		name   string
		option any
	}{
		{"WithConcurrency", mq.WithConcurrency(0)},
		{"WithConcurrency", mq.WithConcurrency(-1)},
		{"WithMaxAttempts", mq.WithMaxAttempts(0)},
		{"WithBackoff", mq.WithBackoff(nil)},
		{"WithBackoff", mq.WithBackoff(mq.Steps())},
		{"WithBackoff", mq.WithBackoff(mq.Steps(time.Second, -1))},
		{"WithBackoff", mq.WithBackoff(mq.Exponential(0, time.Second))},
		{"WithBackoff", mq.WithBackoff(mq.Exponential(time.Minute, time.Second))},
		{"WithTimeout", mq.WithTimeout(-1)},
		{"WithCapacity", mq.WithCapacity(0, 1)},
		{"WithCapacity", mq.WithCapacity(1, -1)},
		{"WithOverflow", mq.WithOverflow(99)},
		{"WithBatch", mq.WithBatch(0, 1, 0)},
		{"WithBatch", mq.WithBatch(1, 0, 0)},
		{"WithBatch", mq.WithBatch(1, 1, -1)},
		{"WithLease", mq.WithLease(0)},
		{"WithContext", mq.WithContext(noContext)},
		{"WithObserver", mq.WithObserver(nil)},
		{"WithMiddleware", mq.WithMiddleware(passOn, nil)},
		{"WithTypes", mq.WithTypes(nil)},
		{"WithTypes", mq.WithTypes(1)},
		{"WithTypes", mq.WithTypes(invoiceV1{}, invoiceV2{})},
		{"WithName", mq.WithName("")},
		{"WithGroup", mq.WithGroup("")},
		{"WithFilter", mq.WithFilter(nil)},
		{"WithLogger", mq.WithLogger(nil)},
		{"WithCodec", mq.WithCodec(nil)},
		{"WithSyntax", mq.WithSyntax(matcher.Syntax{Delimiter: "/"})},
		{"WithPublishTimeout", mq.WithPublishTimeout(-1)},
		{"WithPublishMiddleware", mq.WithPublishMiddleware(nil)},
	} {
		inBubble(t, c.name, func(t *testing.T) {
			if opt, ok := c.option.(mq.Option); ok {
				assert.Contains(t, panicOf(func() { mq.NewMQ(opt) }), c.name)
			}
			opt, ok := c.option.(mq.SubscribeOption)
			if !ok {
				return
			}
			m := newBus(t)
			for _, err := range []error{
				errorOf(m.Subscribe("n", func(int) {}, opt)),
				errorOf(numbers.Pull(m.MQ, opt)),
				m.DeclareGroup(t.Context(), "g", "n", opt),
			} {
				assert.ErrorIs(t, err, mq.ErrBadSubscription)
				assert.ErrorContains(t, err, c.name)
			}
			assert.Empty(t, m.Stats().Subscriptions)
		})
	}
}

func TestAnInvalidPublishOptionIsNamed(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		l := listen[int](m, "n")
		for name, opt := range map[string]mq.PublishOption{
			"WithHeader": mq.WithHeader("", "value"),
			"WithID":     mq.WithID(""),
			"WithDelay":  mq.WithDelay(-1),
		} {
			assert.ErrorContains(t, m.Publish("n", 1, opt), name)
			assert.ErrorContains(t, numbers.Publish(t.Context(), m.MQ, 1, opt), name)
			assert.ErrorContains(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(2), opt), name)
		}
		assert.Empty(t, l.got())
	})
}

func TestANilOptionIsRefused(t *testing.T) {
	assert.Contains(t, panicOf(func() { mq.NewMQ(nil) }), "an option is nil")
	assert.ErrorIs(t, errorOf(newBus(t).Subscribe("n", func(int) {}, nil)), mq.ErrBadSubscription)
}

func TestOptionsThatSelectOrNameAreNoDefaults(t *testing.T) {
	for _, opt := range []mq.SubscribeOption{
		mq.WithName("a"), mq.WithGroup("a"), mq.WithPatterns("a"), mq.WithFilter(func(mq.Meta) bool { return true }),
	} {
		assert.NotImplements(t, (*mq.Option)(nil), opt)
	}
}

func TestTheLastOptionWinsOverTheBusDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithMaxAttempts(9), mq.WithMaxAttempts(2))
		fail := func(int) error { return errBoom }
		m.subscribe("n", fail, mq.WithName("own"), mq.WithMaxAttempts(9), mq.WithMaxAttempts(3))
		m.subscribe("n", fail, mq.WithName("default"))
		m.publish("n", 1)
		attempts := make(map[string]int)
		for _, l := range m.letters() {
			attempts[l.Subscription] = l.Attempt
		}
		assert.Equal(t, map[string]int{"own": 3, "default": 2}, attempts)
	})
}

func TestTheLargestSettingsDoNotOverflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithPublishTimeout(math.MaxInt64), mq.WithCapacity(math.MaxInt, math.MaxInt),
			mq.WithConcurrency(math.MaxInt), mq.WithMaxAttempts(math.MaxInt), mq.WithTimeout(math.MaxInt64),
			mq.WithBatch(math.MaxInt, math.MaxInt, 0), mq.WithLease(math.MaxInt64))
		for range 2 {
			m.subscribe("relay", func(ctx context.Context, n int) error {
				assert.NoError(t, ctx.Err())
				return m.PublishContext(ctx, "n", n)
			}, mq.WithGroup("g"))
		}
		batches, p := listenToBatches(m, nil), pull(m)
		m.count("relay", 10)
		synctest.Wait()
		deliveries := receive(t, p, math.MaxInt)
		time.Sleep(time.Hour)
		for _, d := range deliveries {
			require.NoError(t, d.Extend(math.MaxInt64))
			time.Sleep(time.Hour)
			require.NoError(t, d.Ack())
		}
		assert.NotEmpty(t, batches.got())
		assert.EqualValues(t, 30, m.Stats().Acknowledged)
	})
}

func TestANameIsUniqueAmongLiveSubscriptions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		first := listen[int](m, "a", mq.WithName("mailer"))
		for _, opt := range []mq.SubscribeOption{mq.WithName("mailer"), mq.WithGroup("mailer")} {
			_, err := m.Subscribe("b", func(int) {}, opt)
			assert.ErrorIs(t, err, mq.ErrBadSubscription)
			assert.ErrorContains(t, err, "mailer")
		}
		require.NoError(t, first.Unsubscribe())
		assert.Equal(t, "mailer", listen[int](m, "b", mq.WithName("mailer")).Name())
		assert.NotEqual(t, listen[int](m, "c").Name(), listen[int](m, "c").Name())
	})
}

func TestAnOwnOptionThatCannotApplyIsRefused(t *testing.T) {
	type options = []mq.SubscribeOption
	batch, lease, concurrency, timeout := mq.WithBatch(1, 1, 0), mq.WithLease(ms), mq.WithConcurrency(2), mq.WithTimeout(ms)
	m := newBus(t, batch, lease, concurrency, timeout, mq.WithTypes(userCreated{}))
	for _, way := range []struct {
		subscribe func(...mq.SubscribeOption) error
		refused   map[string]mq.SubscribeOption
	}{
		{
			func(opts ...mq.SubscribeOption) error { return errorOf(m.Subscribe("n", func(int) {}, opts...)) },
			map[string]mq.SubscribeOption{"WithBatch": batch, "WithLease": lease, "WithTypes": mq.WithTypes(userCreated{})},
		},
		{
			func(opts ...mq.SubscribeOption) error {
				return errorOf(numbers.SubscribeBatch(m.MQ, func(context.Context, []mq.Message[int]) error { return nil }, opts...))
			},
			map[string]mq.SubscribeOption{"WithLease": lease},
		},
		{
			func(opts ...mq.SubscribeOption) error { return errorOf(numbers.Pull(m.MQ, opts...)) },
			map[string]mq.SubscribeOption{"WithBatch": batch, "WithConcurrency": concurrency, "WithTimeout": timeout},
		},
		{
			func(opts ...mq.SubscribeOption) error { return m.DeclareGroup(t.Context(), "g", "n", opts...) },
			map[string]mq.SubscribeOption{"WithLimit": mq.WithLimit(1)},
		},
	} {
		assert.NoError(t, way.subscribe(options{privately, mq.WithPartitions(2)}...), "the bus's defaults, and the drivers' options")
		for name, opt := range way.refused {
			err := way.subscribe(opt)
			assert.ErrorIs(t, err, mq.ErrBadSubscription, name)
			assert.ErrorContains(t, err, name)
		}
	}
}

func TestAWordThatWasMeantAsAWildcardIsLoggedOnce(t *testing.T) {
	for pattern, lines := range map[string]int{
		"orders.>": 1, "orders*": 1, "*paid.eu": 1, "orders.**": 1, "orders#": 1, "orders>": 1, "<html>": 0, "orders/#": 1, "orders/+/paid": 1, "orders.+": 1,
		"orders.*.#": 0, "books.c#": 0, "books.c++": 0, "chat.#general": 0, "a->b": 0, "a..*": 0,
	} {
		m := newBus(t)
		listen[int](m, pattern)
		listen[int](m, "other", mq.WithPatterns(pattern))
		assert.Len(t, m.logged("no wildcard"), lines, pattern)
	}
}

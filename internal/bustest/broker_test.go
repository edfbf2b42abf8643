package bustest

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/memdriver"
	"github.com/mq/mq/internal/recorder"
	"github.com/mq/mq/matcher"
)

var (
	inWorkers = mq.WithGroup("workers")
	privately = mq.WithPrivateQueue()
	oneKey    = mq.WithKey("k")
)

// A testBroker stands for a server, and each of its buses for a process.
type testBroker struct {
	*memdriver.Broker
	t *testing.T
}

// onBroker runs a subtest in a bubble, which also fails it if a goroutine is left.
func onBroker(t *testing.T, name string, test func(*testing.T, testBroker)) {
	t.Helper()
	inBubble(t, name, func(t *testing.T) { test(t, newBroker(t, memdriver.Config{})) })
}

func newBroker(t *testing.T, cfg memdriver.Config) testBroker {
	b := testBroker{memdriver.New(cfg), t}
	t.Cleanup(func() { assert.Zero(t, b.Load().Consumers, "consumers left open") })
	return b
}

func (b testBroker) bus(opts ...mq.Option) *testBus {
	return newBus(b.t, append(opts, mq.WithDriver(b.Connect()))...)
}

// holds checks the broker's messages, once nothing moves.
func (b testBroker) holds(waiting, unacknowledged int) {
	b.t.Helper()
	synctest.Wait()
	load := b.Load()
	assert.Equal(b.t, [2]int{waiting, unacknowledged}, [2]int{load.Waiting, load.Unacknowledged}, "waiting and unacknowledged")
}

// fail fails the next n calls of a method.
func (b testBroker) fail(op memdriver.Op, n int64, err error) {
	var calls atomic.Int64
	b.Intercept(op, func(context.Context) error {
		if calls.Add(1) <= n {
			return err
		}
		return nil
	})
}

// stall has the calls of a method wait until they are let go.
func (b testBroker) stall(op memdriver.Op) (letGo func()) {
	gate := make(chan struct{})
	b.Intercept(op, func(ctx context.Context) error {
		select {
		case <-gate:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	return func() { close(gate) }
}

// recuperate outlasts every backoff.
func recuperate() {
	time.Sleep(time.Minute)
	synctest.Wait()
}

func TestRemoteRefusals(t *testing.T) {
	type options = []mq.SubscribeOption
	for text, opts := range map[string]options{
		"say whether replicas share":        nil,
		"at most 255 bytes":                 {mq.WithGroup(strings.Repeat("g", 256))},
		"give one of them":                  {inWorkers, mq.WithUnordered(), mq.WithPartitions(2)},
		"WithStrictOrder cannot hold":       {inWorkers, mq.WithStrictOrder(), mq.WithPartitions(2)},
		"WithPartitions or WithUnordered":   {inWorkers, mq.WithStrictOrder(), mq.WithUnordered()},
		"from 1 to 64":                      {inWorkers, mq.WithPartitions(65)},
		"WithFailKey on a driver":           {inWorkers, mq.WithFailKey()},
		"WithDeadLetterLimit on a driver":   {inWorkers, mq.WithDeadLetterLimit(1)},
		"do not apply to a private queue":   {privately, mq.WithPartitions(2)},
		"WithOverflow on a driver":          {privately, mq.WithOverflow(mq.DropOldest)},
		`the name "taken" belongs`:          {inWorkers, mq.WithName("taken")},
		"belongs to a live subscription or": {mq.WithGroup("taken")},
	} {
		onBroker(t, text, func(t *testing.T, b testBroker) {
			m := b.bus()
			listen[int](m, "n", privately, mq.WithName("taken"))
			_, err := m.Subscribe("n", func(int) {}, opts...)
			require.ErrorIs(t, err, mq.ErrBadSubscription)
			assert.ErrorContains(t, err, text)
			assert.Equal(t, strings.HasSuffix(text, "on a driver"), errors.Is(err, errors.ErrUnsupported))
			assert.Len(t, b.Queues(), 1, "a refusal leaves no queue")
		})
	}
	onBroker(t, "another syntax", func(t *testing.T, b testBroker) {
		m := b.bus(mq.WithSyntax(matcher.Syntax{Delimiter: "/", One: "+", Some: "#"}))
		assert.ErrorIs(t, m.DeclareGroup(t.Context(), "g", "a/+"), errors.ErrUnsupported)
	})
	onBroker(t, "the driver's own", func(t *testing.T, b testBroker) {
		m := b.bus()
		b.fail(memdriver.Open, 1, errors.ErrUnsupported)
		assert.ErrorIs(t, errorOf(m.Subscribe("n", func(int) {}, inWorkers)), errors.ErrUnsupported)
		assert.Empty(t, m.Stats().Subscriptions)
	})
	onBroker(t, "after a shutdown", func(t *testing.T, b testBroker) {
		m := b.bus()
		m.subscribe("n", rejectAll, inWorkers)
		m.publish("n", 1)
		synctest.Wait()
		letter, ctx := m.onlyLetter(), t.Context()
		require.NoError(t, m.Close())
		for i, err := range []error{
			m.Publish("n", 1), errorOf(m.Subscribe("n", func(int) {}, privately)), m.DeclareGroup(ctx, "g", "n"),
			m.DeleteGroup(ctx, "workers"), errorOf(m.ListDeadLetters(ctx, "", 0)), m.Redrive(ctx, letter), m.Discard(ctx, letter),
		} {
			assert.Same(t, mq.ErrMQClosed, err, "call %d", i)
		}
	})
}

func TestRemoteGroups(t *testing.T) {
	onBroker(t, "a member may leave out, but not change, how its group is spread", func(t *testing.T, b testBroker) {
		m := b.bus()
		listen[int](m, "b", inWorkers, mq.WithPatterns("a"), mq.WithPartitions(4), mq.WithConcurrency(600))
		listen[int](m, "a", inWorkers)
		listen[int](m, "a", inWorkers, mq.WithPartitions(4))
		assert.ErrorContains(t, errorOf(m.Subscribe("a", func(int) {}, inWorkers, mq.WithPartitions(1))), "created with WithPartitions(4)")
		assert.ErrorContains(t, m.DeclareGroup(t.Context(), "workers", "a", mq.WithUnordered()), "created with no WithUnordered")
		assert.Equal(t, []driver.Queue{{Name: "workers", Patterns: []string{"a", "b"}, Partitions: 4, Window: 1200, Capacity: 65_536}}, b.Queues())
		assert.Equal(t, 1, b.Load().Consumers, "members share one hold")
	})
	onBroker(t, "members that follow one another handle each message once", func(t *testing.T, b testBroker) {
		m := b.bus()
		require.NoError(t, m.DeclareGroup(t.Context(), "workers", "n"))
		m.count("n", 50, oneKey)
		var got recorder.List[int]
		for range 50 {
			self := make(chan *mq.Subscription, 1)
			member := m.subscribe("n", func(n int) error {
				got.Add(n)
				return (<-self).Unsubscribe()
			}, inWorkers)
			self <- member
			<-member.Done()
		}
		assert.Equal(t, upTo(50), got.All())
		b.holds(0, 0)
		assert.Zero(t, b.Load().Consumers)
	})
	onBroker(t, "the hold lasts until the last member's last call", func(t *testing.T, b testBroker) {
		m := b.bus()
		first := newTurnstile(m, "n", inWorkers)
		m.count("n", 3, oneKey)
		synctest.Wait()
		second := listen[int](b.bus(), "n", inWorkers)
		require.NoError(t, first.Unsubscribe())
		recuperate()
		assert.Empty(t, second.All())
		first.step()
		assert.Equal(t, []int{1, 2}, second.All())
	})
	onBroker(t, "deleting ends members everywhere, paused ones too", func(t *testing.T, b testBroker) {
		m := b.bus()
		local, paused := newTurnstile(m, "n", inWorkers), listen[int](b.bus(), "n", inWorkers)
		paused.Pause()
		m.count("n", 3)
		require.NoError(t, m.DeleteGroup(t.Context(), "workers"))
		recuperate()
		assert.ErrorContains(t, local.Err(), "deleted")
		assert.ErrorContains(t, paused.Err(), "deleted")
		assert.Empty(t, b.Queues())
		assert.ErrorIs(t, m.DeleteGroup(t.Context(), ""), mq.ErrNoRoute)
	})
	onBroker(t, "a group made anew with other settings ends a member that was cut off", func(t *testing.T, b testBroker) {
		member, admin := listen[int](b.bus(), "n", inWorkers), b.bus()
		b.Cut()
		require.NoError(t, admin.DeleteGroup(t.Context(), "workers"))
		require.NoError(t, admin.DeclareGroup(t.Context(), "workers", "other"))
		recuperate()
		assert.ErrorIs(t, member.Err(), mq.ErrBadSubscription)
	})
}

func TestRemotePublish(t *testing.T) {
	onBroker(t, "it waits for the broker, up to the timeout", func(t *testing.T, b testBroker) {
		m := b.bus(mq.WithPublishTimeout(time.Second))
		b.Stop()
		err := m.Publish("n", 1)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "may have stored it")
		waiting := m.publishAside("n", 2)
		b.Start()
		assert.NoError(t, <-waiting)
		assert.EqualValues(t, 1, m.Stats().Published)
	})
	onBroker(t, "a batch goes, and is observed, whole or not at all", func(t *testing.T, b testBroker) {
		var events recorder.List[mq.EventKind]
		m := b.bus(mq.WithObserver(func(e mq.Event) { events.Add(e.Kind) }))
		require.NoError(t, m.DeclareGroup(t.Context(), "workers", "n"))
		const anything mq.Topic[any] = "n"
		assert.ErrorIs(t, anything.PublishBatch(t.Context(), m.MQ, []any{1, make(chan int)}), mq.ErrBadValue)
		require.NoError(t, anything.PublishBatch(t.Context(), m.MQ, []any{1, 2}))
		b.holds(2, 0)
		assert.Equal(t, []mq.EventKind{mq.EventPublished, mq.EventPublished}, events.All())
	})
	onBroker(t, "a shutdown ends calls that wait", func(t *testing.T, b testBroker) {
		m := b.bus()
		b.Stop()
		publishing := m.publishAside("n", 1)
		subscribing := aside(func() error { return errorOf(m.Subscribe("n", func(int) {}, inWorkers)) })
		assert.Zero(t, elapsed(func() { assert.NoError(t, m.Close()) }))
		assert.Same(t, mq.ErrMQClosed, <-publishing)
		assert.Same(t, mq.ErrMQClosed, <-subscribing)
	})
	inBubble(t, "the bus drops what a broker delivers beyond pattern, type and filter", func(t *testing.T) {
		b := newBroker(t, memdriver.Config{Sloppy: true})
		m := b.bus()
		created := listen[userCreated](m, "user.*", privately, mq.WithFilter(func(meta mq.Meta) bool { return meta.Key == "" }))
		m.publish("other", userCreated{"pattern"})
		m.publish("user.a", userDeleted{"type"})
		m.publish("user.a", userCreated{"filter"}, oneKey)
		m.publish("user.a", userCreated{"ann"})
		b.holds(0, 0)
		assert.Equal(t, userCreated{"ann"}, created.only())
		assert.EqualValues(t, 1, created.Stats().Skipped)
	})
}

func TestRemoteReadAhead(t *testing.T) {
	for name, c := range map[string]struct {
		opts       []mq.SubscribeOption
		size, most int
	}{
		"ordered":   {nil, 1, 1024},
		"unordered": {[]mq.SubscribeOption{mq.WithUnordered()}, 1, 32},
		"messages":  {[]mq.SubscribeOption{roomFor(10)}, 1, 10},
		"bytes":     {[]mq.SubscribeOption{mq.WithCapacity(plenty, 100<<10)}, 1 << 10, 125},
	} {
		onBroker(t, name, func(t *testing.T, b testBroker) {
			m := b.bus()
			require.NoError(t, m.DeclareGroup(t.Context(), "workers", "n", c.opts...))
			for range 2000 {
				m.publish("n", make([]byte, c.size))
			}
			gate := make(chan struct{})
			m.subscribe("n", func([]byte) { <-gate }, inWorkers)
			synctest.Wait()
			ahead := b.Load().Unacknowledged
			assert.True(t, c.most/2 <= ahead && ahead <= c.most+1, "%d messages were read", ahead)
			close(gate)
			b.holds(0, 0)
		})
	}
	onBroker(t, "a puller takes nothing from its group until it asks", func(t *testing.T, b testBroker) {
		m := b.bus()
		puller, err := numbers.Pull(m.MQ, inWorkers)
		require.NoError(t, err)
		m.count("n", 3)
		b.holds(3, 0)
		deliveries, err := puller.Receive(t.Context(), 1)
		require.NoError(t, err)
		require.NoError(t, deliveries[0].Ack())
		b.holds(0, 2)
	})
	onBroker(t, "delayed messages hold back no others", func(t *testing.T, b testBroker) {
		m := b.bus()
		l := listen[int](m, "n", inWorkers)
		m.count("n", 2000, mq.WithDelay(time.Hour))
		m.publish("n", -1)
		b.holds(0, 2000)
		assert.Equal(t, []int{-1}, l.All())
		assert.Len(t, l.got(), 2001)
	})
}

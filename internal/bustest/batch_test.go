package bustest

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

// listenToBatches notes each batch of numbers, and answers it with judge unless that is nil.
func listenToBatches(m *testBus, judge func([]mq.Message[int]) error, opts ...mq.SubscribeOption) *listener[[]int] {
	m.t.Helper()
	l := &listener[[]int]{m: m}
	var err error
	l.Subscription, err = numbers.SubscribeBatch(m.MQ, func(_ context.Context, msgs []mq.Message[int]) error {
		l.Add(pluck(msgs, func(msg mq.Message[int]) int { return msg.Value }))
		if judge == nil {
			return nil
		}
		return judge(msgs)
	}, opts...)
	require.NoError(m.t, err)
	return l
}

// preload publishes a number for each key before the subscription may start.
func preload(m *testBus, sub *mq.Subscription, keys ...string) {
	m.t.Helper()
	sub.Pause()
	for i, key := range keys {
		m.publish("n", i, mq.WithKey(key))
	}
	sub.Resume()
}

func TestBatchesCloseAt100WithoutWaiting(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		l := listenToBatches(m, nil)
		preload(m, l.Subscription, make([]string, 250)...)
		assert.Zero(t, elapsed(m.settle))
		assert.Equal(t, slices.Collect(slices.Chunk(upTo(250), 100)), l.got())
	})
}

func TestBatchesCloseByBytes(t *testing.T) {
	for name, c := range map[string]struct {
		opts []mq.SubscribeOption
		size int
		want []int
	}{
		"1 MiB by default":   {nil, 300 << 10, []int{3, 3, 1}},
		"as stated":          {[]mq.SubscribeOption{mq.WithBatch(100, 2500, 0)}, 1000, []int{2, 2, 2, 1}},
		"one that is larger": {[]mq.SubscribeOption{mq.WithBatch(100, 10, time.Hour)}, 1000, []int{1, 1, 1, 1, 1, 1, 1}},
	} {
		inBubble(t, name, func(t *testing.T) {
			const blobs mq.Topic[[]byte] = "blob"
			m := newBus(t)
			var sizes []int
			_, err := blobs.SubscribeBatch(m.MQ, func(_ context.Context, msgs []mq.Message[[]byte]) error {
				sizes = append(sizes, len(msgs))
				return nil
			}, c.opts...)
			require.NoError(t, err)
			require.NoError(t, blobs.PublishBatch(t.Context(), m.MQ, slices.Repeat([][]byte{make([]byte, c.size)}, 7)))
			assert.Zero(t, elapsed(m.settle))
			assert.Equal(t, c.want, sizes)
		})
	}
}

func TestAShortBatchWaitsAndAFullOneDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		l := listenToBatches(m, nil, mq.WithBatch(3, plenty, time.Minute))
		m.publish("n", 0)
		time.Sleep(40 * time.Second)
		m.publish("n", 1)
		assert.Equal(t, 20*time.Second, elapsed(m.settle), "counted from its first message")

		for i := range 3 {
			synctest.Wait()
			m.publish("n", i)
		}
		assert.Zero(t, elapsed(m.settle))
		m.publish("n", 9)
		assert.Equal(t, time.Minute, elapsed(m.settle))
		assert.Equal(t, [][]int{{0, 1}, {0, 1, 2}, {9}}, l.got())
	})
}

func TestABatchDoesNotWaitForWhatCannotCome(t *testing.T) {
	for name, end := range map[string]func(*testBus, *mq.Subscription) error{
		"Close":        func(m *testBus, _ *mq.Subscription) error { return m.Close() },
		"Unsubscribe":  func(_ *testBus, s *mq.Subscription) error { return s.Unsubscribe() },
		"full backlog": func(m *testBus, _ *mq.Subscription) error { return m.Publish("n", 2) },
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t)
			l := listenToBatches(m, nil, mq.WithBatch(10, plenty, time.Hour), roomFor(3))
			m.count("n", 2)
			synctest.Wait()
			assert.Zero(t, elapsed(func() { assert.NoError(t, end(m, l.Subscription)); m.settle() }))
			assert.Len(t, l.got(), 1)
		})
	}
}

func TestAFailedBatchComesAgainAsAWhole(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error":                      func() error { return errBoom },
		"panic":                      func() error { panic("boom") },
		"Goexit":                     goexit,
		"a member that is not there": func() error { return mq.BatchError{4: errBoom} },
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t, mq.WithMaxAttempts(3))
			l := listenToBatches(m, func([]mq.Message[int]) error { return fail() })
			preload(m, l.Subscription, "a", "", "a", "b")
			assert.Equal(t, [][]int{upTo(4), upTo(4), upTo(4)}, l.got())
			assert.Equal(t, upTo(4), numbersIn(m.letters()))
		})
	}
}

func TestABatchErrorFailsSingleMembers(t *testing.T) {
	for name, c := range map[string]struct {
		err     error
		again   []string // number/attempt
		letters []int
	}{
		"none":               {mq.BatchError{}, nil, nil},
		"a nil error":        {mq.BatchError{0: nil}, nil, nil},
		"without a key":      {mq.BatchError{2: errBoom}, []string{"2/2"}, nil},
		"the last of a key":  {mq.BatchError{3: errBoom}, []string{"3/2"}, nil},
		"the first of a key": {mq.BatchError{0: errBoom}, []string{"0/2", "3/1"}, nil},
		"wrapped":            {fmt.Errorf("saving: %w", mq.BatchError{0: errBoom}), []string{"0/2", "3/1"}, nil},
		"deferred":           {mq.BatchError{0: mq.Defer(time.Second)}, []string{"0/1", "3/1"}, nil},
		"rejected":           {mq.BatchError{0: mq.Reject(errBoom)}, []string{"3/1"}, []int{0}},
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t)
			var again []string
			first := true
			l := listenToBatches(m, func(msgs []mq.Message[int]) error {
				if first {
					first = false
					return c.err
				}
				for _, msg := range msgs {
					again = append(again, fmt.Sprint(msg.Value, "/", msg.Attempt))
				}
				return nil
			})
			preload(m, l.Subscription, "a", "b", "", "a", "")
			assert.Equal(t, c.letters, numbersIn(m.letters()))
			assert.Equal(t, c.again, again)
		})
	}
}

func TestAFailedKeyTakesTheRestOfItsBatchAlong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		l := listenToBatches(m, func([]mq.Message[int]) error { return mq.BatchError{1: mq.Reject(errBoom)} }, mq.WithFailKey())
		preload(m, l.Subscription, "a", "a", "b", "a")
		assert.Equal(t, []int{1, 3}, numbersIn(m.letters()))
		assert.Len(t, l.got(), 1)
	})
}

func TestAnUnconvertibleMemberIsLeftOutOfItsBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithMaxAttempts(1))
		l := listenToBatches(m, func([]mq.Message[int]) error { return mq.BatchError{1: errBoom} })
		require.NoError(t, mq.Topic[any]("n").PublishBatch(t.Context(), m.MQ, []any{0, uint64(1 << 63), 2, int8(3)}))
		assert.Equal(t, [][]int{{0, 2, 3}}, l.got())
		assert.Equal(t, []any{uint64(1 << 63), 2}, pluck(m.letters(), func(l *mq.DeadLetter) any { return l.Value }))
	})
}

func TestConcurrentBatchesKeepKeyOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		var done [7]recorder.List[int]
		var calls gauge
		listenToBatches(m, func(msgs []mq.Message[int]) error {
			calls.hold(time.Duration(1+msgs[0].Value%3) * ms)
			for _, msg := range msgs {
				done[msg.Key[0]-'0'].Add(msg.Value)
			}
			return nil
		}, mq.WithConcurrency(3), mq.WithBatch(4, plenty, 0))
		for i := range 50 * len(done) {
			m.publish("n", i/len(done), mq.WithKey(strconv.Itoa(i%len(done))))
		}
		m.settle()
		for key := range done {
			assert.Equal(t, upTo(50), done[key].All())
		}
		assert.Greater(t, calls.peak, 1)
	})
}

func TestPublishBatchIsAllOrNothing(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		s, other := newTurnstile(m, "n", roomFor(4)), listen[int](m, "n")
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, nil))
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(2)))
		assert.ErrorIs(t, numbers.PublishBatch(t.Context(), m.MQ, []int{9, 9, 9}), mq.ErrFull)
		assert.Zero(t, elapsed(func() { assert.ErrorIs(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(5)), mq.ErrFull) }), "it can never fit")

		waiting := aside(func() error { return numbers.PublishBatch(t.Context(), m.MQ, []int{2, 3, 4}) })
		s.step()
		require.NoError(t, <-waiting)
		s.open()
		assert.Equal(t, upTo(5), s.got())
		assert.Equal(t, upTo(5), other.got())
	})
}

func TestPublishBatchGivesEachMessageTheOptions(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		l := listen[mq.Message[int]](m, "n")
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(3), mq.WithKey("k"), mq.WithHeader("h", "v"), mq.WithDelay(time.Minute)))
		assert.Equal(t, time.Minute, elapsed(m.settle))
		assert.Equal(t, []string{"kv0", "kv1", "kv2"},
			pluck(l.got(), func(msg mq.Message[int]) string { return fmt.Sprint(msg.Key, msg.Header("h"), msg.Value) }))
		assert.EqualValues(t, 3, m.Stats().Published)
	})
}

func TestAnUnconvertibleMemberFailsItsKeyBeforeTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		l := listenToBatches(m, nil, mq.WithFailKey())
		l.Pause()
		m.publish("n", uint64(1<<63), mq.WithKey("a"))
		for n, key := range []string{"b", "a", "b"} {
			require.NoError(t, numbers.Publish(t.Context(), m.MQ, n, mq.WithKey(key)))
		}
		l.Resume()
		assert.Equal(t, [][]int{{0, 2}}, l.got())
		assert.Equal(t, []mq.Reason{mq.ReasonUnconvertible, mq.ReasonKeyFailed}, pluck(m.letters(), func(l *mq.DeadLetter) mq.Reason { return l.Reason }))
	})
}

func TestInStrictOrderAllThatFollowsAFailedMemberComesAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		l := listenToBatches(m, func(msgs []mq.Message[int]) error {
			if msgs[0].Value == 0 {
				return mq.BatchError{1: errBoom}
			}
			return nil
		}, mq.WithStrictOrder(), mq.WithConcurrency(4), mq.WithBatch(3, plenty, 0))
		preload(m, l.Subscription, "a", "b", "", "c", "d")
		assert.Equal(t, []int{0, 1, 2, 1, 2, 3, 4}, slices.Concat(l.got()...))
	})
}

func TestABatchErrorNamesItsFirstFailure(t *testing.T) {
	assert.EqualError(t, mq.BatchError{7: context.Canceled, 3: errBoom}, "2 of the batch failed; member 3: boom")
}

func TestPublishBatchReturnsErrMQClosedBare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithPublishMiddleware(func(next mq.Handler) mq.Handler {
			return func(ctx context.Context, msg mq.Message[any]) error { time.Sleep(time.Second); return next(ctx, msg) }
		}))
		listen[int](m, "n")
		result := aside(func() error { return numbers.PublishBatch(context.Background(), m.MQ, []int{1, 2}) })
		require.NoError(t, m.Close())
		assert.Same(t, mq.ErrMQClosed, <-result)
	})
}

package middleware_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/middleware"
)

func TestDedupeRemembersTheLastSuccesses(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		window, b := 1+random.IntN(6), newBus(t)
		var got, want, successes []string
		b.subscribe("t", func(msg mq.Message[string]) error {
			got = append(got, msg.ID())
			if msg.Value == "fail" {
				return mq.Reject(errBroken)
			}
			return nil
		}, mq.WithMiddleware(middleware.Dedupe(window)))
		for range 200 {
			id, value := strconv.Itoa(random.IntN(10)), []string{"fail", "ok", "ok"}[random.IntN(3)]
			b.publish(value, mq.WithID(id))
			if !slices.Contains(successes[max(len(successes)-window, 0):], id) {
				want = append(want, id)
				if value == "ok" {
					successes = append(successes, id)
				}
			}
		}
		b.settle()
		require.Equal(t, want, got, "seed %d", seed)
	}
}

func TestDedupeWithOneIDInFlightTwice(t *testing.T) {
	for name, c := range map[string]struct {
		first func() error
		calls int
	}{
		"success": {func() error { return nil }, 1},
		"error":   {func() error { return errBroken }, 2},
		"panic":   {func() error { panic("oops") }, 2},
		"Goexit":  {func() error { runtime.Goexit(); return nil }, 2},
	} {
		bubble(t, name, func(t *testing.T) {
			b, calls := newBus(t), 0
			sub := b.subscribe("t", func(int) error {
				calls++
				time.Sleep(time.Second)
				if calls == 1 {
					return c.first()
				}
				return nil
			}, mq.WithConcurrency(4), mq.WithMaxAttempts(1), mq.WithMiddleware(middleware.Dedupe(1)))
			for range 4 {
				b.publish(1, mq.WithID("id"))
			}
			b.settle()
			require.Equal(t, c.calls, calls)
			require.EqualValues(t, c.calls-1, sub.Stats().DeadLettered, "waiting uses no attempt")
			require.NotZero(t, sub.Stats().Deferred)
		})
	}
}

func TestDedupeSharedBySubscriptions(t *testing.T) {
	for name, c := range map[string]struct{ onBus, onEach bool }{
		"given to the bus": {true, false},
		"given to each":    {false, true},
		"given to both":    {true, true},
	} {
		bubble(t, name, func(t *testing.T) {
			dedupe := middleware.Dedupe(100)
			where := map[bool][]mq.Middleware{true: {dedupe}}
			b := newBus(t, mq.WithMiddleware(where[c.onBus]...))
			var calls [3]atomic.Int32
			subscribe := func(i int, opts ...mq.SubscribeOption) {
				b.subscribe("t", func(int) { calls[i].Add(1); time.Sleep(time.Second) },
					append(opts, mq.WithMiddleware(where[c.onEach]...))...)
			}
			subscribe(0)
			subscribe(1)
			subscribe(2, mq.WithGroup("group"), mq.WithName("one member"))
			subscribe(2, mq.WithGroup("group"), mq.WithName("another"))
			for _, id := range []string{"a", "a", "b", "a", "b"} {
				b.publish(1, mq.WithID(id))
			}
			b.settle()
			for i := range calls {
				require.EqualValues(t, 2, calls[i].Load(), "subscription %d", i)
			}
		})
	}
}

func TestDedupeLetsRetriesAndRedrivesThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBus(t, mq.WithMiddleware(middleware.Dedupe(10)), mq.WithMaxAttempts(2))
		var attempts []int
		b.subscribe("t", func(msg mq.Message[int]) error { attempts = append(attempts, msg.Attempt); return errBroken })
		b.publish(1)
		require.NoError(t, b.Redrive(t.Context(), <-b.DeadLetters()))
		b.settle()
		require.Equal(t, []int{1, 2, 1, 2}, attempts)
	})
}

func TestDedupeOnRealThreads(t *testing.T) {
	const ids, copies = 500, 4
	b := newBus(t, mq.WithMiddleware(middleware.Dedupe(ids)), mq.WithBackoff(mq.Steps(0)))
	var calls [ids]int // the race detector sees two calls for one id that overlap
	b.subscribe("t", func(id int) error {
		calls[id]++
		runtime.Gosched()
		if calls[id] == 1 {
			return errBroken
		}
		return nil
	}, mq.WithConcurrency(8))
	for i := range ids * copies {
		b.publish(i/copies, mq.WithID(fmt.Sprint(i/copies)))
	}
	b.settle()
	assert.Equal(t, slices.Repeat([]int{2}, ids), calls[:], "one failure and one success each")
	assert.EqualValues(t, ids*copies, b.Stats().Acknowledged)
}

package mqtest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/mqtest"
)

func TestShuffleHoldsDeliveriesUntilSettle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := mqtest.New(t)
		before := collect(bus, "numbers")
		bus.Shuffle(1)
		after := collect(bus, "numbers")
		for round := range 2 {
			check(bus.Publish("numbers", 1))
			check(bus.Publish("numbers", 2, mq.WithDelay(time.Second)))
			time.Sleep(time.Hour)
			assert.Len(t, slices.Concat(*before, *after), 4*round)
			bus.Settle()
			assert.Len(t, slices.Concat(*before, *after), 4*round+4)
		}
	})
}

func TestShuffleReachesEveryOrderThatKeysAllow(t *testing.T) {
	orders := make(map[string]bool)
	for seed := range uint64(200) {
		runBus(t, func(bus *mqtest.Bus) {
			var order string
			must(bus.Subscribe("one", func(s string) { order += s }))
			must(bus.Subscribe("two", func(s string) { order += s }))
			bus.Shuffle(seed)
			check(bus.Publish("one", "a", mq.WithKey("k")))
			check(bus.Publish("one", "b", mq.WithKey("k")))
			check(bus.Publish("one", "x"))
			check(bus.Publish("two", "y", mq.WithKey("k")))
			bus.Settle()
			orders[order] = true
		}).passed(t)
	}
	assert.Equal(t, strings.Fields("abxy abyx axby axyb aybx ayxb xaby xayb xyab yabx yaxb yxab"), slices.Sorted(maps.Keys(orders)))
}

// A job fails so many times, and may lead to another.
type job struct {
	N, Failures int
	FollowUp    bool
}

// busyProgram uses every kind of handler, with jittered retries, and returns its calls in order.
// Its handlers share memory without a lock, so the race detector sees any two that overlap.
func busyProgram(t *testing.T, bus *mqtest.Bus, program, seed uint64) (calls []string) {
	const jobs mq.Topic[job] = "jobs"
	done := make(map[string][]int) // by subscription and lane
	handle := func(ctx context.Context, m mq.Message[job]) error {
		name := mq.SubscriptionName(ctx)
		calls = append(calls, fmt.Sprint(name, m.Value.N, m.Attempt))
		switch {
		case m.Attempt <= m.Value.Failures:
			return errDeclined
		case name == "strict":
			m.Key = "all"
		case name == "plain" && m.Value.FollowUp:
			check(bus.PublishContext(ctx, "more", job{N: m.Value.N}))
		}
		done[name+"/"+m.Key] = append(done[name+"/"+m.Key], m.Value.N)
		return nil
	}
	must(jobs.Subscribe(bus.MQ, handle, mq.WithName("plain"), mq.WithConcurrency(4)))
	must(jobs.Subscribe(bus.MQ, handle, mq.WithName("strict"), mq.WithStrictOrder()))
	must(jobs.Subscribe(bus.MQ, handle, mq.WithGroup("group")))
	must(jobs.Subscribe(bus.MQ, handle, mq.WithGroup("group"), mq.WithOverflow(mq.Block)))
	must(bus.Subscribe("more", handle, mq.WithName("more"), mq.WithOverflow(mq.DropOldest)))
	must(jobs.SubscribeBatch(bus.MQ, func(ctx context.Context, msgs []mq.Message[job]) error {
		failed, stopped := make(mq.BatchError), make(map[string]bool)
		for i, m := range msgs {
			if stopped[m.Key] {
				continue
			}
			if err := handle(ctx, m); err != nil {
				failed[i], stopped[m.Key] = err, m.Key != ""
			}
		}
		return failed
	}, mq.WithName("batch"), mq.WithBatch(3, 1<<20, time.Hour)))
	bus.Shuffle(seed)

	random, want := rand.New(rand.NewPCG(program, 0)), make(map[string][]int)
	for n := range 20 {
		key := []string{"", "a", "b", "c"}[random.IntN(4)]
		j := job{n, max(0, random.IntN(6)-3), random.IntN(3) == 0}
		check(bus.Publish("jobs", j, mq.WithKey(key)))
		lanes := []string{"plain/" + key, "group/" + key, "batch/" + key, "strict/all"}
		if j.FollowUp {
			lanes = append(lanes, "more/")
		}
		for _, lane := range lanes {
			want[lane] = append(want[lane], n)
		}
	}
	bus.Settle()

	for lane, ns := range done {
		if strings.HasSuffix(lane, "/") {
			slices.Sort(ns)
		}
	}
	assert.Equal(t, want, done, "program %d, seed %d", program, seed)
	return calls
}

func TestShuffleKeepsKeyOrderAndRepeatsItself(t *testing.T) {
	quick := mq.WithBackoff(mq.Exponential(10*time.Microsecond, time.Millisecond))
	for program := range uint64(20) {
		inBubble := func(seed uint64) (calls []string) {
			runBus(t, func(bus *mqtest.Bus) { calls = busyProgram(t, bus, program, seed) }).passed(t)
			return calls
		}
		calls := inBubble(program)
		require.Equal(t, calls, inBubble(program))
		require.Equal(t, calls, busyProgram(t, mqtest.New(t, quick), program, program), "on real time")
		require.NotEqual(t, calls, inBubble(program+1))
	}
}

func TestSecondSeedReplacesTheFirst(t *testing.T) {
	order := func(first, second uint64) []int {
		bus := mqtest.New(t)
		got := collect(bus, "numbers")
		for _, seed := range []uint64{first, second} {
			*got = nil
			bus.Shuffle(seed)
			check(numbers.PublishBatch(t.Context(), bus.MQ, []int{1, 2, 3, 4, 5, 6, 7, 8}))
			bus.Settle()
		}
		return values(*got)
	}
	assert.Equal(t, order(1, 3), order(2, 3))
	assert.NotEqual(t, order(1, 3), order(1, 4))
}

func TestShuffleFailureShowsSeedAndCalls(t *testing.T) {
	program := func(seed uint64) *standIn {
		return run(func(t testing.TB) {
			bus := mqtest.New(t)
			got := collect(bus, "numbers", mq.WithName("adder"))
			bus.Shuffle(seed)
			check(bus.Publish("numbers", 1, mq.WithKey("a")))
			check(bus.Publish("numbers", 2, mq.WithKey("b")))
			bus.Settle()
			if (*got)[0].Value != 1 {
				t.Errorf("out of order")
			}
		})
	}
	failures := 0
	for seed := range uint64(20) {
		s := program(seed)
		require.Equal(t, s.Failed(), program(seed).Failed())
		if !s.Failed() {
			assert.NotContains(t, s.log(), "failed")
			continue
		}
		failures++
		assert.Contains(t, s.log(), "failed under Shuffle("+strconv.FormatUint(seed, 10)+")")
		assert.Contains(t, s.log(), `1.  "adder" got "numbers", key "b": int(2)`+"\n"+`  2.  "adder" got "numbers", key "a": int(1)`)
	}
	assert.InDelta(t, 10, failures, 7)
}

func TestShuffleNamesTheHandlerThatHoldsUpTheRest(t *testing.T) {
	runBus(t, func(bus *mqtest.Bus) {
		must(bus.Subscribe("orders", untilCancelled))
		bus.Shuffle(1)
		check(bus.Publish("orders", Order{}))
		bus.Settle()
	}).failedWith(t, "no other handler runs until it does")
}

func TestShuffleLeavesPausedAndPulledSubscriptionsAlone(t *testing.T) {
	bus := mqtest.New(t)
	calls := 0
	sub := must(bus.Subscribe("numbers", func(int) { calls++ }))
	puller := must(numbers.Pull(bus.MQ))
	bus.Shuffle(1)
	sub.Pause()
	check(bus.Publish("numbers", 1))

	require.NoError(t, must(puller.Receive(t.Context(), 1))[0].Ack())
	bus.Settle()
	assert.Zero(t, calls)
	sub.Resume()
	check(sub.Unsubscribe())
	bus.Settle()
	assert.Equal(t, 1, calls)
	<-sub.Done()
}

func TestShuffleRunsWhatADeadLetterLeadsTo(t *testing.T) {
	bus := mqtest.New(t)
	alerts := collect(bus, "alerts")
	alert := mq.WithObserver(func(e mq.Event) {
		if e.Kind == mq.EventDeadLettered {
			check(bus.Publish("alerts", 0))
		}
	})
	must(bus.Subscribe("orders", reject, mq.WithFailKey(), alert))
	bus.Shuffle(1)
	for n := 1; n <= 2; n++ {
		check(bus.Publish("orders", Order{}, mq.WithKey("k")))
		bus.Settle()
		assert.Len(t, *alerts, n)
	}
	assert.Len(t, bus.TakeDeadLetters(), 2)
}

func TestShutdownUnderShuffleDoesNotWaitForADistantDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus, start := mqtest.New(t), time.Now()
		got := collect(bus, "numbers")
		bus.Shuffle(1)
		check(bus.Publish("numbers", 1, mq.WithDelay(time.Hour)))
		waited := make(chan error)
		go func() { waited <- bus.Wait(t.Context()) }()
		synctest.Wait()

		check(bus.Publish("numbers", 2))
		require.Error(t, bus.Close())
		require.NoError(t, <-waited)
		assert.Zero(t, time.Since(start))
		assert.Equal(t, []int{2}, values(*got))
		assert.Len(t, bus.TakeDeadLetters(), 1)
	})
}

// timedCalls returns the order of three retries with jitter, and of a delay before and after them.
func timedCalls(bus *mqtest.Bus, seed uint64, last time.Duration) (order string) {
	bus.Shuffle(seed)
	must(bus.Subscribe("flaky", func(msg mq.Message[string]) error {
		if msg.Attempt == 1 {
			return errors.New("blip")
		}
		order += msg.Value
		return nil
	}, mq.WithBackoff(mq.Exponential(last/30, time.Hour))))
	must(bus.Subscribe("delayed", func(s string) { order += s }))
	check(bus.Publish("delayed", "z", mq.WithDelay(last)))
	check(bus.Publish("delayed", "a", mq.WithDelay(last/60)))
	for _, s := range []string{"1", "2", "3"} {
		check(bus.Publish("flaky", s))
	}
	bus.Settle()
	return order
}

func TestShuffleKeepsToDueTimes(t *testing.T) {
	orders := make(map[string]bool)
	for seed := range uint64(20) {
		var first string
		runBus(t, func(bus *mqtest.Bus) { first = timedCalls(bus, seed, 30*time.Minute) })
		assert.Regexp(t, "^a[123]{3}z$", first)
		orders[first] = true
		runBus(t, func(bus *mqtest.Bus) { assert.Equal(t, first, timedCalls(bus, seed, 30*time.Minute)) })
		assert.Equal(t, first, timedCalls(mqtest.New(t), seed, 3*time.Millisecond), "in real time, where calls outlast the delays")
	}
	assert.Greater(t, len(orders), 3, "the seed decides the jitter")
}

func TestShuffleCountsADelayFromItsPublish(t *testing.T) {
	runBus(t, func(bus *mqtest.Bus) {
		got := collect(bus, "numbers")
		bus.Shuffle(1)
		check(bus.Publish("numbers", 1, mq.WithDelay(time.Hour)))
		time.Sleep(59 * time.Minute)
		check(bus.Publish("numbers", 2, mq.WithDelay(2*time.Minute)))
		bus.Settle()
		assert.Equal(t, []int{1, 2}, []int{(*got)[0].Value, (*got)[1].Value})
	})
}

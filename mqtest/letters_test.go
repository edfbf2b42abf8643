package mqtest_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/mqtest"
)

func reject(Order) error { return mq.Reject(errDeclined) }

func TestUntakenDeadLetterIsReportedInFull(t *testing.T) {
	var line string
	s := runBus(t, func(bus *mqtest.Bus) {
		line = nextLine()
		must(bus.Subscribe("orders.*", func(Order) error { return errDeclined },
			mq.WithName("billing"), mq.WithMaxAttempts(3), mq.WithBackoff(mq.Steps(time.Second, time.Minute))))
		must(bus.Subscribe("#", func(any) { time.Sleep(time.Millisecond) }, mq.WithName("audit")))
		check(bus.Publish("orders.paid", Order{7, []string{"tea"}}, mq.WithKey("ann")))
		bus.Settle()
	})
	assert.Equal(t, `mqtest: the test ended with 1 dead letter. If that is expected, call Settle and then TakeDeadLetters.

  problem       dead letter: attempts exhausted
  cause         card declined
  subscription  "billing", made at `+line+`
  topic         "orders.paid"
  key           "ann"
  value         mqtest_test.Order{ID: 7, Items: ["tea"]}
  timeline      0s    published
                0s    attempt 1 failed, retry in 1s: card declined
                1ms   (in "audit": attempt 1 acknowledged)
                1s    attempt 2 failed, retry in 1m0s: card declined
                1m1s  attempt 3 failed, dead-lettered: card declined`, s.failedWith(t))
}

func TestDeadLetterMustBeTakenWhateverBecomesOfIt(t *testing.T) {
	ctx := context.Background()
	fates := map[string]func(*mqtest.Bus, *mq.Subscription){
		"stored":            func(*mqtest.Bus, *mq.Subscription) {},
		"read from the bus": func(bus *mqtest.Bus, _ *mq.Subscription) { <-bus.DeadLetters() },
		"read from its own": func(_ *mqtest.Bus, sub *mq.Subscription) { <-sub.DeadLetters() },
		"discarded": func(bus *mqtest.Bus, _ *mq.Subscription) {
			check(bus.Discard(ctx, must(bus.ListDeadLetters(ctx, "", 0))...))
		},
		"subscription ended": func(_ *mqtest.Bus, sub *mq.Subscription) { check(sub.Unsubscribe()) },
		"bus closed":         func(bus *mqtest.Bus, _ *mq.Subscription) { check(bus.Close()) },
	}
	for name, fate := range fates {
		t.Run(name, func(t *testing.T) {
			program := func(bus *mqtest.Bus) {
				sub := must(bus.Subscribe("orders", reject))
				check(bus.Publish("orders", Order{ID: 7}))
				bus.Settle()
				fate(bus, sub)
			}
			runBus(t, program).failedWith(t, "1 dead letter", "rejected", "card declined")
			runBus(t, func(bus *mqtest.Bus) {
				program(bus)
				assert.Len(t, bus.TakeDeadLetters(), 1)
				assert.Empty(t, bus.TakeDeadLetters())
			}).passed(t)
		})
	}
}

func TestDeadLetterOfTheCleanupItselfIsReported(t *testing.T) {
	runBus(t, func(bus *mqtest.Bus) {
		must(bus.Subscribe("orders", func(Order) error { return errDeclined }))
		check(bus.Publish("orders", Order{}))
	}, mq.WithDiscardDeadLetters()).failedWith(t, "attempt 5 failed, dead-lettered")
}

func TestTakenLettersLeaveTheStoreAndCanBeRedriven(t *testing.T) {
	bus := mqtest.New(t)
	var got []Order
	must(bus.Subscribe("orders", func(o Order) error {
		if o.Items == nil {
			return mq.Reject(errDeclined)
		}
		got = append(got, o)
		return nil
	}))
	check(bus.Publish("orders", Order{ID: 1}))
	check(bus.Publish("orders", Order{ID: 2}))
	bus.Settle()

	letters := bus.TakeDeadLetters()
	require.Len(t, letters, 2)
	assert.Equal(t, Order{ID: 1}, letters[0].Value)
	assert.Empty(t, must(bus.ListDeadLetters(t.Context(), "", 0)))

	letters[1].Value = Order{2, []string{"tea"}}
	require.NoError(t, bus.Redrive(t.Context(), letters[1]))
	bus.Settle()
	assert.Equal(t, []Order{{2, []string{"tea"}}}, got)
}

func TestTakenLettersOfAFailedKeyCanBeResumed(t *testing.T) {
	bus := mqtest.New(t)
	var got []int
	failure := mq.Reject(errDeclined)
	sub := must(bus.Subscribe("n", func(n int) error { got = append(got, n); return failure }, mq.WithFailKey()))
	check(mq.Topic[int]("n").PublishBatch(t.Context(), bus.MQ, []int{1, 2}, mq.WithKey("k")))
	bus.Settle()
	require.Len(t, bus.TakeDeadLetters(), 2)

	failure = nil
	require.NoError(t, sub.ResumeKey(t.Context(), "k"))
	bus.Settle()
	assert.Equal(t, []int{1, 1, 2}, got)
}

func TestFollowerOfAFailedKeySaysSo(t *testing.T) {
	runBus(t, func(bus *mqtest.Bus) {
		must(bus.Subscribe("orders", reject, mq.WithFailKey()))
		check(mq.Topic[Order]("orders").PublishBatch(context.Background(), bus.MQ, make([]Order, 2), mq.WithKey("k")))
	}).failedWith(t, "2 dead letters", "an earlier message of its key failed", "dead-lettered: key failed")
}

func TestRedrivenLetterThatFailsAgainIsReported(t *testing.T) {
	runBus(t, func(bus *mqtest.Bus) {
		must(bus.Subscribe("orders", reject))
		check(bus.Publish("orders", Order{}))
		bus.Settle()
		check(bus.Redrive(context.Background(), bus.TakeDeadLetters()...))
	}).failedWith(t, "1 dead letter", "taken by TakeDeadLetters")
}

func TestPanicIsReportedWithItsLine(t *testing.T) {
	var line string
	s := runBus(t, func(bus *mqtest.Bus) {
		must(bus.Subscribe("orders", func(o Order) {
			line = nextLine()
			o.Items[0] = "tea"
		}, mq.WithMaxAttempts(1)))
		check(bus.Publish("orders", Order{}))
	})
	report := s.failedWith(t, "panic: runtime error: index out of range", "stack         "+line+" in mqtest_test.TestPanic")
	assert.NotContains(t, report, "runtime/")
	assert.Contains(t, s.log(), `at="`+line)
}

func TestEveryWayToSubscribeHasItsLine(t *testing.T) {
	const orders mq.Topic[Order] = "orders"
	ctx, failure := context.Background(), mq.Reject(errDeclined)
	ways := map[string]func(*mq.MQ) string{
		"typed": func(m *mq.MQ) (line string) {
			line = nextLine()
			must(orders.Subscribe(m, func(context.Context, mq.Message[Order]) error { return failure }))
			return line
		},
		"batch": func(m *mq.MQ) (line string) {
			line = nextLine()
			must(orders.SubscribeBatch(m, func(context.Context, []mq.Message[Order]) error { return failure }))
			return line
		},
		"pull": func(m *mq.MQ) (line string) {
			line = nextLine()
			must(orders.Pull(m))
			return line
		},
		"group": func(m *mq.MQ) string {
			declared := nextLine()
			check(m.DeclareGroup(ctx, "billing", "orders"))
			joined := nextLine()
			must(m.Subscribe("orders", reject, mq.WithGroup("billing")))
			return declared + ", " + joined
		},
	}
	for name, subscribe := range ways {
		t.Run(name, func(t *testing.T) {
			var line string
			s := runBus(t, func(bus *mqtest.Bus) {
				line = subscribe(bus.MQ)
				check(bus.Publish("orders", Order{}))
			})
			s.failedWith(t, "made at "+line+"\n")
		})
	}
}

func TestReportOfManyLettersIsShortAndCoversEachSubscription(t *testing.T) {
	report := runBus(t, func(bus *mqtest.Bus) {
		for _, name := range []string{"billing", "mail"} {
			must(bus.Subscribe(name, reject, mq.WithName(name)))
			for i := range 50 {
				check(bus.Publish(name, Order{ID: i}))
			}
			bus.Settle()
		}
	}).failedWith(t, "100 dead letters", `"mail", made at`, `Not shown: 48 in "billing", 49 in "mail".`)
	assert.Less(t, strings.Count(report, "\n"), 40)
}

func TestTimelineKeepsItsEndsAmongManyMessages(t *testing.T) {
	runBus(t, func(bus *mqtest.Bus) {
		must(bus.Subscribe("bad", func(m mq.Message[int]) error { return fmt.Errorf("try %d", m.Attempt) }, mq.WithMaxAttempts(30)))
		must(bus.Subscribe("good", func(int) {}))
		check(bus.Publish("bad", 0))
		bus.Settle()
		check(mq.Topic[int]("good").PublishBatch(context.Background(), bus.MQ, make([]int, 10_000)))
		bus.Settle()
	}).failedWith(t, "published", ": try 1\n", "22 more steps", ": try 26\n", "attempt 30 failed")
}

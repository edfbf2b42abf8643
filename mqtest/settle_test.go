package mqtest_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mq/mq"
	"github.com/mq/mq/mqtest"
)

func TestSettleLetsDaysOfFakeTimePass(t *testing.T) {
	runBus(t, func(bus *mqtest.Bus) {
		start, done := time.Now(), false
		must(bus.Subscribe("first", func(m mq.Message[int]) error {
			if m.Attempt < 5 {
				return errDeclined
			}
			return bus.Publish("second", 0, mq.WithDelay(30*24*time.Hour))
		}, mq.WithBackoff(mq.Steps(6*time.Hour))))
		must(bus.Subscribe("second", func(int) { done = true }))
		check(bus.Publish("first", 0))
		bus.Settle()
		assert.True(t, done)
		assert.Equal(t, 31*24*time.Hour, time.Since(start))
	}).passed(t)
}

func TestSettleNamesAStuckHandlerAndEndsTheTest(t *testing.T) {
	var line string
	s := runBus(t, func(bus *mqtest.Bus) {
		line = nextLine()
		must(bus.Subscribe("orders.*", untilCancelled))
		for id := range 4 {
			check(bus.Publish("orders.paid", Order{ID: id}, mq.WithKey("ann")))
		}
		bus.Settle()
		t.Error("Settle has returned")
	})
	assert.Equal(t, `mqtest: Settle gave up after a year of fake time, with 4 unsettled messages.

  problem       the handler has not returned
  subscription  "orders.* (1)", made at `+line+`
  topic         "orders.paid"
  key           "ann"
  value         mqtest_test.Order{ID: 0, Items: []}
  timeline      0s  published
                0s  attempt 1 started

Not shown: 3 in "orders.* (1)".`, s.failedWith(t))
}

func TestSettleSaysWhyAMessageIsStuck(t *testing.T) {
	const forever = 1000 * 24 * time.Hour
	const orders mq.Topic[Order] = "orders"
	cases := map[string]func(*mqtest.Bus){
		"its retry is due in 15240h0m0s\n  last error    card declined": func(bus *mqtest.Bus) {
			must(bus.Subscribe("orders", func(Order) error { return mq.RetryAfter(forever, errDeclined) }))
		},
		"the handler has deferred it": func(bus *mqtest.Bus) {
			must(bus.Subscribe("orders", func(Order) error { return mq.Defer(1000 * time.Hour) }))
		},
		"nobody has called Receive": func(bus *mqtest.Bus) { must(orders.Pull(bus.MQ)) },
		"neither Ack nor Nack": func(bus *mqtest.Bus) {
			puller := must(orders.Pull(bus.MQ, mq.WithLease(forever)))
			go func() { must(puller.Receive(context.Background(), 1)) }()
		},
	}
	for why, subscribe := range cases {
		t.Run(why, func(t *testing.T) {
			runBus(t, func(bus *mqtest.Bus) {
				subscribe(bus)
				check(bus.Publish("orders", Order{}))
				bus.Settle()
			}).failedWith(t, "Settle gave up", why)
		})
	}
}

// Each of these takes the kit's 5 s of real time, so they run side by side, beyond the limit of t.Parallel.
func TestRealTimeBoundsEveryWait(t *testing.T) {
	t.Parallel()
	circle := func(bus *mqtest.Bus) {
		must(bus.Subscribe("ping", func(n int) { _ = bus.Publish("ping", n+1) }))
		check(bus.Publish("ping", 0))
	}
	outside := func(_ *testing.T, test func(*mqtest.Bus), opts ...mq.Option) *standIn {
		return run(func(t testing.TB) { test(mqtest.New(t, opts...)) })
	}
	cases := map[string]func(*testing.T){
		"stuck handler": func(t *testing.T) {
			outside(t, func(bus *mqtest.Bus) {
				must(bus.Subscribe("orders", untilCancelled))
				check(bus.Publish("orders", Order{}))
				bus.Settle()
			}).failedWith(t, "gave up after 5s", "has not returned")
		},
		"long delay": func(t *testing.T) {
			outside(t, func(bus *mqtest.Bus) {
				must(bus.Subscribe("orders", func(Order) {}))
				check(bus.Publish("orders", Order{}, mq.WithDelay(time.Hour)))
				bus.Settle()
			}).failedWith(t, "WithDelay, and is due in 59m", "Inside synctest.Test")
		},
		"stuck handler at the end": func(t *testing.T) {
			outside(t, func(bus *mqtest.Bus) {
				must(bus.Subscribe("orders", untilCancelled))
				check(bus.Publish("orders", Order{}))
			}).failedWith(t, "1 undelivered message", "has not returned")
		},
		"circle that stops a bubble's clock": func(t *testing.T) {
			runBus(t, func(bus *mqtest.Bus) { circle(bus); bus.Settle() }).
				failedWith(t, "gave up after 5s", "publish in a circle", `"ping (1)" got "ping": int(`)
		},
		"circle at the end": func(t *testing.T) { runBus(t, circle).failedWith(t, "the test ended with", "publish in a circle") },
		"slow progress is not stuck": func(t *testing.T) {
			outside(t, func(bus *mqtest.Bus) {
				must(bus.Subscribe("n", func(int) {}))
				check(bus.Publish("n", 1, mq.WithDelay(2*time.Second)))
				check(bus.Publish("n", 2, mq.WithDelay(5500*time.Millisecond)))
				bus.Settle()
			}).passed(t)
		},
	}
	var wg sync.WaitGroup
	for name, test := range cases {
		wg.Go(func() { t.Run(name, test) })
	}
	wg.Wait()
}

func TestLongBacklogIsNotTakenForALoop(t *testing.T) {
	report := runBus(t, func(bus *mqtest.Bus) {
		must(bus.Subscribe("orders", untilCancelled))
		must(bus.Subscribe("numbers", func(int) {}))
		must(bus.Subscribe("numbers", func(int) {}, mq.WithName("paused"))).Pause()
		check(bus.Publish("orders", Order{}))
		check(numbers.PublishBatch(context.Background(), bus.MQ, make([]int, 1000)))
		bus.Settle()
	}).failedWith(t, "with 1 unsettled message.")
	assert.NotContains(t, report, "circle")
	assert.NotContains(t, report, "paused")
}

func TestSettleFromAHandlerFails(t *testing.T) {
	runBus(t, func(bus *mqtest.Bus) {
		must(bus.Subscribe("n", func(int) { bus.Settle() }))
		check(bus.Publish("n", 1))
		bus.Settle()
	}).failedWith(t, "called from a handler")
}

func TestCleanupDeliversWhatIsLeft(t *testing.T) {
	handled := false
	runBus(t, func(bus *mqtest.Bus) {
		must(bus.Subscribe("n", func(ctx context.Context, _ int) { time.Sleep(time.Second); handled = ctx.Err() == nil }))
		check(bus.Publish("n", 1))
	}).passed(t)
	assert.True(t, handled)
}

func TestCleanupSaysWhyAMessageIsLeft(t *testing.T) {
	cases := map[string]func(*mqtest.Bus) (opt mq.PublishOption){
		"the subscription is paused": func(bus *mqtest.Bus) (none mq.PublishOption) {
			must(bus.Subscribe("orders", func(Order) {})).Pause()
			return none
		},
		"the group has no members": func(bus *mqtest.Bus) (none mq.PublishOption) {
			check(bus.DeclareGroup(context.Background(), "billing", "orders"))
			return none
		},
		"nobody has called Receive": func(bus *mqtest.Bus) (none mq.PublishOption) {
			must(mq.Topic[Order]("orders").Pull(bus.MQ))
			return none
		},
		"published WithDelay, and is due in 1h0m0s": func(bus *mqtest.Bus) mq.PublishOption {
			must(bus.Subscribe("orders", func(Order) {}))
			return mq.WithDelay(time.Hour)
		},
		"its retry is due in 1m0s\n  last error    card declined": func(bus *mqtest.Bus) (none mq.PublishOption) {
			must(bus.Subscribe("orders", func(Order) error { return mq.RetryAfter(time.Minute, errDeclined) }))
			return none
		},
		"the handler has not returned": func(bus *mqtest.Bus) (none mq.PublishOption) {
			must(bus.Subscribe("orders", untilCancelled))
			return none
		},
	}
	for why, subscribe := range cases {
		t.Run(why, func(t *testing.T) {
			program := func(bus *mqtest.Bus) { check(bus.Publish("orders", Order{ID: 7}, subscribe(bus), mq.WithKey("ann"))) }
			parts := []string{"1 undelivered message", why, "made at settle_test.go:", `"orders"`, `"ann"`, "ID: 7", "0s  published"}
			runBus(t, program).failedWith(t, parts...)
			runBus(t, func(bus *mqtest.Bus) { program(bus); _ = bus.Close() }).failedWith(t, "Close or Shutdown handed it back")
			runBus(t, func(bus *mqtest.Bus) {
				program(bus)
				assert.Error(t, bus.Close())
				if left := bus.TakeDeadLetters(); assert.Len(t, left, 1) {
					assert.Equal(t, mq.ReasonShutdown, left[0].Reason)
				}
			}).passed(t)
		})
	}
}

func TestCleanupWaitsForACancelledHandler(t *testing.T) {
	var returned atomic.Bool
	runBus(t, func(bus *mqtest.Bus) {
		must(bus.Subscribe("n", func(int) { time.Sleep(time.Hour); returned.Store(true) }))
		check(bus.Publish("n", 1))
	}).failedWith(t, "has not returned")
	assert.True(t, returned.Load())
}

func TestNothingIsLoggedAfterTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		s := run(func(t testing.TB) {
			bus := mqtest.New(t)
			must(bus.Subscribe("n", func(m mq.Message[string]) {
				if m.Value == "late" {
					<-release
				}
				panic(m.Value)
			}, mq.WithMaxAttempts(1)))
			check(bus.Publish("n", "early"))
			check(bus.Publish("n", "late"))
		})
		close(release)
		synctest.Wait()
		assert.Contains(t, s.log(), "panic: early")
		assert.NotContains(t, s.log(), "panic: late")
	})
}

func TestOwnLoggerWins(t *testing.T) {
	var own strings.Builder
	s := runBus(t, func(bus *mqtest.Bus) {
		must(bus.Subscribe("orders", reject))
		check(bus.Publish("orders", Order{}))
		bus.Settle()
		bus.TakeDeadLetters()
	}, mq.WithLogger(slog.New(slog.NewTextHandler(&own, nil))))
	assert.Contains(t, own.String(), "dead letter")
	assert.Empty(t, s.log())
}

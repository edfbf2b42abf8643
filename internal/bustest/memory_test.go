//go:build !race

// The race detector changes what is allocated, and makes pools forget.

package bustest

import (
	"context"
	"encoding/json"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

const mebibyte = 1 << 20

func liveHeap() int {
	runtime.GC()
	runtime.GC() // pools take two cycles to empty
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// growth returns how many more bytes are in use after f than before.
func growth(f func()) int {
	before := liveHeap()
	f()
	return liveHeap() - before
}

// bytesPer returns how much f allocates on average, once pools are warm. Unlike AllocsPerRun it does
// not round a rare but large allocation away.
func bytesPer(runs int, f func()) float64 {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var before, after runtime.MemStats
	for _, stats := range []*runtime.MemStats{&before, &after} {
		for range runs {
			f()
		}
		runtime.ReadMemStats(stats)
	}
	return float64(after.TotalAlloc-before.TotalAlloc) / float64(runs)
}

func TestTheTypedAPIAllocatesOnlyForOptionsThatAMessageKeeps(t *testing.T) {
	type tick struct {
		Symbol string
		Price  float64
		At     time.Time
	}
	const ticks mq.Topic[tick] = "ticks.eu"
	for name, c := range map[string]struct {
		opts  []mq.PublishOption
		bytes float64
	}{
		"no option":   {},
		"a key":       {opts: []mq.PublishOption{oneKey}},
		"all options": {[]mq.PublishOption{oneKey, mq.WithID("id"), mq.WithHeader("h", "v"), mq.WithMandatory()}, 3 * 64},
	} {
		for _, subscribers := range []int{1, 10} {
			t.Run(name+" to "+strconv.Itoa(subscribers), func(t *testing.T) {
				m := newBus(t)
				for range subscribers {
					_, err := mq.Topic[tick]("ticks.*").Subscribe(m.MQ, func(context.Context, mq.Message[tick]) error { return nil })
					require.NoError(t, err)
				}
				const burst = 1000
				assert.Less(t, bytesPer(100, func() {
					for range burst {
						if err := ticks.Publish(context.Background(), m.MQ, tick{Symbol: "a"}, c.opts...); err != nil {
							t.Fatal(err)
						}
					}
					m.settle()
				})/burst, c.bytes+8)
			})
		}
	}
}

func TestMessagesThatShareNoBlockAllocateNothing(t *testing.T) {
	m := newBus(t)
	topics := []mq.Topic[int]{"n.a", "n.b"} // each breaks the other's block
	listenQuietly := func(context.Context, mq.Message[int]) error { return nil }
	for _, pattern := range append(topics, "n.*") {
		_, err := pattern.Subscribe(m.MQ, listenQuietly)
		require.NoError(t, err)
	}
	sent := 0
	assert.Less(t, bytesPer(20_000, func() {
		if sent++; sent%8 == 0 {
			runtime.Gosched() // a long backlog would have to grow
		}
		if err := topics[sent%2].Publish(context.Background(), m.MQ, sent); err != nil {
			t.Fatal(err)
		}
	}), 8.0)
}

func TestAMessageAfterABurstTakesNoWholeBlock(t *testing.T) {
	afterBurst := func(t *testing.T, opts ...mq.Option) (publish func(...mq.PublishOption) error) {
		m := newBus(t, append(opts, roomFor(5000))...)
		listen[int](m, "n").Pause()
		publish = func(opts ...mq.PublishOption) error { return numbers.Publish(context.Background(), m.MQ, 1, opts...) }
		for range 5000 {
			require.NoError(t, publish())
		}
		return publish
	}
	inBubble(t, "delayed", func(t *testing.T) {
		publish := afterBurst(t)
		assert.Less(t, bytesPer(1000, func() { assert.NoError(t, publish(inAnHour)) }), 1024.0)
	})
	inBubble(t, "refused", func(t *testing.T) {
		publish := afterBurst(t, mq.WithPublishTimeout(0))
		assert.Less(t, bytesPer(1000, func() { assert.ErrorIs(t, publish(), mq.ErrFull) }), 2048.0)
	})
	inBubble(t, "waiting", func(t *testing.T) {
		publish := afterBurst(t)
		assert.Less(t, growth(func() {
			for range 200 {
				go publish() //nolint:errcheck // Close refuses it
			}
			synctest.Wait()
		})/200, 4096)
	})
}

func TestAnOversizeValueIsRefusedUncopied(t *testing.T) {
	huge := make([]byte, 64*mebibyte+1)
	for _, kind := range []string{"plain", "codec"} {
		m := newBus(t, busKinds[kind]...)
		listen[any](m, "a")
		for _, v := range []any{huge, string(huge), struct{ Inner []byte }{huge}, []string{string(huge)}} {
			assert.Less(t, bytesPer(1, func() { assert.ErrorIs(t, m.Publish("a", v), mq.ErrTooLarge) }), float64(mebibyte), "%s %T", kind, v)
		}
	}
}

// It runs on real time, since a bubble keeps a random share of its stopped timers until they are due.
func TestAnUnsettledDeliveryKeepsNoOtherAlive(t *testing.T) {
	for _, size := range []int{1 << 10, 64 << 10} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			const jobs mq.Topic[[]byte] = "jobs"
			m, body := newBus(t), make([]byte, size)
			p, err := jobs.Pull(m.MQ)
			require.NoError(t, err)
			var slow []*mq.Delivery[[]byte]
			assert.Less(t, growth(func() {
				for range 50 {
					require.NoError(t, jobs.PublishBatch(t.Context(), m.MQ, slices.Repeat([][]byte{body}, 200)))
					deliveries, err := p.Receive(t.Context(), 200)
					require.NoError(t, err)
					for _, d := range deliveries[1:] {
						require.NoError(t, d.Ack())
					}
					slow = append(slow, deliveries[0])
				}
			}), 2*50*size+2*mebibyte, "the backlog's copy of each, and the receiver's")
			runtime.KeepAlive(slow)
		})
	}
}

func TestAShutdownDoesNotCopyAValueForEachSubscription(t *testing.T) {
	for _, kind := range []string{"plain", "codec"} {
		inBubble(t, kind, func(t *testing.T) {
			const subscriptions, messages, size = 20, 500, 16 << 10
			m := newBus(t, busKinds[kind]...)
			for i := range subscriptions {
				if sub := m.subscribe("a", func([]byte) error { return mq.Defer(time.Hour) }); i%2 == 0 {
					sub.Pause()
				}
			}
			var left []*mq.DeadLetter
			assert.Less(t, growth(func() {
				for i := range messages {
					m.publish("a", append(make([]byte, size), byte(i)))
				}
				left = m.leftovers()
			}), 3*messages*size+8*mebibyte)
			require.Len(t, left, subscriptions*messages)
			for i, l := range left {
				require.Equal(t, byte(i%messages), l.Value.([]byte)[size])
			}
		})
	}
}

func TestPanicsAtOnePlaceShareTheirStack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithMaxAttempts(1), mq.WithConcurrency(8))
		m.subscribe("n", func(int) { time.Sleep(ms); panic("boom") })
		assert.Less(t, growth(func() { m.count("n", 5000); m.settle() })/5000, 1024)
	})
}

func TestDiscardingALetterFromJSONDoesNotGoThroughAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		m.subscribe("n", rejectAll)
		m.count("n", 4000)
		saved, err := json.Marshal(m.letters())
		require.NoError(t, err)
		var letters []*mq.DeadLetter
		require.NoError(t, json.Unmarshal(saved, &letters))
		assert.Less(t, bytesPer(2000, func() {
			assert.NoError(t, m.Discard(t.Context(), letters[len(letters)-1]))
			letters = letters[:len(letters)-1]
		}), 2048.0)
		assert.Empty(t, m.letters())
	})
}

func TestAnIdleSubscriptionTakesUnder1KiB(t *testing.T) {
	for name, messages := range map[string]int{"new": 0, "after a message": 1, "after a few": 3, "after a burst": 40} {
		t.Run(name, func(t *testing.T) {
			const n = 10_000
			m := newBus(t)
			assert.Less(t, growth(func() {
				for i := range n {
					topic := "room." + strconv.Itoa(i)
					m.subscribe(topic, func(userCreated) {})
					for range messages {
						m.publish(topic, userCreated{})
					}
				}
				m.settle()
			})/n, 1024)
		})
	}
}

func TestSubscriptionsThatComeAndGoLeaveNothing(t *testing.T) {
	for name, atOnce := range map[string]int{"in waves": 10, "all at once": 100_000} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t)
			listen[int](m, "resident", mq.WithName("resident"))
			assert.Less(t, growth(func() {
				for first := 0; first < 100_000; first += atOnce {
					var subs []*mq.Subscription
					for i := first; i < first+atOnce; i++ {
						name := strconv.Itoa(i)
						sub, err := m.Subscribe("room."+name+".#", func(int) {}, mq.WithName(name), mq.WithPatterns("all"))
						if err != nil {
							t.Fatal(err)
						}
						subs = append(subs, sub)
					}
					m.publish("all", 1)
					for _, sub := range subs {
						assert.NoError(t, sub.Unsubscribe())
					}
				}
				m.settle()
			}), 2*mebibyte)
			assert.Zero(t, busGoroutines())
			assert.EqualValues(t, 100_000, m.Stats().Acknowledged)
		})
	}
}

func TestLargeValuesStayWithinTheCapacity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const capacity = 8 * mebibyte
		m := newBus(t, mq.WithCapacity(plenty, capacity))
		m.subscribe("a", func([]byte) { time.Sleep(time.Second) })
		value := make([]byte, mebibyte)
		assert.Less(t, growth(func() {
			for range 64 {
				m.publish("a", value)
			}
		}), capacity+mebibyte, "the handler has its own copy of one")
		runtime.KeepAlive(value)
	})
}

func TestTrafficLeavesTheHeapFlat(t *testing.T) {
	for name, publish := range map[string]func(m *testBus, unique string){
		"topics":  func(m *testBus, unique string) { m.publish(unique, 1) },
		"keys":    func(m *testBus, unique string) { m.publish("n", 1, mq.WithKey(unique)) },
		"retries": func(m *testBus, unique string) { m.publish("n", -1, mq.WithKey(unique)) },
		"delays":  func(m *testBus, _ string) { m.publish("n", 1, mq.WithDelay(time.Second)) },
		"letters": func(m *testBus, unique string) { m.publish("n", uint64(1<<63), mq.WithKey(unique)) },
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t, mq.WithConcurrency(4), mq.WithDiscardDeadLetters(), retryEvery(time.Second))
			m.subscribe("#", func(msg mq.Message[int]) error {
				if msg.Value < 0 && msg.Attempt == 1 {
					return errBoom
				}
				return nil
			})
			assert.Less(t, growth(func() {
				for i := range 30_000 {
					publish(m, strconv.Itoa(i))
				}
				m.settle()
			}), mebibyte/2)
		})
	}
}

func TestHeadersLeaveTheHeapFlat(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for oddOnes := range 2 {
		m := newBus(t)
		var last mq.Meta // one message that is kept must not keep the others
		m.subscribe("n", func(msg mq.Message[int]) { last = msg.Meta })
		assert.Less(t, growth(func() {
			m.count("n", oddOnes, mq.WithHeader("a", "1"))
			m.count("n", 50_000, mq.WithHeader("a", "1"), mq.WithHeader("b", "2"))
			m.settle()
		}), mebibyte/2)
		assert.Equal(t, "2", last.Header("b"))
	}
}

func TestABurstKeepsNoOtherTypeOutOfTheRouteCache(t *testing.T) {
	allocs := func(burst bool) float64 {
		m := newBus(t)
		m.subscribe("n", func(int) {}, mq.WithCapacity(plenty, plenty)).Pause()
		if burst {
			for i := range 100 {
				require.NoError(t, numbers.Publish(t.Context(), m.MQ, i))
			}
		}
		return testing.AllocsPerRun(5000, func() { _ = mq.Topic[int64]("n").Publish(context.Background(), m.MQ, 1) })
	}
	assert.Equal(t, allocs(false), allocs(true))
}

func TestACopyingBacklogDoesNotKeepTheOriginalAlive(t *testing.T) {
	for name, other := range map[string]mq.SubscribeOption{
		"beside a sharer":           mq.WithSharedValues(),
		"beside a panicking filter": mq.WithFilter(func(mq.Meta) bool { panic("boom") }),
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t)
			m.subscribe("n", func([]byte) {}, other, mq.WithDiscardDeadLetters())
			slow := m.subscribe("n", func([]byte) {}, mq.WithCapacity(1000, 1<<20))
			slow.Pause()
			before := liveHeap()
			for range 100 {
				m.publish("n", make([]byte, 1<<20)[:16])
			}
			m.settle()
			grown := liveHeap() - before
			assert.Less(t, grown, 4<<20, "a backlog of 1 MiB that counts %d bytes", slow.Stats().Bytes)
		})
	}
}

func TestPublishAllocatesLittleMoreThanATopic(t *testing.T) {
	type parcel struct {
		Carrier string
		Weights []int
	}
	const handlers, copies = 4, 1 + 4 // Each copy allocates the slice.
	for name, c := range map[string]struct {
		handler any
		value   any
		most    float64
	}{
		// A call has a context of its own, and the bus a box of its own.
		"Func":    {mq.Func(func(context.Context, parcel) error { return nil }), parcel{"dhl", []int{1}}, copies + handlers + 1},
		"value":   {func(parcel) {}, parcel{"dhl", []int{1}}, copies + 1},
		"pointer": {func(*parcel) error { return nil }, &parcel{"dhl", []int{1}}, 2 * copies},
	} {
		t.Run(name, func(t *testing.T) {
			m := newBus(t)
			for range handlers {
				m.subscribe("a", c.handler)
			}
			const burst = 1000
			allocs := testing.AllocsPerRun(20, func() {
				for range burst {
					m.publish("a", c.value)
				}
				m.settle()
			})
			assert.Less(t, allocs/burst, c.most+0.5)
		})
	}
}

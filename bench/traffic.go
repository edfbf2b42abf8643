package bench

import (
	"context"
	"crypto/sha256"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/rounds"
)

// A traffic is a workload that any bus of orders can run.
type traffic func(opener[order]) Workload

func toSubscribers(n int) traffic {
	return func(open opener[order]) Workload { return fanOut(open, flat, n) }
}

// besideComputation runs a workload while a goroutine for each processor computes without ever blocking.
func besideComputation(work Workload) Workload {
	return func(b *testing.B) error {
		var stop atomic.Bool
		var computing sync.WaitGroup
		defer computing.Wait()
		defer stop.Store(true)
		for range runtime.GOMAXPROCS(0) {
			computing.Go(func() {
				for sum := sha256.Sum256(nil); !stop.Load(); {
					sum = sha256.Sum256(sum[:])
				}
			})
		}
		return work(b)
	}
}

// inTurn takes the topics in a cycle. The first few have a subscriber each, and the rest have none.
func inTurn(b *testing.B, open opener[order], topics []string, subscribed int) error {
	want := make([]int, subscribed)
	for i := range want {
		want[i] = turns(i, len(topics), b.N)
	}
	return deliver(b, open, flat, topics[:subscribed], want, func(bus bus[order], _ *tallySet[order]) error {
		return publishInTurn(bus, topics, flat, b.N)
	})
}

// onTopics publishes on each topic in turn. Only the first has a subscriber.
func onTopics(topics ...string) traffic {
	return func(open opener[order]) Workload {
		return func(b *testing.B) error { return inTurn(b, open, topics, 1) }
	}
}

// topicEach publishes in random order to subscriptions that have a topic each.
func topicEach(subscriptions int) traffic {
	return func(open opener[order]) Workload {
		return func(b *testing.B) error {
			ids := rand.New(rand.NewPCG(1, 2)).Perm(subscriptions)
			return inTurn(b, open, topicsWithIDs(subscriptions, func(i int) int { return ids[i] }), subscriptions)
		}
	}
}

// freshIDs never publishes on a topic twice.
func freshIDs(open opener[order]) Workload {
	return func(b *testing.B) error {
		topics := topicsWithIDs(b.N, func(i int) int { return 1e9 + i })
		return deliver(b, open, flat, []string{"orders.*.paid"}, []int{b.N}, func(bus bus[order], _ *tallySet[order]) error {
			return publishInTurn(bus, topics, flat, b.N)
		})
	}
}

// topicsWithIDs lays n topics end to end, so that fetching them is no part of the figures.
func topicsWithIDs(n int, id func(i int) int) []string {
	var text []byte
	for i := range n {
		text = append(strconv.AppendInt(append(text, "orders."...), int64(id(i)), 10), ".paid "...)
	}
	return strings.Fields(string(text))
}

// fromIdle publishes bursts of a size, and before each lets the bus and the processors come to
// rest. Its time is that of the median burst, for one message, without the rest.
func fromIdle(size int) traffic {
	return func(open opener[order]) Workload {
		return func(b *testing.B) error {
			times := make([]float64, 0, b.N/size+1)
			return deliver(b, open, flat, []string{topic}, []int{0}, func(bus bus[order], l *tallySet[order]) error {
				if err := l.wait(); err != nil { // a tally that wants nothing starts out done
					return err
				}
				for left := b.N; left > 0; left -= size {
					took, err := burst(bus, l, min(left, size))
					if err != nil {
						return err
					}
					times = append(times, took)
				}
				b.ReportMetric(rounds.Median(times), string(Time))
				l.done <- nil // for deliver, which waits once more
				return nil
			})
		}
	}
}

// burst returns the nanoseconds for each of n messages to a bus at rest.
func burst(bus bus[order], l *tallySet[order], n int) (float64, error) {
	if err := bus.flush(); err != nil {
		return 0, err
	}
	time.Sleep(100 * time.Microsecond)
	l.tallies[0].want += n
	start := time.Now()
	if err := publishInTurn(bus, []string{topic}, flat, n); err != nil {
		return 0, err
	}
	err := l.wait()
	return float64(time.Since(start)) / float64(n), err
}

// restingBus is mq whose flush waits until its worker has ended.
type restingBus struct{ typedBus[order] }

func openResting() bus[order] { return &restingBus{typedBus[order]{m: mq.NewMQ()}} }

func (b *restingBus) flush() error { return b.m.Wait(context.Background()) }

// mixed alternates refunds and orders on one topic, for one subscriber that takes both.
func mixed(open opener[any]) Workload {
	return func(b *testing.B) error {
		values := [2]any{refund(flat), flat}
		return deliver(b, open, any(flat), []string{topic}, []int{b.N}, func(bus bus[any], _ *tallySet[any]) error {
			for left := b.N; left > 0; left-- { // the last is an order
				if err := bus.publish(topic, values[left%2]); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

// sorted alternates orders and refunds on one topic, with a subscription for each type.
func sorted(b *testing.B) error {
	open := func() bus[order] { return &sortingBus{typedBus: typedBus[order]{m: mq.NewMQ(quiet)}} }
	want := []int{turns(0, 2, b.N), turns(1, 2, b.N)}
	return deliver(b, open, flat, []string{topic, topic}, want, func(bus bus[order], _ *tallySet[order]) error {
		return publishInTurn(bus, []string{topic}, flat, b.N)
	})
}

// sortingBus makes every second subscription and every second message one of refunds.
type sortingBus struct {
	typedBus[order]
	subscribed, published int
}

func (b *sortingBus) subscribe(pattern string, t *tally[order]) error {
	if b.subscribed++; b.subscribed%2 == 1 {
		return b.typedBus.subscribe(pattern, t)
	}
	_, err := mq.Topic[refund](pattern).Subscribe(b.m, func(_ context.Context, r mq.Message[refund]) error {
		t.take(order(r.Value))
		return nil
	})
	return err
}

func (b *sortingBus) publish(topic string, o order) error {
	if b.published++; b.published%2 == 1 {
		return b.typedBus.publish(topic, o)
	}
	return mq.Topic[refund](topic).Publish(context.Background(), b.m, refund(o))
}

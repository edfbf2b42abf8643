//go:build !race

package bustest

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

var heapSeeds = flag.Uint64("heap-seeds", 12, "how many random loads to measure the heap under")

const (
	heapCapacity = 8 * mebibyte
	heapMessages = 2000
	// heapConstant covers what the bus keeps beside each undelayed message, whose number the capacity
	// bounds, and the blocks that are partly used.
	heapConstant = 5 * mebibyte
)

// The live heap stays within 1.5 times the bytes that the bus has admitted, plus a constant. Those in
// turn stay within the backlog, the delays' budget and the handlers' allowance in each.
func TestTheHeapStaysWithinWhatTheBusAdmits(t *testing.T) {
	for seed := range *heapSeeds {
		inBubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			if seed%4 == 0 {
				loadHeap(t, r, func() (wide [2 << 10]byte) { return wide })
				return
			}
			body := make([]byte, []int{16, 1 << 10, 8 << 10, 200 << 10}[r.IntN(4)])
			loadHeap(t, r, func() []byte { return body[:len(body)-r.IntN(len(body)/2)] })
		})
	}
}

// A heapLoad is random work for one backlog.
type heapLoad[T any] struct {
	*rand.Rand
	t      *testing.T
	m      *mq.MQ
	value  func() T
	puller *mq.Puller[T] // nil if there is a handler
}

func loadHeap[T any](t *testing.T, r *rand.Rand, value func() T) {
	base := liveHeap()
	l := heapLoad[T]{Rand: r, t: t, value: value, m: mq.NewMQ(
		mq.WithLogger(slog.New(slog.DiscardHandler)), mq.WithCapacity(heapMessages, heapCapacity), mq.WithPublishTimeout(time.Second),
		mq.WithMaxAttempts(2), retryEvery(time.Hour), mq.WithLease(time.Hour), mq.WithConcurrency(4), mq.WithBatch(20, 64<<10, 0),
	)}
	check := func(admitted int64, when string) {
		require.LessOrEqual(t, admitted, int64(2*2*heapCapacity), when)
		require.Less(t, liveHeap()-base, int(admitted)*3/2+heapConstant, when)
	}
	l.subscribe()
	for round := range 8 {
		for range 12 {
			l.step()
		}
		synctest.Wait()
		check(l.m.Stats().Bytes, fmt.Sprint("round ", round))
	}
	admitted := l.m.Stats().Bytes
	left := l.m.Shutdown(within(t, 0))
	synctest.Wait()
	check(admitted, "after the shutdown")
	runtime.KeepAlive(left)
}

// outcome settles most messages, and leaves a scattered few in each way that a message can stay.
func outcome(meta mq.Meta) error {
	switch meta.Key {
	case "retry":
		return errBoom
	case "letter":
		return mq.Reject(errBoom)
	case "panic":
		panic(errBoom)
	}
	return nil
}

func (l *heapLoad[T]) subscribe() {
	const topic = "load"
	var err error
	work := func(ctx context.Context) {
		select {
		case <-time.After(ms):
		case <-ctx.Done():
		}
	}
	switch l.IntN(3) {
	case 0:
		l.puller, err = mq.Topic[T](topic).Pull(l.m)
	case 1:
		_, err = mq.Topic[T](topic).Subscribe(l.m, func(ctx context.Context, msg mq.Message[T]) error {
			work(ctx)
			return outcome(msg.Meta)
		})
	default:
		_, err = mq.Topic[T](topic).SubscribeBatch(l.m, func(ctx context.Context, batch []mq.Message[T]) error {
			work(ctx)
			return mq.BatchError{0: outcome(batch[0].Meta)}
		})
	}
	require.NoError(l.t, err)
	_, err = l.m.Subscribe("relay", func(ctx context.Context, n int) { l.burst(ctx, n) }, mq.WithConcurrency(1))
	require.NoError(l.t, err)
}

// burst publishes until n messages are in, or a few have been refused.
func (l *heapLoad[T]) burst(ctx context.Context, n int, opts ...mq.PublishOption) {
	for refused := 0; n > 0 && refused < 3; n-- {
		key := mq.WithKey("")
		if l.IntN(40) == 0 {
			key = mq.WithKey([]string{"retry", "letter", "panic"}[l.IntN(3)])
		}
		if mq.Topic[T]("load").Publish(ctx, l.m, l.value(), append(opts, key)...) != nil {
			refused++
		}
	}
}

func (l *heapLoad[T]) step() {
	ctx, n := l.t.Context(), 1+l.IntN([]int{8, 300, 3000}[l.IntN(3)])
	switch l.IntN(8) {
	case 0:
		l.burst(ctx, n)
	case 1:
		l.burst(ctx, 4*n, mq.WithDelay(time.Duration(1+l.IntN(2))*time.Minute), mq.WithHeader("h", "v"))
	case 2:
		_ = mq.Topic[T]("load").PublishBatch(ctx, l.m, slices.Repeat([]T{l.value()}, min(n, 300))) // it may be refused
	case 3: // Stats seals the open block, which leaves it part empty.
		for range n / 6 {
			l.burst(ctx, 6)
			l.m.Stats()
		}
	case 4:
		require.NoError(l.t, l.m.Publish("relay", n))
		for l.m.Stats().Subscriptions[1].Backlog > 0 { // the burst draws numbers too
			time.Sleep(100 * ms)
		}
	case 5:
		time.Sleep(time.Duration(l.IntN(60)) * time.Second)
	default:
		l.receive(n)
	}
}

// receive leaves one message of each Receive to its lease.
func (l *heapLoad[T]) receive(limit int) {
	for i := 0; i < 20 && l.puller != nil; i++ {
		deliveries, err := l.puller.Receive(within(l.t, ms), limit)
		if err != nil {
			return
		}
		for _, d := range deliveries[1:] {
			if d.Key == "" {
				require.NoError(l.t, d.Ack())
			} else {
				require.NoError(l.t, d.Nack(errBoom))
			}
		}
	}
}

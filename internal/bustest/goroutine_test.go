package bustest

import (
	"log/slog"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

// busGoroutines counts the goroutines in the bubble that neither the test nor synctest started.
func busGoroutines() (n int) {
	synctest.Wait()
	stacks := make([]byte, 1<<20)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if strings.Contains(stack, "synctest bubble") && !strings.Contains(stack, "testing.tRunner") && !strings.Contains(stack, "testing/synctest") {
			n++
		}
	}
	return n
}

func TestAnIdleBusHasNoGoroutine(t *testing.T) {
	for name, opts := range busKinds {
		inBubble(t, name, func(t *testing.T) {
			// It is never closed: the bubble fails if a goroutine is left.
			m := &testBus{t: t, MQ: mq.NewMQ(append([]mq.Option{mq.WithLogger(slog.New(slog.DiscardHandler))}, opts...)...)}
			m.DeadLetters()
			s := newTurnstile(m, "n", mq.WithConcurrency(8), mq.WithTimeout(time.Hour))
			m.subscribe("n", failOnce(new(recorder.List[int])), inGroup, mq.WithContext(t.Context()))
			m.subscribe("n", rejectAll)
			listenToBatches(m, nil, mq.WithBatch(30, plenty, time.Second))
			p := pull(m)
			assert.Zero(t, busGoroutines())

			m.count("n", 100)
			assert.Equal(t, 8, busGoroutines(), "one for each call")
			s.open()
			for _, d := range receive(t, p, 100) {
				require.NoError(t, d.Ack())
			}
			m.settle()
			assert.Zero(t, busGoroutines())
		})
	}
}

func TestWaitingMessagesNeedNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 30_000
		m := newBus(t, roomFor(plenty), retryEvery(time.Hour), mq.WithConcurrency(4))
		m.subscribe("n", func(msg mq.Message[int]) error {
			if msg.Attempt == 1 {
				return errBoom
			}
			return nil
		})
		for i := range n / 3 {
			m.publish("n", i)
			m.publish("n", i, mq.WithKey(strconv.Itoa(i)))
			m.publish("n", i, mq.WithDelay(time.Hour))
		}
		assert.Zero(t, busGoroutines())
		assert.Equal(t, n, m.Stats().Delayed)
		assert.Equal(t, 2*time.Hour, elapsed(m.settle))
		assert.EqualValues(t, n, m.Stats().Acknowledged)
	})
}

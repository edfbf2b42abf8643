package drivertest

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

var recoveryCases = []testCase{
	{"HandlerSlowerThanTheLease", slowHandler},
	{"CutConnection", cutConnection},
	{"CutPrivateQueue", cutPrivateQueue},
	{"ShutdownFinishesWorkInFlight", gracefulShutdown},
	{"ShutdownOutOfTime", abruptShutdown},
	{"ShutdownFromAFilter", shutdownFromAFilter},
}

func slowHandler(w *world) {
	if w.Lease == 0 {
		w.Skip("there is no lease")
	}
	var started recorder.List[int]
	for range 2 {
		w.subscribe(w.bus(), "t", func(n int) {
			started.Add(n)
			if n == 0 {
				time.Sleep(w.Lease * 5 / 2)
			}
		}, mq.WithGroup("g"))
	}
	publisher := w.bus()
	w.publishRange(publisher, 0, 20)
	await(w, &started, 20)
	w.publishRange(publisher, 20, 21)
	assert.Equal(w, upTo(21), await(w, &started, 21), "neither the slow message nor those that waited may come twice")
}

// firsts returns each step only where it first occurs.
func firsts(all []step) []step {
	seen := make(map[step]bool)
	return slices.DeleteFunc(all, func(s step) bool {
		again := seen[s]
		seen[s] = true
		return again
	})
}

func cutConnection(w *world) {
	m, cut := w.fragileBus()
	var got recorder.List[step]
	w.subscribe(m, "steps", func(s step) {
		got.Add(s)
		time.Sleep(time.Millisecond)
	}, mq.WithGroup("g"), mq.WithPartitions(2), mq.WithConcurrency(4))
	var sent []step
	for round := range 3 {
		batch := stepsOf(10, 20*round, 20*round+20)
		w.until("a publish is confirmed", func() bool { return steps.PublishBatch(w.ctx(), m, batch) == nil })
		sent = append(sent, batch...)
		w.until("the round has begun", func() bool { return len(firsts(got.All())) > len(sent)-len(batch) })
		cut()
	}
	w.until("all are handled", func() bool { return len(firsts(got.All())) >= len(sent) })
	assert.Equal(w, byKey(sent), byKey(firsts(got.All())))
}

func cutPrivateQueue(w *world) {
	var log recorder.Log
	m, cut := w.fragileBus(mq.WithLogger(log.Logger()))
	var got recorder.List[int]
	w.subscribe(m, "t", got.Add, mq.WithPrivateQueue())
	publisher := w.bus()
	w.publishRange(publisher, 0, 1)
	await(w, &got, 1)
	cut()
	sent := 1
	w.until("the queue is back", func() bool {
		w.publishRange(publisher, sent, sent+1)
		sent++
		return slices.Max(got.All()) > 0
	})
	w.until("the last message has come", func() bool { return slices.Contains(got.All(), sent-1) })
	if seen := slices.Compact(slices.Sorted(slices.Values(got.All()))); len(seen) < sent {
		assert.Contains(w, strings.Join(log.All(), ""), "has missed", "%d of %d messages came", len(seen), sent)
	}
}

func gracefulShutdown(w *world) {
	var got recorder.List[int]
	var followed recorder.List[int]
	m := w.bus()
	w.subscribe(w.bus(), "next", followed.Add, mq.WithGroup("next"))
	closing, begin := context.WithCancel(w.Context())
	defer begin()
	w.subscribe(m, "t", func(ctx context.Context, n int) error {
		got.Add(n)
		<-closing.Done()
		return m.PublishContext(ctx, "next", n, mq.WithKey("k"))
	}, mq.WithGroup("g"))
	w.publishRange(m, 0, 50)
	await(w, &got, 1)

	closed, ctx := make(chan error, 1), w.ctx()
	go func() { closed <- m.Shutdown(ctx) }()
	w.until("the shutdown has begun", func() bool { return m.Publish("probe", 0) != nil })
	begin()
	require.NoError(w, <-closed)
	assert.Equal(w, got.All(), await(w, &followed, got.Len()), "handlers may still publish")

	if !w.inMemory() {
		successor := w.bus()
		w.subscribe(successor, "t", got.Add, mq.WithGroup("g"))
		w.publishRange(successor, 50, 51)
		assert.Equal(w, upTo(51), await(w, &got, 51), "the next process goes on where this one stopped")
		return
	}
	assert.Equal(w, upTo(50), got.All())
}

func shutdownFromAFilter(w *world) {
	w.needDriver()
	m := w.bus()
	member := w.subscribe(m, "t", func(int) {}, mq.WithGroup("g"), mq.WithFilter(func(mq.Meta) bool { return m.Close() == nil }))
	w.publishRange(w.bus(), 0, 1)
	w.ended(member)
	assert.NoError(w, m.Shutdown(w.ctx()))
}

func abruptShutdown(w *world) {
	w.needDriver()
	var before, after recorder.List[int]
	m := w.bus()
	w.subscribe(m, "t", func(ctx context.Context, n int) error {
		before.Add(n)
		if n == 5 {
			<-ctx.Done()
		}
		return ctx.Err()
	}, mq.WithGroup("g"), mq.WithMaxAttempts(1))
	w.publishRange(m, 0, 20)
	await(w, &before, 6)
	ctx, cancel := context.WithTimeout(w.Context(), 10*time.Millisecond)
	defer cancel()
	require.NoError(w, m.Shutdown(ctx), "the broker keeps what is left")

	successor := w.bus()
	w.subscribe(successor, "t", after.Add, mq.WithGroup("g"))
	assert.Equal(w, upTo(20)[5:], await(w, &after, 15))
	w.letters(successor, "", 0)
}

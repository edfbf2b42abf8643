package drivertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

var orderCases = []testCase{
	{"KeyOrderThroughRetries", orderThroughRetries},
	{"RetryingKeyStarvesNoOther", noStarvation},
	{"GroupsAcrossProcesses", groupsAcrossProcesses},
	{"Partitions", partitions},
	{"Unordered", unordered},
	{"Handover", handover},
	{"Pull", pull},
	{"Batches", batches},
}

// A step is the Nth message of its key.
type step struct {
	Key string
	N   int
}

func (s step) MessageKey() string { return s.Key }

const steps mq.Topic[step] = "steps"

var (
	errAgain  = errors.New("try again")
	quickly   = mq.WithBackoff(mq.Steps(2 * time.Millisecond))
	endlessly = mq.WithMaxAttempts(1 << 30)
)

// stepsOf returns the steps from and up to a number, for each of so many keys in turn.
func stepsOf(keys, from, to int) (all []step) {
	for n := from; n < to; n++ {
		for key := range keys {
			all = append(all, step{fmt.Sprint("key-", key), n})
		}
	}
	return all
}

func (w *world) publishSteps(m *mq.MQ, all []step) []step {
	w.Helper()
	for batch := range slices.Chunk(all, 500) {
		require.NoError(w, steps.PublishBatch(w.ctx(), m, batch))
	}
	return all
}

func byKey(all []step) map[string][]int {
	numbers := make(map[string][]int)
	for _, s := range all {
		numbers[s.Key] = append(numbers[s.Key], s.N)
	}
	return numbers
}

// inOrder waits for the steps, and checks that each came once and in its key's order.
func (w *world) inOrder(sent []step, got *recorder.List[step]) {
	w.Helper()
	assert.Equal(w, byKey(sent), byKey(await(w, got, len(sent))))
}

func orderThroughRetries(w *world) {
	var got recorder.List[step]
	m := w.bus()
	w.subscribe(m, "steps", func(msg mq.Message[step]) error {
		if msg.Value.N%7 == 0 && msg.Attempt < 3 {
			return errAgain
		}
		got.Add(msg.Value)
		return nil
	}, mq.WithGroup("g"), mq.WithConcurrency(8), mq.WithPartitions(3), quickly)
	w.inOrder(w.publishSteps(m, stepsOf(20, 0, 30)), &got)
}

func noStarvation(w *world) {
	followers := min(3000, cmp.Or(w.MaxUnacknowledged, 1<<30)-100)
	var got recorder.List[step]
	var fixed atomic.Bool
	m := w.bus()
	w.subscribe(m, "steps", func(s step) error {
		if s.Key == "key-0" && !fixed.Load() {
			return mq.RetryAfter(20*time.Millisecond, errAgain)
		}
		got.Add(s)
		return nil
	}, mq.WithGroup("g"), endlessly)
	stuck := w.publishSteps(m, stepsOf(1, 0, followers))
	others := w.publishSteps(m, stepsOf(10, 0, 5)[1:10])
	w.inOrder(others, &got)
	fixed.Store(true)
	w.inOrder(append(others, stuck...), &got)
}

func groupsAcrossProcesses(w *world) {
	var shared, audited recorder.List[step]
	for range 3 {
		w.subscribe(w.bus(), "steps", shared.Add, mq.WithGroup("shared"), mq.WithConcurrency(4))
	}
	w.subscribe(w.bus(), "#", audited.Add, mq.WithGroup("audit"))
	sent := w.publishSteps(w.bus(), stepsOf(10, 0, 50))
	w.inOrder(sent, &shared)
	w.inOrder(sent, &audited)
}

// spread publishes to two processes until both work in one round, and returns all that was sent.
func (w *world) spread(got *recorder.List[step], opts ...mq.SubscribeOption) (sent []step) {
	var handled [2]atomic.Int64
	for i := range handled {
		w.subscribe(w.bus(), "steps", func(s step) {
			time.Sleep(time.Millisecond)
			handled[i].Add(1)
			got.Add(s)
		}, append(opts, mq.WithGroup("g"))...)
	}
	publisher, round := w.bus(), 0
	w.until("both processes have a share", func() bool {
		sent = append(sent, w.publishSteps(publisher, stepsOf(100, 2*round, 2*round+2))...)
		round++
		await(w, got, len(sent))
		time.Sleep(100 * time.Millisecond) // only an idle partition has to move
		return min(handled[0].Swap(0), handled[1].Swap(0)) > 0
	})
	return sent
}

func partitions(w *world) {
	var got recorder.List[step]
	w.inOrder(w.spread(&got, mq.WithPartitions(8)), &got)
}

func unordered(w *world) {
	var got recorder.List[step]
	sent := w.spread(&got, mq.WithUnordered())
	assert.ElementsMatch(w, sent, got.All())
}

// handover has members leave with messages read ahead, and others take over from there.
func handover(w *world) {
	var got recorder.List[step]
	opts := []mq.SubscribeOption{mq.WithGroup("g"), mq.WithPartitions(4), mq.WithConcurrency(4)}
	join := func(limit int) (*mq.MQ, *mq.Subscription) {
		m := w.bus()
		return m, w.subscribe(m, "steps", func(s step) error {
			if s.N >= limit {
				return mq.Defer(10 * time.Millisecond)
			}
			got.Add(s)
			return nil
		}, opts...)
	}
	m, member := join(10)
	sent := w.publishSteps(w.bus(), stepsOf(16, 0, 30))
	for done := 10; done < 30; done += 10 {
		await(w, &got, 16*done)
		next, successor := join(done + 10)
		w.leave(m, member)
		m, member = next, successor
	}
	w.inOrder(sent, &got)
}

func pull(w *world) {
	m := w.bus()
	puller, err := steps.Pull(m, mq.WithGroup("g"), quickly)
	require.NoError(w, err)
	sent := w.publishSteps(w.bus(), stepsOf(5, 0, 20))
	var got recorder.List[step]
	for ctx := w.ctx(); got.Len() < len(sent); {
		deliveries, err := puller.Receive(ctx, 4)
		require.NoError(w, err)
		for _, d := range deliveries {
			if d.Value.N%5 == 0 && d.Attempt == 1 {
				require.NoError(w, d.Nack(errAgain))
				continue
			}
			got.Add(d.Value)
			require.NoError(w, d.Ack())
		}
	}
	w.inOrder(sent, &got)
	w.leave(m, puller.Subscription)
	w.nothingLeft("steps")
}

func batches(w *world) {
	var got recorder.List[step]
	var sizes recorder.List[int]
	m := w.bus()
	member, err := steps.SubscribeBatch(m, func(_ context.Context, msgs []mq.Message[step]) error {
		sizes.Add(len(msgs))
		if sizes.Len() == 2 {
			return errAgain
		}
		for _, msg := range msgs {
			got.Add(msg.Value)
		}
		return nil
	}, mq.WithGroup("g"), mq.WithBatch(25, 1<<20, time.Second), quickly)
	require.NoError(w, err)
	w.inOrder(w.publishSteps(w.bus(), stepsOf(10, 0, 20)), &got)
	assert.Equal(w, 25, slices.Max(sizes.All()))
	w.leave(m, member)
	w.nothingLeft("steps")
}

// nothingLeft checks that the memberless group "g", of one partition, has nothing to deliver again.
func (w *world) nothingLeft(topic string) {
	w.Helper()
	var got recorder.List[string]
	m := w.bus()
	w.subscribe(m, topic, func(msg mq.Message[any]) { got.Add(msg.ID()) }, mq.WithGroup("g"))
	w.publish(m, topic, 0, mq.WithID("last"))
	assert.Equal(w, []string{"last"}, await(w, &got, 1), "settled messages must not come again")
}

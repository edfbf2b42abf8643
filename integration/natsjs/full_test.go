package natsjs_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
)

// Neither server has memory for streams, as is common.
var (
	smallServer  = "jetstream { max_file_store: 256KB, max_memory_store: 0 }"
	smallAccount = account("max_file: 256KB, max_memory: 0")
)

// fill has another program take all the room that is left, and returns a function that frees it.
func fill(t *testing.T, js jetstream.JetStream) (free func()) {
	t.Helper()
	stream, err := js.CreateOrUpdateStream(soon(t), jetstream.StreamConfig{Name: "filler"})
	require.NoError(t, err)
	for _, size := range []int{16 << 10, 256, 0} {
		for err = nil; err == nil; {
			_, err = js.Publish(soon(t), "filler", make([]byte, size))
		}
		require.ErrorContains(t, err, "resource")
	}
	return func() { require.NoError(t, stream.Purge(soon(t))) }
}

func TestANewProcessDrainsAFullStore(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{"server": smallServer, "account": smallAccount} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := startConfigured(t, config).ClientURL()
			publisher, stored := bus(t, url), 0
			require.NoError(t, publisher.DeclareGroup(soon(t), "g", "t"))
			for publisher.Publish("t", stored, mq.WithKey("k")) == nil {
				stored++
			}
			require.Greater(t, stored, 1000)

			m, got := mq.NewMQ(mq.WithDriver(open(t, url)), mq.WithLogger(slog.New(slog.DiscardHandler))), make(chan int, stored)
			_, err := m.Subscribe("t", func(n int) error {
				if n < 3 {
					return mq.Reject(errors.New(strings.Repeat("a letter is larger than its message ", 50)))
				}
				got <- n
				return nil
			}, mq.WithGroup("g"))
			require.NoError(t, err)
			for n := 3; n < stored; n++ {
				require.Equal(t, n, next(t, got))
			}
			require.NoError(t, m.Shutdown(soon(t)))
			assert.NoError(t, publisher.Publish("t", 0))
			letters, err := publisher.ListDeadLetters(soon(t), "g", 0)
			require.NoError(t, err)
			assert.Len(t, letters, 3)
		})
	}
}

// The stream keeps every message here, for the idle queue, so the store stays full until it is freed.
func TestMembersShareAndHandOverWhileTheStoreIsFull(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *broker{
		"server":  func(t *testing.T) *broker { return startConfigured(t, smallServer) },
		"cluster": func(t *testing.T) *broker { brokers, _ := startCluster(t, 3, smallAccount); return brokers[0] },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := start(t)
			js, q := b.client(t), queue("q")
			crashing := open(t, b.ClientURL())
			openConsumer(t, crashing, queue("idle"))
			first := openConsumer(t, crashing, q)
			require.NoError(t, crashing.Publish(soon(t), numbered(4, 0)))
			held := receive(t, first, 4)
			free := fill(t, js)

			d := open(t, b.ClientURL())
			second := openConsumer(t, d, q)
			for end := time.Now().Add(lease * 3 / 2); time.Now().Before(end); {
				for _, c := range []driver.Consumer{first, second} {
					_, err := c.Renew(soon(t))
					require.NoError(t, err)
				}
				ctx, cancel := context.WithTimeout(t.Context(), lease/10)
				got, _ := second.Receive(ctx, 1)
				cancel()
				require.Empty(t, got, "the partition has an owner")
			}
			ack(t, first, held[:1])
			require.NoError(t, crashing.Close())
			held = receive(t, second, 3)
			assert.Equal(t, []string{"1", "2", "3"}, ids(held), "after a crash")

			ack(t, second, held[:1])
			require.NoError(t, second.Close(soon(t)))
			third := openConsumer(t, d, q)
			assert.Equal(t, []string{"2", "3"}, ids(receive(t, third, 2)), "after a shutdown")

			free()
			require.Eventually(t, func() bool {
				_, err := third.Renew(soon(t))
				return assert.NoError(t, err) && streamInfo(t, js, "KV_mq_rosters").State.Consumers == 0
			}, patience, lease/10, "no spare membership is left")
		})
	}
}

func TestMembersThatJoinAFullStoreAtOnceShareNoPartition(t *testing.T) {
	t.Parallel()
	const members, total = 6, 200
	b := startConfigured(t, smallServer)
	opts, publisher := []mq.SubscribeOption{mq.WithGroup("g"), mq.WithPartitions(4)}, bus(t, b.ClientURL())
	require.NoError(t, publisher.DeclareGroup(soon(t), "g", "t", opts[1:]...))
	require.NoError(t, publisher.DeclareGroup(soon(t), "idle", "t"))
	var sent, handled []int
	for n := range total {
		require.NoError(t, publisher.Publish("t", n))
		sent = append(sent, n)
	}
	fill(t, b.client(t))

	got, buses := make(chan int, members*total), make([]*mq.MQ, members)
	for i := range buses {
		buses[i] = bus(t, b.ClientURL())
	}
	var joining sync.WaitGroup
	for _, m := range buses {
		joining.Go(func() {
			_, err := m.Subscribe("t", func(n int) { got <- n }, opts...)
			assert.NoError(t, err)
		})
	}
	joining.Wait()
	for range total {
		handled = append(handled, next(t, got))
	}
	for _, m := range buses {
		require.NoError(t, m.Shutdown(soon(t)))
	}
	assert.ElementsMatch(t, sent, handled)
	assert.Empty(t, got)
}

func letter(ref string, size int, at time.Time) driver.Letter {
	return driver.Letter{
		Message: driver.Message{ID: ref, Topic: "t", Queue: "q", Body: []byte(strings.Repeat("}", size))},
		Ref:     ref, Subscription: "q", Reason: "rejected", Error: `"}`, Attempts: 1, At: at.UTC(),
	}
}

func TestLettersInAFullStore(t *testing.T) {
	t.Parallel()
	b := startConfigured(t, smallAccount)
	d, now := open(t, b.ClientURL()), time.Now()
	openConsumer(t, d, queue("q"))
	var letters []driver.Letter
	for i, size := range []int{1, 1, 1 << 20, 1} {
		letters = append(letters, letter(fmt.Sprint("Ref", i), size, now.Add(time.Duration(i))))
	}
	listed := func(subscription string, limit int) []driver.Letter {
		got, err := d.Letters(soon(t), subscription, limit)
		require.NoError(t, err)
		return got
	}
	require.NoError(t, d.Bury(soon(t), letters[0]))
	fill(t, b.client(t))
	for _, l := range []driver.Letter{letters[0], letters[1], letters[1], letters[2]} {
		require.NoError(t, d.Bury(soon(t), l))
	}
	_, err := d.(driver.Redriver).Redrive(soon(t), letters[:2])
	require.ErrorContains(t, err, "resource limits exceeded")

	require.NoError(t, b.restart())
	js := b.client(t)
	fill(t, js)()
	require.NoError(t, d.Bury(soon(t), letters[1]))
	require.NoError(t, d.Bury(soon(t), letters[3]))
	assert.Equal(t, letters, listed("", 0))
	assert.Equal(t, letters[:2], listed("q", 2))
	assert.Empty(t, listed("other", 0))

	spare := letters[2]
	spare.Body = nil
	leftOut, err := d.(driver.Redriver).Redrive(soon(t), []driver.Letter{letters[0], spare})
	require.NoError(t, err)
	assert.Empty(t, leftOut)
	assert.Equal(t, []string{"Ref0", "Ref2"}, ids(receive(t, openConsumer(t, d, queue("q")), 2)))
	require.NoError(t, d.Forget(soon(t), letters[1:2]))
	assert.Equal(t, letters[3:], listed("", 0))
	assert.Zero(t, streamInfo(t, js, "mq_letters").State.Consumers, "no spare record is left")
}

func TestALetterThatFindsNoRoomIsRefusedWhole(t *testing.T) {
	t.Parallel()
	b := startConfigured(t, account("max_file: 256KB, max_consumers: 3"))
	d, js := open(t, b.ClientURL()), b.client(t)
	fill(t, js)
	assert.ErrorContains(t, d.Bury(soon(t), letter("Large", 1<<19, time.Now())), "the store is full")
	assert.Zero(t, streamInfo(t, js, "mq_letters").State.Consumers)
	assert.ErrorContains(t, d.Bury(soon(t), letter("Huge", 20<<20, time.Now())), "discard dead letters")

	editStream(t, js, "mq_letters", func(c *jetstream.StreamConfig) { c.ConsumerLimits.InactiveThreshold = time.Hour })
	assert.ErrorContains(t, d.Bury(soon(t), letter("Small", 1, time.Now())), "would expire")
}

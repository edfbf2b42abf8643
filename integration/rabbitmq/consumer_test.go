package rabbitmq_test

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/amqptest"
	"github.com/mq/mq/driver"
)

func ids(deliveries []driver.Delivery) (all []string) {
	for _, d := range deliveries {
		all = append(all, d.ID)
	}
	return all
}

func receipts(deliveries []driver.Delivery) (all []driver.Receipt) {
	for _, d := range deliveries {
		all = append(all, d.Receipt)
	}
	return all
}

func counting(from, to int) (all []string) {
	for i := from; i < to; i++ {
		all = append(all, strconv.Itoa(i))
	}
	return all
}

// receiveFor returns all that comes within d.
func (s sandbox) receiveFor(c driver.Consumer, d time.Duration) (got []driver.Delivery) {
	ctx, cancel := context.WithTimeout(s.ctx, d)
	defer cancel()
	for {
		more, err := c.Receive(ctx, 1000)
		got = append(got, more...)
		if err != nil {
			require.ErrorIs(s, err, context.DeadlineExceeded)
			return got
		}
	}
}

func TestPrefetchGrowsOnlyOnDemand(t *testing.T) {
	inBubble(t, func(s sandbox, server *amqptest.Server, d driver.Driver) {
		c := s.consumer(d, 1, 10)
		require.NoError(s, d.Publish(s.ctx, numbered(0, 1000)))
		unacked := func() int {
			synctest.Wait()
			q, _ := server.Queue("mq:queue:g:0")
			return q.Unacked
		}
		s.receive(c, 1)
		assert.Equal(s, 2, unacked())
		s.receive(c, 2)
		assert.Equal(s, 22, unacked())
		s.receive(c, 500)
		assert.Equal(s, 522, unacked())
		time.Sleep(12 * time.Hour)
		assert.Equal(s, 522, unacked(), "the broker's consumer timeout does not apply")
	})
}

// Small messages earn a deep prefetch, which the broker then spends on large ones.
func TestLargeMessagesBehindSmallOnesStayOutOfMemory(t *testing.T) {
	const small, large, size = 100, 1400, 64 << 10
	body := func(id string) []byte { return bytes.Repeat(fmt.Appendf(nil, "%8s", id), size/8) }
	onBothBrokers(t, func(t *testing.T, url string) {
		s := newSandbox(t, url)
		d := s.driver()
		c := s.consumer(d, 1, 1024)
		require.NoError(t, d.Publish(s.ctx, numbered(0, small)))
		for batch := range slices.Chunk(numbered(small, small+large), 100) {
			msgs := slices.Clone(batch) // so that the bodies are garbage afterwards
			for i := range msgs {
				msgs[i].Body = body(msgs[i].ID)
			}
			require.NoError(t, d.Publish(s.ctx, msgs))
		}
		before := liveHeap()
		got := s.receive(c, small)
		require.Eventually(t, func() bool { return s.network.consuming().read.Load() > large*size }, time.Minute, time.Millisecond)
		require.EventuallyWithT(t, func(t *assert.CollectT) { // the last few may be on their way to a file
			assert.InDelta(t, bufferBytes, liveHeap()-before, 8<<20)
		}, time.Minute, 10*time.Millisecond)

		got = append(got, s.receive(c, large)...)
		require.Equal(t, counting(0, small+large), ids(got))
		for i := small; i < small+large; i++ {
			require.True(t, bytes.Equal(body(got[i].ID), got[i].Body), "the body of message %d", i)
		}
	})
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which also empties the pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestPrefetchFollowsTheSizeOfTheMessages(t *testing.T) {
	inBubble(t, func(s sandbox, server *amqptest.Server, d driver.Driver) {
		c := s.consumer(d, 64, 1024) // a partition has 32 messages or 1 MiB
		// ahead returns how many the broker has sent, once n messages of a size have been handled.
		ahead := func(n, size int) int {
			require.NoError(s, d.Publish(s.ctx, slices.Repeat([]driver.Message{{Topic: "t", Body: make([]byte, size)}}, n+64)))
			handle := func(n int) {
				for range n {
					require.NoError(s, c.Ack(s.ctx, receipts(s.receive(c, 1))))
					time.Sleep(2 * ackAfter)
				}
			}
			handle(n)
			defer handle(64)
			q, _ := server.Queue("mq:queue:g:0")
			return q.Unacked
		}
		assert.Equal(s, 32, ahead(100, 16))
		assert.LessOrEqual(s, ahead(200, 128<<10), 16)
		assert.Greater(s, ahead(1000, 16), 16)
	})
}

func TestCompetingConsumersKeepEqualRank(t *testing.T) {
	inBubble(t, func(s sandbox, _ *amqptest.Server, d driver.Driver) {
		open := func() driver.Consumer {
			c, err := d.Open(s.ctx, driver.Queue{Name: "g", Patterns: []string{"#"}, Partitions: 1, Unordered: true, Window: 32, Capacity: 1000})
			require.NoError(s, err)
			return c
		}
		veteran, newcomer := open(), open()
		require.NoError(s, d.Publish(s.ctx, numbered(0, 100)))
		require.NoError(s, veteran.Ack(s.ctx, receipts(s.receive(veteran, 100))))
		require.Empty(s, s.receiveFor(newcomer, time.Second))
		require.NoError(s, d.Publish(s.ctx, numbered(0, 4)))
		assert.Len(s, s.receiveFor(newcomer, time.Second), 2)
	})
}

func TestOrderSurvivesConsumersThatTakeOnlySomeOfWhatWasReturned(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, url string) {
		s := newSandbox(t, url)
		d := s.driver()
		first := s.consumer(d, 1, 2)
		require.NoError(t, d.Publish(s.ctx, numbered(0, 200)))
		require.Equal(t, counting(0, 200), ids(s.receive(first, 200)), "through 50 extensions")
		require.NoError(t, first.Close(s.ctx))

		for prefetch := 1; prefetch <= 25; prefetch++ { // which also passes the default delivery limit
			ch := s.bareChannel()
			require.NoError(t, ch.Qos(prefetch*prefetch, 0, false))
			deliveries, err := ch.Consume(s.name+":queue:g:0", "", false, false, false, false, nil)
			require.NoError(t, err)
			next(s, deliveries)
			require.NoError(t, ch.Close())
		}
		for range 10 {
			c := s.consumer(d, 1, 2)
			require.Equal(t, counting(0, 200), ids(s.receive(c, 200)))
			require.NoError(t, c.Close(s.ctx))
		}
	})
}

func TestExtendingGivesAWaitingConsumerNoTurn(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, url string) {
		s := newSandbox(t, url)
		d := s.driver()
		owner, waiting := s.consumer(d, 1, 2), s.consumer(s.driver(), 1, 100)
		require.NoError(t, d.Publish(s.ctx, numbered(0, 100)))
		held := s.receive(owner, 1)
		require.Empty(t, s.receiveFor(waiting, 200*time.Millisecond))
		held = append(held, s.receive(owner, 59)...)
		require.Equal(t, counting(0, 60), ids(held))
		require.NoError(t, owner.Ack(s.ctx, receipts(held[1:])))
		require.NoError(t, owner.Close(s.ctx))
		assert.Equal(t, append(counting(0, 1), counting(60, 100)...), ids(s.receive(waiting, 41)))
	})
}

func TestCloseLosesNoAcknowledgement(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, url string) {
		s := newSandbox(t, url)
		d := s.driver()
		c := s.consumer(d, 1, 1024)
		require.NoError(t, d.Publish(s.ctx, numbered(0, 2000)))
		require.NoError(t, c.Ack(s.ctx, receipts(s.receive(c, 2000)[1:]))) // one by one, for the gap
		require.NoError(t, c.Close(s.ctx))
		require.NoError(t, d.Publish(s.ctx, numbered(2000, 2001)))
		assert.Equal(t, []string{"0", "2000"}, ids(s.receive(s.consumer(d, 1, 1024), 2)))
	})
}

func TestPartitionsFollowTheMembers(t *testing.T) {
	inBubble(t, func(s sandbox, _ *amqptest.Server, d driver.Driver) {
		var members []driver.Consumer
		shares := func() (owned []int) {
			for _, c := range members {
				s.receiveFor(c, 5*time.Second)
			}
			time.Sleep(5 * time.Second)
			require.NoError(s, d.Publish(s.ctx, numbered(0, 200)))
			for _, c := range members {
				got, partitions := s.receiveFor(c, time.Second), map[int]bool{}
				for _, m := range got {
					partitions[m.Shard()%7] = true
				}
				require.NoError(s, c.Ack(s.ctx, receipts(got)))
				owned = append(owned, len(partitions))
			}
			return slices.Sorted(slices.Values(owned))
		}
		for _, want := range [][]int{{7}, {3, 4}, {2, 2, 3}, {1, 2, 2, 2}} {
			members = append(members, s.consumer(d, 7, 100))
			assert.Equal(s, want, shares())
		}
		for _, want := range [][]int{{2, 2, 3}, {3, 4}, {7}} {
			require.NoError(s, members[0].Close(s.ctx))
			members = members[1:]
			assert.Equal(s, want, shares())
		}
	})
}

func TestAPartitionThatCannotDrainCarriesOn(t *testing.T) {
	inBubble(t, func(s sandbox, _ *amqptest.Server, d driver.Driver) {
		first, second := s.consumer(d, 2, 100), s.consumer(d, 2, 100)
		require.NoError(s, d.Publish(s.ctx, numbered(0, 100)))
		held := s.receive(first, 100)
		assert.Empty(s, s.receiveFor(second, time.Second))

		require.NoError(s, d.Publish(s.ctx, numbered(0, 100)))
		held = append(held, s.receiveFor(first, 2*drainTimeout)...)
		require.Len(s, held, 200)

		require.NoError(s, first.Ack(s.ctx, receipts(held)))
		time.Sleep(time.Second)
		require.NoError(s, d.Publish(s.ctx, numbered(0, 100)))
		assert.NotEmpty(s, s.receiveFor(second, time.Second))
	})
}

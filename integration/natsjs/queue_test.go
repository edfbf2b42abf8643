package natsjs_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/natsjs"
)

func queue(name string) driver.Queue {
	return driver.Queue{Name: name, Patterns: []string{"t"}, Partitions: 1, Window: 256, Capacity: 1 << 16}
}

// kinds returns a queue of each kind, named after it.
func kinds() []driver.Queue {
	ordered, unordered, private := queue("ordered"), queue("unordered"), queue("private")
	unordered.Unordered, private.Private = true, true
	return []driver.Queue{ordered, unordered, private}
}

func openConsumer(t *testing.T, d driver.Driver, q driver.Queue) driver.Consumer {
	t.Helper()
	c, err := d.Open(soon(t), q)
	require.NoError(t, err)
	return c
}

func numbered(n, size int) (msgs []driver.Message) {
	for i := range n {
		msgs = append(msgs, driver.Message{ID: fmt.Sprint(i), Topic: "t", Body: make([]byte, size)})
	}
	return msgs
}

// receive returns the next n messages, and renews the session meanwhile.
func receive(t *testing.T, c driver.Consumer, n int) (got []driver.Delivery) {
	t.Helper()
	for whole := soon(t); len(got) < n; {
		again, err := c.Renew(whole)
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(whole, again)
		more, err := c.Receive(ctx, n-len(got))
		cancel()
		if err != nil {
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
		got = append(got, more...)
	}
	return got
}

// failure reads and renews as the bus does, and returns the error that ends the session.
func failure(t *testing.T, c driver.Consumer) (err error) {
	t.Helper()
	whole := soon(t)
	for err == nil {
		ctx, cancel := context.WithTimeout(whole, 100*time.Millisecond)
		_, _ = c.Receive(ctx, 10) // Renew reports the same error
		cancel()
		_, err = c.Renew(whole)
	}
	require.NoError(t, whole.Err(), "the session went on")
	return err
}

func ack(t *testing.T, c driver.Consumer, deliveries []driver.Delivery) {
	t.Helper()
	var receipts []driver.Receipt
	for _, d := range deliveries {
		receipts = append(receipts, d.Receipt)
	}
	require.NoError(t, c.Ack(soon(t), receipts))
}

func ids(deliveries []driver.Delivery) (ids []string) {
	for _, d := range deliveries {
		ids = append(ids, d.ID)
	}
	return ids
}

func TestAcknowledgedMessagesLeaveTheStream(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	m, js := bus(t, b.ClientURL()), b.client(t)
	inbox[int](t, m, "a.#", mq.WithGroup("ordered"), mq.WithPartitions(3))
	inbox[int](t, m, "#.never", mq.WithGroup("takes more than it matches"), mq.WithUnordered())
	inbox[int](t, m, "*.b", mq.WithPrivateQueue())
	require.NoError(t, m.DeclareGroup(soon(t), "idle", "a.b"))
	for _, topic := range []mq.Topic[int]{"a", "a.b", "x.b", "x"} {
		require.NoError(t, topic.PublishBatch(soon(t), m, make([]int, 100)))
	}
	require.Eventually(t, func() bool { return state(t, js).Msgs == 100 }, patience, poll, "only the idle group's are kept")
	require.NoError(t, m.DeleteGroup(soon(t), "idle"))
	require.Eventually(t, func() bool { return state(t, js).Msgs == 0 }, patience, poll)
}

// The stream keeps every message here, for the idle queue.
func TestHandoverRepeatsOnlyWhatIsUnacknowledged(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		lease time.Duration
		leave func(driver.Driver, driver.Consumer) error
	}{
		"at once after Close": {time.Hour, func(_ driver.Driver, c driver.Consumer) error { return c.Close(soon(t)) }},
		"after a crash":       {lease, func(d driver.Driver, _ driver.Consumer) error { return d.Close() }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := startBroker(t, server.Options{}).ClientURL()
			d := open(t, url, natsjs.WithLease(test.lease))
			openConsumer(t, d, queue("idle"))
			first := openConsumer(t, d, queue("q"))
			sent := numbered(4000, 1<<10)
			require.NoError(t, d.Publish(soon(t), sent))
			var acks []driver.Receipt
			var left []string
			for i, delivery := range receive(t, first, 3000) {
				if i%3 == 1 {
					acks = append(acks, delivery.Receipt)
				} else {
					left = append(left, delivery.ID)
				}
			}
			for _, msg := range sent[3000:] {
				left = append(left, msg.ID)
			}
			require.NoError(t, first.Ack(soon(t), acks))
			require.NoError(t, test.leave(d, first))

			second := openConsumer(t, open(t, url), queue("q"))
			assert.Equal(t, left, ids(receive(t, second, len(left))))
			assert.NoError(t, second.Close(soon(t)))
		})
	}
}

func TestUnorderedMessagesAreRenewedAndGivenBack(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	d, q := open(t, b.ClientURL()), queue("q")
	q.Unordered = true
	c := openConsumer(t, d, q)
	require.NoError(t, d.Publish(soon(t), numbered(3, 0)))
	sent := ids(receive(t, c, 3))
	for end := time.Now().Add(lease * 3 / 2); time.Now().Before(end); {
		again, err := c.Renew(soon(t))
		require.NoError(t, err)
		time.Sleep(again)
	}
	rival, err := b.client(t).Consumer(soon(t), "mq_messages", "q_0")
	require.NoError(t, err)
	assert.Zero(t, rival.CachedInfo().NumRedelivered)
	_, err = rival.Next(jetstream.FetchMaxWait(100 * time.Millisecond))
	assert.Error(t, err, "no lease has run out")
	require.NoError(t, c.Close(soon(t)))

	d, q.Name = open(t, b.ClientURL(), natsjs.WithLease(time.Hour)), "long"
	c = openConsumer(t, d, q)
	require.NoError(t, d.Publish(soon(t), numbered(3, 0)))
	receive(t, c, 1)
	require.NoError(t, c.Close(soon(t)))
	assert.ElementsMatch(t, sent, ids(receive(t, openConsumer(t, d, q), 3)), "also those that were read ahead")
}

func TestADeliveryToAnotherReaderEndsTheSession(t *testing.T) {
	t.Parallel()
	for name, following := range map[string]int{"shown by the next": 1, "shown by an audit": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startBroker(t, server.Options{})
			d, q := open(t, b.ClientURL()), queue("q")
			q.Window = 1
			c := openConsumer(t, d, q)
			require.NoError(t, d.Publish(soon(t), numbered(3+following, 0)))
			receive(t, c, 1) // and one more is read ahead
			rival, err := b.client(t).Consumer(soon(t), "mq_messages", "q_0")
			require.NoError(t, err)
			_, err = rival.Next(jetstream.FetchContext(soon(t)))
			require.NoError(t, err)

			for whole := soon(t); err == nil; {
				ctx, cancel := context.WithTimeout(whole, 100*time.Millisecond)
				got, _ := c.Receive(ctx, 10)
				cancel()
				require.Subset(t, []string{"1"}, ids(got))
				_, err = c.Renew(whole)
			}
			assert.ErrorContains(t, err, "went to another consumer")
			require.NoError(t, c.Close(soon(t)))
			assert.Equal(t, []string{"0", "1", "2"}, ids(receive(t, openConsumer(t, d, q), 3)))
		})
	}
}

func TestAStuckPartitionIsNeitherMovedNorStarved(t *testing.T) {
	t.Parallel()
	url := startBroker(t, server.Options{}).ClientURL()
	opts := []mq.SubscribeOption{mq.WithGroup("g"), mq.WithPartitions(2)}
	m := bus(t, url)
	got := inbox[int](t, m, "t", opts...)
	publish := func(n int, opts ...mq.PublishOption) {
		for _, key := range []string{"a", "d"} { // one for each partition
			require.NoError(t, m.Publish("t", n, append(opts, mq.WithKey(key))...))
		}
	}
	require.NotEqual(t, shardOf("a")%2, shardOf("d")%2)
	publish(-1, mq.WithDelay(time.Hour))
	publish(0)
	assert.Equal(t, []int{0, 0}, []int{next(t, got), next(t, got)})

	newcomer := inbox[int](t, bus(t, url), "t", opts...)
	for n, end := 1, time.Now().Add(2*lease); time.Now().Before(end); n++ {
		publish(n)
		assert.Equal(t, []int{n, n}, []int{next(t, got), next(t, got)})
		time.Sleep(lease / 10)
	}
	assert.Empty(t, newcomer)
}

func TestABusyPartitionMovesInOrder(t *testing.T) {
	t.Parallel()
	url := startBroker(t, server.Options{}).ClientURL()
	const keys, each = 16, 1000
	got, joined := make(chan [3]int, keys*each), make(chan struct{})
	join := func(process int) *mq.MQ {
		m := bus(t, url)
		_, err := m.Subscribe("t", func(v [2]int) {
			got <- [3]int{process, v[0], v[1]}
			select {
			case <-joined:
			case <-time.After(time.Millisecond):
			}
		}, mq.WithGroup("g"), mq.WithPartitions(2), mq.WithConcurrency(2))
		require.NoError(t, err)
		return m
	}
	m := join(0)
	for key := range keys {
		batch := make([][2]int, each)
		for n := range batch {
			batch[n] = [2]int{key, n}
		}
		require.NoError(t, mq.Topic[[2]int]("t").PublishBatch(soon(t), m, batch, mq.WithKey(fmt.Sprint(key))))
	}
	join(1)
	var expected [keys]int
	moved := false
	for range keys * each {
		v := next(t, got)
		require.Equal(t, expected[v[1]], v[2], "key %d", v[1])
		expected[v[1]]++
		if v[0] == 1 && !moved {
			moved = true
			close(joined)
		}
	}
	assert.True(t, moved, "the newcomer got no share of the backlog")
}

func TestAPrivateQueueLastsAsLongAsItsProcess(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	js, alive, dead := b.client(t), open(t, b.ClientURL(), natsjs.WithLease(time.Second)), open(t, b.ClientURL(), natsjs.WithLease(time.Second))
	kept, lost := queue("kept"), queue("lost")
	kept.Private, lost.Private, lost.Patterns = true, true, []string{"#"}
	c, doomed := openConsumer(t, alive, kept), openConsumer(t, dead, lost)
	require.NoError(t, alive.Publish(soon(t), numbered(2, 0)))
	receive(t, doomed, 1)
	require.NoError(t, dead.Close())
	require.NoError(t, alive.Publish(soon(t), []driver.Message{{Topic: "other"}}))

	require.Eventually(t, func() bool {
		_, err := c.Renew(soon(t))
		s := state(t, js)
		return assert.NoError(t, err) && s.Consumers == 1 && s.Msgs == 2
	}, patience, 100*time.Millisecond)
	assert.Equal(t, []string{"0", "1"}, ids(receive(t, c, 2)))
}

func TestExtremes(t *testing.T) {
	t.Parallel()
	d, q := open(t, startBroker(t, server.Options{}).ClientURL()), queue("q")
	q.Patterns, q.Partitions = []string{"#"}, driver.Shards
	c := openConsumer(t, d, q)
	sent := []driver.Message{
		{ID: "most words", Topic: strings.Repeat(".", 255)},
		{ID: "longest subject", Topic: strings.Repeat("\xff", 255)},
		{ID: "larger than a partition's pull", Topic: "t", Body: make([]byte, 1<<20-200)},
	}
	require.NoError(t, d.Publish(soon(t), sent))
	for _, got := range receive(t, c, len(sent)) {
		assert.True(t, slices.ContainsFunc(sent, func(m driver.Message) bool {
			return m.ID == got.ID && m.Topic == got.Topic && len(m.Body) == len(got.Body)
		}), got.ID)
	}
	err := d.Publish(soon(t), []driver.Message{{Key: strings.Repeat("k", 1<<16)}})
	assert.ErrorIs(t, err, driver.ErrTooLarge)
	assert.ErrorContains(t, err, "headers take")
}

// Each partition, or each queue, could ask for a message at once, which is more than the server buffers.
func TestLargeBacklogsDoNotFloodTheConnection(t *testing.T) {
	t.Parallel()
	const size, backlogs = 3 << 20, 24
	b := startBroker(t, server.Options{MaxPayload: 8 << 20})
	d, wide := open(t, b.ClientURL(), natsjs.WithLease(time.Hour)), queue("wide") // no timer comes to its aid
	wide.Partitions = driver.Shards
	c := openConsumer(t, d, wide)
	var others []driver.Consumer
	for i := range backlogs {
		q := queue(fmt.Sprint("narrow", i))
		q.Patterns = []string{"other"}
		others = append(others, openConsumer(t, d, q))
	}
	require.NoError(t, d.Publish(soon(t), []driver.Message{{Topic: "other", Body: make([]byte, size)}}))
	for _, m := range numbered(2*backlogs, size) {
		require.NoError(t, d.Publish(soon(t), []driver.Message{m}))
	}

	var readers sync.WaitGroup
	for _, other := range others {
		readers.Go(func() {
			_, err := other.Receive(soon(t), 1)
			assert.NoError(t, err)
		})
	}
	receive(t, c, 2*backlogs)
	readers.Wait()
	require.NoError(t, c.Close(soon(t)))
	receive(t, openConsumer(t, d, wide), 2*backlogs) // by a takeover
	assert.Zero(t, b.NumSlowConsumers())
}

func TestBatchesWaitForTheServersLimit(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{JetStreamLimits: server.JSLimitOpts{MaxBatchInflightPerStream: 1}})
	d := open(t, b.ClientURL())
	openConsumer(t, d, queue("q"))
	var publishers sync.WaitGroup
	for range 3 { // each is sent in two bursts, between which another can begin
		publishers.Go(func() { assert.NoError(t, d.Publish(soon(t), numbered(20, 1<<19))) })
	}
	publishers.Wait()
	assert.EqualValues(t, 60, state(t, b.client(t)).Msgs)
}

func TestAFullStream(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	d, js := open(t, b.ClientURL()), b.client(t)
	c := openConsumer(t, d, queue("q"))
	editStream(t, js, "mq_messages", func(c *jetstream.StreamConfig) { c.MaxMsgs, c.MaxMsgSize = 3, 1000 })
	stream, err := js.Stream(soon(t), "mq_messages")
	require.NoError(t, err)

	assert.ErrorIs(t, d.Publish(soon(t), numbered(1, 1000)), driver.ErrTooLarge)
	spoilt := append(numbered(2, 0), numbered(1, 1000)...)
	assert.ErrorIs(t, d.Publish(soon(t), spoilt), driver.ErrTooLarge)
	assert.ErrorIs(t, d.Publish(soon(t), append(numbered(1, 1000), numbered(2, 0)...)), driver.ErrTooLarge, "wherever it is in the batch")
	assert.ErrorContains(t, d.Publish(soon(t), numbered(4, 0)), "maximum messages")
	assert.Zero(t, state(t, js).Msgs, "an atomic batch is stored whole or not at all")
	assert.ErrorIs(t, open(t, b.ClientURL(), natsjs.WithPartialBatches()).Publish(soon(t), spoilt), driver.ErrTooLarge)
	assert.EqualValues(t, 2, state(t, js).Msgs)
	require.NoError(t, stream.Purge(soon(t)))

	require.NoError(t, d.Publish(soon(t), numbered(3, 0)))
	assert.ErrorContains(t, d.Publish(soon(t), numbered(1, 0)), "maximum messages")
	got := receive(t, c, 3)
	assert.Equal(t, []string{"0", "1", "2"}, ids(got), "nothing was dropped to make room")
	assert.Empty(t, got[2].Headers)
}

// At an operator's limit on unacknowledged messages, the server keeps even a no_wait request open.
func TestAThrottledQueueHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{MaxPayload: 32 << 20}) // so that there is one turn
	d, js, q := open(t, b.ClientURL(), natsjs.WithLease(time.Hour)), b.client(t), queue("throttled")
	q.Unordered = true
	throttled, other := openConsumer(t, d, q), openConsumer(t, d, queue("other"))
	editConsumer(t, js, "throttled_0", func(c *jetstream.ConsumerConfig) { c.MaxAckPending = 1 })
	require.NoError(t, d.Publish(soon(t), numbered(3, 1<<20)))

	first := receive(t, throttled, 1)
	receive(t, other, 3)
	require.NoError(t, throttled.Ack(soon(t), []driver.Receipt{first[0].Receipt}))
	assert.Equal(t, []string{"1"}, ids(receive(t, throttled, 1)))
}

func TestHeadersCountAsReadAhead(t *testing.T) {
	t.Parallel()
	const size, bound, total = 60 << 10, 56 << 20, 80 << 20
	b := startBroker(t, server.Options{})
	d, q := open(t, b.ClientURL(), natsjs.WithLease(time.Hour)), queue("q")
	q.Partitions = 32
	c, msgs := openConsumer(t, d, q), numbered(total/size, 0)
	for i := range msgs {
		msgs[i].Headers = map[string]string{"h": strings.Repeat("x", size)}
	}
	for batch := range slices.Chunk(msgs, 100) {
		require.NoError(t, d.Publish(soon(t), batch))
	}
	sent := func() int {
		stats, err := b.Varz(nil)
		require.NoError(t, err)
		return int(stats.OutBytes)
	}
	received := 0
	for before := 0; sent() > before+size || received < 2*q.Partitions; time.Sleep(20 * poll) {
		before = sent()
		for range q.Partitions {
			got, err := c.Receive(soon(t), 1) // with no renewal, whose answers would count as sent
			require.NoError(t, err)
			received += len(got)
		}
	}
	assert.Less(t, sent()-received*size, bound)
}

func TestAnUnroutedMessageIsNamed(t *testing.T) {
	t.Parallel()
	d := open(t, startBroker(t, server.Options{}).ClientURL())
	assert.ErrorContains(t, d.Publish(soon(t), []driver.Message{{Topic: "a.x", Mandatory: true}}), `no such queue for the topic "a.x"`)
}

func TestOnlyWhatTheDriverAskedForInExcessIsUnrouted(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	d, q := open(t, b.ClientURL()), queue("q")
	q.Patterns = []string{"*", "exact.#", "loose.#.end"}
	c := openConsumer(t, d, q)
	editConsumer(t, b.client(t), "q_0", func(c *jetstream.ConsumerConfig) { c.FilterSubjects = append(c.FilterSubjects, "mq.msg.*.added.later") })
	require.NoError(t, d.Publish(soon(t), []driver.Message{
		{Topic: "exact.a"}, {Topic: "added.later"}, {Topic: "loose.sent", Queue: "q"}, {Topic: "loose.a"}, {Topic: ""},
	}))
	routed := make(map[string]bool)
	for _, got := range receive(t, c, 5) {
		routed[got.Topic] = got.Routed
	}
	assert.Equal(t, map[string]bool{"exact.a": true, "added.later": true, "loose.sent": true, "loose.a": false, "": false}, routed)
}

func TestAPrivateQueueThatMissedMessagesFails(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T, messages int) (jetstream.JetStream, driver.Consumer) {
		t.Parallel()
		b := startBroker(t, server.Options{})
		d, q := open(t, b.ClientURL(), natsjs.WithLease(time.Second)), queue("q")
		q.Private, q.Window = true, 1
		c := openConsumer(t, d, q)
		require.NoError(t, d.Publish(soon(t), numbered(messages, 0)))
		receive(t, c, 1) // and one more is read ahead
		return b.client(t), c
	}
	t.Run("expired in a stall", func(t *testing.T) {
		js, c := start(t, 3)
		require.Eventually(t, func() bool { return state(t, js).Consumers == 0 }, patience, poll)
		assert.ErrorIs(t, failure(t, c), driver.ErrNoQueue)
	})
	for name, messages := range map[string]int{"a gap": 4, "a lost last delivery": 3} {
		t.Run(name, func(t *testing.T) {
			js, c := start(t, messages)
			rival, err := js.Consumer(soon(t), "mq_messages", "q_0")
			require.NoError(t, err)
			_, err = rival.Next(jetstream.FetchContext(soon(t)))
			require.NoError(t, err)
			assert.ErrorContains(t, failure(t, c), "a delivery was lost")
		})
	}
}

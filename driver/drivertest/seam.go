package drivertest

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq/driver"
)

// These cases call the driver itself, for what a bus would hide or only rarely do.
var seamCases = []testCase{
	{"Seam/SilentConsumerLosesItsSession", silentConsumer},
	{"Seam/AcksInAnyOrder", acksInAnyOrder},
	{"Seam/InterruptedReceive", interruptedReceive},
	{"Seam/ReceiveIsBoundedInBytes", boundedReceive},
	{"Seam/ReadAheadIsBoundedInBytes", readAheadOfBodies},
	{"Seam/ReadAheadCountsHeaders", readAheadOfHeaders},
	{"Seam/AddressedMessages", addressedMessages},
	{"Seam/Letters", storedLetters},
	{"Seam/LargestMessageCanBeBuried", largestLetter},
}

var plainQueue = driver.Queue{Name: "q", Patterns: []string{"t"}, Partitions: 1, Window: 64, Capacity: 1024}

func (w *world) open(d driver.Driver, q driver.Queue) driver.Consumer {
	w.Helper()
	c, err := d.Open(w.ctx(), q)
	require.NoError(w, err)
	return c
}

// fill publishes a message for each id, with one key.
func (w *world) fill(d driver.Driver, ids ...string) {
	w.Helper()
	msgs := make([]driver.Message, len(ids))
	for i, id := range ids {
		msgs[i] = driver.Message{ID: id, Topic: "t", Key: "k"}
	}
	require.NoError(w, d.Publish(w.ctx(), msgs))
}

// expect receives exactly these ids, and renews the session meanwhile.
func (w *world) expect(c driver.Consumer, ids ...string) (got []driver.Delivery) {
	w.Helper()
	var gotIDs []string
	for whole := w.ctx(); len(got) < len(ids); {
		_, err := c.Renew(whole)
		require.NoError(w, err, "after receiving %q", gotIDs)
		ctx, cancel := context.WithTimeout(whole, 500*time.Millisecond)
		deliveries, err := c.Receive(ctx, len(ids)-len(got))
		cancel()
		if err != nil {
			require.ErrorIs(w, err, context.DeadlineExceeded)
		}
		for _, d := range deliveries {
			got, gotIDs = append(got, d), append(gotIDs, d.ID)
		}
	}
	require.Equal(w, ids, gotIDs)
	return got
}

// consume receives once, and acknowledges what it gets.
func (w *world) consume(c driver.Consumer, limit int) []driver.Delivery {
	w.Helper()
	_, err := c.Renew(w.ctx())
	require.NoError(w, err)
	got, err := c.Receive(w.ctx(), limit)
	require.NoError(w, err)
	var receipts []driver.Receipt
	for _, delivery := range got {
		receipts = append(receipts, delivery.Receipt)
	}
	require.NoError(w, c.Ack(w.ctx(), receipts))
	return got
}

// keepRenewing renews a consumer's session as the bus would, until stop, which returns any failure.
func (w *world) keepRenewing(c driver.Consumer) (stop func() error) {
	stopped, cancel := context.WithCancel(w.Context())
	var renewing errgroup.Group
	renewing.Go(func() error {
		for stopped.Err() == nil {
			again, err := c.Renew(w.Context())
			if err != nil {
				return err
			}
			select {
			case <-time.After(again):
			case <-stopped.Done():
			}
		}
		return nil
	})
	return func() error { cancel(); return renewing.Wait() }
}

func silentConsumer(w *world) {
	if w.Lease == 0 {
		w.Skip("there is no lease")
	}
	d, other := w.driver(), w.driver()
	silent := w.open(d, plainQueue)
	defer silent.Close(w.ctx())
	w.fill(d, "a", "b", "c")
	w.expect(silent, "a", "b")

	successor := w.open(other, plainQueue)
	w.expect(successor, "a", "b", "c")
	assert.NoError(w, successor.Close(w.ctx()))
}

func acksInAnyOrder(w *world) {
	d := w.driver()
	idle, first := w.open(d, plainQueue), w.open(d, plainQueue) // one that never receives takes nothing
	w.fill(d, "a", "b", "c", "d", "e", "f")
	got := w.expect(first, "a", "b", "c", "d", "e")
	require.NoError(w, first.Ack(w.ctx(), []driver.Receipt{got[3].Receipt, got[1].Receipt}))
	require.NoError(w, first.Close(w.ctx()))
	_ = idle.Close(w.ctx()) // its lease may be over

	second := w.open(d, plainQueue)
	w.expect(second, "a", "c", "e", "f")
	assert.NoError(w, second.Close(w.ctx()))
}

func interruptedReceive(w *world) {
	d := w.driver()
	c := w.open(d, plainQueue)
	for round := range 10 {
		ctx, cancel := context.WithTimeout(w.Context(), time.Duration(round)*time.Millisecond)
		_, err := c.Receive(ctx, 10)
		cancel()
		require.ErrorIs(w, err, context.DeadlineExceeded)
		ids := strings.Fields(fmt.Sprintf("%[1]da %[1]db %[1]dc", round))
		w.fill(d, ids...)
		w.expect(c, ids...)
	}
	assert.NoError(w, c.Close(w.ctx()))
}

func boundedReceive(w *world) {
	const bound, total = 8 << 20, 24 << 20
	size := min(512<<10, cmp.Or(w.MaxBody/2, total))
	d := w.driver()
	require.NoError(w, w.open(d, plainQueue).Close(w.ctx()))
	left := w.publishCopies(d, driver.Message{ID: "id", Topic: "t", Body: make([]byte, size)}, total)
	c := w.open(d, plainQueue)
	for left > 0 {
		got := w.consume(c, left)
		assert.LessOrEqual(w, (len(got)-1)*size, bound)
		left -= len(got)
	}
	assert.NoError(w, c.Close(w.ctx()))
}

func addressedMessages(w *world) {
	d := w.driver()
	private := plainQueue
	private.Private = true
	c := w.open(d, private)
	sent := driver.Message{ID: "a", Topic: "other", Type: "T", ContentType: "text/x-odd; v=1", Body: []byte("b"), Queue: "q"}
	require.NoError(w, d.Publish(w.ctx(), []driver.Message{sent}))
	got := w.expect(c, "a")[0].Message
	assert.Empty(w, got.Headers)
	got.Headers = nil
	assert.Equal(w, sent, got)

	require.NoError(w, c.Close(w.ctx()))
	assert.ErrorIs(w, d.Publish(w.ctx(), []driver.Message{sent}), driver.ErrNoQueue, "Close deletes a private queue")
}

func letterOf(ref, subscription string, body []byte) driver.Letter {
	return driver.Letter{
		Message: driver.Message{ID: "id", Topic: "t", Key: "k", Headers: map[string]string{"h": "v"}, Body: body, Queue: "q"},
		Ref:     ref, Subscription: subscription, Reason: "rejected", Attempts: 3,
		Error: strings.Repeat(string(everyByte()), 16), At: time.Now().Truncate(time.Millisecond),
	}
}

func storedLetters(w *world) {
	d := w.driver()
	refs := func(subscription string, limit int) (all []string) {
		w.Helper()
		letters, err := d.Letters(w.ctx(), subscription, limit)
		require.NoError(w, err)
		for _, l := range letters {
			all = append(all, l.Ref)
		}
		return all
	}
	assert.Empty(w, refs("", 0))
	var letters []driver.Letter
	for i, ref := range []string{"Z", "Y", "X", "W"} {
		l := letterOf(ref, fmt.Sprint("s", i%2), []byte(ref))
		l.At = l.At.Add(time.Duration(i) * time.Millisecond)
		letters = append(letters, l)
		for range 2 {
			require.NoError(w, d.Bury(w.ctx(), l))
		}
	}
	assert.Equal(w, []string{"Z", "Y", "X", "W"}, refs("", 0))
	assert.Equal(w, []string{"Z", "Y", "X"}, refs("", 3))
	assert.Equal(w, []string{"Y", "W"}, refs("s1", 2))
	assert.Empty(w, refs("s", 0))

	stored, err := d.Letters(w.ctx(), "s0", 1)
	require.NoError(w, err)
	require.Len(w, stored, 1)
	assert.WithinDuration(w, letters[0].At, stored[0].At, 0)
	stored[0].At = letters[0].At
	assert.Equal(w, letters[0], stored[0])

	gone := []driver.Letter{{Ref: "X", Subscription: "s0"}, {Ref: "Y", Subscription: "s1"}, {Ref: "V", Subscription: "s2"}}
	require.NoError(w, d.Forget(w.ctx(), gone))
	assert.Equal(w, []string{"Z", "W"}, refs("", 0))
}

// largestLetter fails for a driver that takes a message which could never leave its queue.
func largestLetter(w *world) {
	if w.MaxBody == 0 {
		w.Skip("the driver has no limit of its own")
	}
	d := w.driver()
	letter := letterOf("A", "s", make([]byte, w.MaxBody))
	for {
		msg := letter.Message
		msg.Queue = ""
		err := d.Publish(w.ctx(), []driver.Message{msg})
		if err == nil {
			break
		}
		require.ErrorIs(w, err, driver.ErrTooLarge)
		require.Greater(w, len(msg.Body), w.MaxBody/2)
		letter.Body = msg.Body[:len(msg.Body)-min(512, w.MaxBody/2)]
	}
	assert.NoError(w, d.Bury(w.ctx(), letter))
}

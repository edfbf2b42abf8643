package rabbitmq

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mq/mq/driver"
)

// A tap consumes one queue on a channel of its own. It is for one goroutine, which reads deliveries
// and calls note for each.
type tap struct {
	queue      string
	ch         *amqp.Channel
	closes     <-chan *amqp.Error
	deliveries <-chan amqp.Delivery
	shared     bool // all consumers of the queue are served in turn
	sizes      gauge

	generation int    // of the consumer: its tag and, unless shared, its priority
	prefetch   int    // its limit,
	held       int    // how much of that is used,
	since      uint64 // and the last delivery tag before its time

	unacked map[uint64]struct{}
	settled uint64 // no tag up to this one is unacknowledged
	latest  uint64
}

// openTap returns a tap whose prefetch stands for at most about so many bytes.
func openTap(conn *connection, queue string, bytes int, shared bool) (*tap, error) {
	ch, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	t := &tap{
		queue: queue, ch: ch, closes: ch.NotifyClose(make(chan *amqp.Error, 1)), shared: shared, sizes: gauge{bytes: bytes},
		prefetch: firstPrefetch, unacked: make(map[uint64]struct{}),
	}
	t.deliveries, err = t.consume(0, t.prefetch)
	return t, err // a refusal has closed the channel
}

func (t *tap) consume(generation, prefetch int) (<-chan amqp.Delivery, error) {
	if err := t.ch.Qos(prefetch, 0, false); err != nil {
		return nil, err
	}
	priority := generation
	if t.shared {
		priority = min(generation, 0)
	}
	deliveries, err := t.ch.Consume(t.queue, strconv.Itoa(generation), false, false, false, false, amqp.Table{"x-priority": priority})
	return deliveries, orNoQueue(err)
}

// note books a delivery, and returns its message.
func (t *tap) note(d *amqp.Delivery) driver.Message {
	m := message(d)
	t.held++
	t.latest = d.DeliveryTag
	t.unacked[d.DeliveryTag] = struct{}{}
	t.sizes.note(m.Size())
	return m
}

// full reports whether the broker will send nothing more until something is acknowledged.
func (t *tap) full() bool { return t.held == t.prefetch }

// nextPrefetch returns the nearest to wanted that the size of the messages allows.
func (t *tap) nextPrefetch(wanted int) int {
	return min(wanted, t.sizes.fits(), prefetchGrowth*t.prefetch)
}

// suits reports whether the prefetch is near enough to what it should be to leave it alone.
func (t *tap) suits(wanted int) bool {
	return t.nextPrefetch(wanted) < 2*t.prefetch && t.prefetch <= 2*t.sizes.fits()
}

// extend lets a full tap take up to wanted more. A live consumer's limit cannot change, so a new one
// takes its place on the same channel. As the old one is full, nothing is on its way to it; and as
// the new one outranks all that wait for the queue, none of them gets a turn.
func (t *tap) extend(wanted int) error {
	prefetch := t.nextPrefetch(wanted)
	deliveries, err := t.consume(t.generation+1, prefetch)
	if err != nil {
		return err
	}
	if err := t.ch.Cancel(strconv.Itoa(t.generation), false); err != nil {
		return err
	}
	t.generation++
	t.deliveries, t.prefetch, t.held, t.since = deliveries, prefetch, 0, t.latest
	return nil
}

// ack acknowledges the oldest deliveries with one frame, and those after a gap one by one.
func (t *tap) ack(tags ...uint64) error {
	slices.Sort(tags)
	for _, tag := range tags {
		delete(t.unacked, tag)
		if tag > t.since {
			t.held--
		}
	}
	for t.settled < t.latest {
		if _, waiting := t.unacked[t.settled+1]; waiting {
			break
		}
		t.settled++
	}
	oldest, _ := slices.BinarySearch(tags, t.settled+1)
	for i := max(oldest-1, 0); i < len(tags); i++ {
		if err := t.ch.Ack(tags[i], i < oldest); err != nil {
			return t.whyClosed()
		}
	}
	return nil
}

// close gives back what is unacknowledged, before any other consumer gets the queue. Cancelling
// would let the next one in first.
func (t *tap) close() error {
	// The broker's channel holds acknowledgements back while the queue is busy, and drops them when
	// it closes. Adding a consumer, of a rank that gets nothing, takes a round trip through the queue.
	var err error
	if uint64(len(t.unacked)) < t.latest {
		_, err = t.consume(-1, 1)
	}
	return cmp.Or(err, t.ch.Close())
}

var errCancelled = errors.New("the broker cancelled the consumer")

// whyClosed explains a tap whose deliveries have ended.
func (t *tap) whyClosed() error {
	if t.ch.IsClosed() {
		cause := cmp.Or(<-t.closes, amqp.ErrClosed)
		if !cause.Recover { // the whole connection was closed, perhaps for a request on another channel
			return fmt.Errorf("%w: %w", errInterrupted, cause)
		}
		return cause
	}
	// A queue that is being deleted cancels its consumers a moment before it is gone.
	const looks, pause = 40, 50 * time.Millisecond
	for range looks {
		if err := findQueue(t.ch, t.queue); err != nil {
			return orNoQueue(err)
		}
		time.Sleep(pause)
	}
	return errCancelled
}

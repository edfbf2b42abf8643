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

// A channelConsumer consumes one queue on a channel of its own. It is for one goroutine, which reads deliveries
// and calls record for each.
type channelConsumer struct {
	queue      string
	ch         *amqp.Channel
	closes     <-chan *amqp.Error
	deliveries <-chan amqp.Delivery
	shared     bool // all consumers of the queue are served in turn
	sizes      sizeAverage

	generation int    // of the consumer: its tag and, unless shared, its priority
	prefetch   int    // its limit,
	held       int    // how much of that is used,
	since      uint64 // and the last delivery tag before its time

	unacked map[uint64]struct{}
	settled uint64 // no tag up to this one is unacknowledged
	latest  uint64
}

// openChannelConsumer returns a channelConsumer whose prefetch stands for at most about so many bytes.
func openChannelConsumer(conn *connection, queue string, bytes int, shared bool) (*channelConsumer, error) {
	ch, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	cc := &channelConsumer{
		queue: queue, ch: ch, closes: ch.NotifyClose(make(chan *amqp.Error, 1)), shared: shared, sizes: sizeAverage{bytes: bytes},
		prefetch: firstPrefetch, unacked: make(map[uint64]struct{}),
	}
	cc.deliveries, err = cc.consume(0, cc.prefetch)
	return cc, err // a refusal has closed the channel
}

func (cc *channelConsumer) consume(generation, prefetch int) (<-chan amqp.Delivery, error) {
	if err := cc.ch.Qos(prefetch, 0, false); err != nil {
		return nil, err
	}
	priority := generation
	if cc.shared {
		priority = min(generation, 0)
	}
	deliveries, err := cc.ch.Consume(cc.queue, strconv.Itoa(generation), false, false, false, false, amqp.Table{"x-priority": priority})
	return deliveries, orNoQueue(err)
}

// record counts a delivery, and returns its message.
func (cc *channelConsumer) record(d *amqp.Delivery) driver.Message {
	m := message(d)
	cc.held++
	cc.latest = d.DeliveryTag
	cc.unacked[d.DeliveryTag] = struct{}{}
	cc.sizes.record(m.Size())
	return m
}

// full reports whether the broker will send nothing more until something is acknowledged.
func (cc *channelConsumer) full() bool { return cc.held == cc.prefetch }

// nextPrefetch returns the nearest to wanted that the size of the messages allows.
func (cc *channelConsumer) nextPrefetch(wanted int) int {
	return min(wanted, cc.sizes.fits(), prefetchGrowth*cc.prefetch)
}

// suits reports whether the prefetch is near enough to what it should be to leave it alone.
func (cc *channelConsumer) suits(wanted int) bool {
	return cc.nextPrefetch(wanted) < 2*cc.prefetch && cc.prefetch <= 2*cc.sizes.fits()
}

// extend lets a full channelConsumer take up to wanted more. A live consumer's limit cannot change, so a new one
// takes its place on the same channel. As the old one is full, nothing is on its way to it; and as
// the new one outranks all that wait for the queue, none of them gets a turn.
func (cc *channelConsumer) extend(wanted int) error {
	prefetch := cc.nextPrefetch(wanted)
	deliveries, err := cc.consume(cc.generation+1, prefetch)
	if err != nil {
		return err
	}
	if err := cc.ch.Cancel(strconv.Itoa(cc.generation), false); err != nil {
		return err
	}
	cc.generation++
	cc.deliveries, cc.prefetch, cc.held, cc.since = deliveries, prefetch, 0, cc.latest
	return nil
}

// ack acknowledges the oldest deliveries with one frame, and those after a gap one by one.
func (cc *channelConsumer) ack(tags ...uint64) error {
	slices.Sort(tags)
	for _, tag := range tags {
		delete(cc.unacked, tag)
		if tag > cc.since {
			cc.held--
		}
	}
	for cc.settled < cc.latest {
		if _, waiting := cc.unacked[cc.settled+1]; waiting {
			break
		}
		cc.settled++
	}
	oldest, _ := slices.BinarySearch(tags, cc.settled+1)
	for i := max(oldest-1, 0); i < len(tags); i++ {
		if err := cc.ch.Ack(tags[i], i < oldest); err != nil {
			return cc.whyClosed()
		}
	}
	return nil
}

// close gives back what is unacknowledged, before any other consumer gets the queue. Cancelling
// would let the next one in first.
func (cc *channelConsumer) close() error {
	// The broker's channel holds acknowledgements back while the queue is busy, and drops them when
	// it closes. Adding a consumer, of a rank that gets nothing, takes a round trip through the queue.
	var err error
	if uint64(len(cc.unacked)) < cc.latest {
		_, err = cc.consume(-1, 1)
	}
	return cmp.Or(err, cc.ch.Close())
}

var errCancelled = errors.New("the broker cancelled the consumer")

// whyClosed explains a channelConsumer whose deliveries have ended.
func (cc *channelConsumer) whyClosed() error {
	if cc.ch.IsClosed() {
		cause := cmp.Or(<-cc.closes, amqp.ErrClosed)
		if !cause.Recover { // the whole connection was closed, perhaps for a request on another channel
			return fmt.Errorf("%w: %w", errInterrupted, cause)
		}
		return cause
	}
	// A queue that is being deleted cancels its consumers a moment before it is gone.
	const looks, pause = 40, 50 * time.Millisecond
	for range looks {
		if err := findQueue(cc.ch, cc.queue); err != nil {
			return orNoQueue(err)
		}
		time.Sleep(pause)
	}
	return errCancelled
}

package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mq/mq/driver"
)

const (
	// maxAnswer keeps one partition's backlog from delaying the others.
	maxAnswer      = 256
	maxAnswerBytes = 8 << 20
	// ackAfter is how long acknowledgements gather. Each frame of them is an entry in the queue's log.
	ackAfter = 10 * time.Millisecond

	// A partition that is due to move gives out nothing, so that what the bus has can drain. If that
	// stands still for drainTimeout, as behind a long delay, it carries on for drainRetry.
	drainTimeout = 5 * time.Second
	drainRetry   = time.Minute
)

// An assignment lasts while a consumer owns a partition, or waits in line for it. It has the deliveries
// between the broker and the bus, and the acknowledgements on their way back. It needs no lock, since
// only the goroutine of its partition touches it.
type assignment struct {
	*partition
	source *channelConsumer

	returned []ranked[driver.Delivery] // kept back until they have all come
	fenceDue <-chan time.Time
	ready    []driver.Delivery // from next on
	next     int
	given    int // to the bus, and not yet acknowledged

	handled []uint64 // acknowledged by the bus, and not yet to the broker
	ackDue  <-chan time.Time

	leaving   bool
	drainFrom time.Time // when the present attempt to drain began, or last got on; or when the next begins
}

func (a *assignment) run(ctx context.Context) (err error) {
	defer a.dropUntaken()
	for err == nil && (!a.leaving || a.given > 0) {
		// With nothing ready and a full channelConsumer, a want shows that the prefetch is too small.
		var wants <-chan int
		if !a.draining() && (len(a.ready) > 0 || a.source.full()) {
			wants = a.wants
		}
		select {
		case d, open := <-a.source.deliveries:
			if !open {
				return a.source.whyClosed()
			}
			err = a.take(&d)
		case limit := <-wants:
			err = a.answer(limit)
		case tags := <-a.acks:
			err = a.gather(tags)
		case <-a.ackDue:
			err = a.refill()
		case wanted := <-a.wanted:
			a.reconsider(wanted)
		case <-a.fenceDue:
			a.sendFence(ctx)
		case <-ctx.Done():
			return a.sendAcks()
		}
	}
	if err != nil {
		return err
	}
	return a.sendAcks()
}

func (a *assignment) dropUntaken() {
	a.buffer.drop(a.ready[a.next:]...)
	for _, r := range a.returned {
		a.buffer.drop(r.value)
	}
}

// give moves up to limit deliveries out of ready.
func (a *assignment) give(limit int) ([]driver.Delivery, error) {
	given := make([]driver.Delivery, 0, min(limit, maxAnswer, len(a.ready)-a.next))
	for size := 0; len(given) < cap(given) && size < maxAnswerBytes; {
		d := a.ready[a.next]
		a.ready[a.next] = driver.Delivery{} // the array must keep no body alive
		a.next++
		if err := a.buffer.take(&d); err != nil {
			return nil, err
		}
		given, size = append(given, d), size+d.Size()
	}
	a.given += len(given)
	if a.next > len(a.ready)/2 {
		a.ready, a.next = slices.Delete(a.ready, 0, a.next), 0
	}
	return given, nil
}

func (a *assignment) answer(limit int) error {
	given, err := a.give(limit)
	if err != nil {
		a.lose(err) // before Receive asks again
	}
	if a.answers <- given; err != nil || len(given) > 0 {
		return err
	}
	if err := a.refill(); err != nil || !a.source.full() {
		return err
	}
	return a.source.extend(max(a.partitionPrefetch(), min(2*a.source.prefetch, a.prefetch())))
}

// refill acknowledges, which has the broker send more. That is the moment to adjust the prefetch.
func (a *assignment) refill() error {
	if a.source.full() && !a.source.suits(a.partitionPrefetch()) {
		if err := a.source.extend(a.partitionPrefetch()); err != nil {
			return err
		}
	}
	return a.sendAcks()
}

func (a *assignment) gather(tags []uint64) error {
	a.given -= len(tags)
	if a.draining() {
		a.drainFrom = time.Now()
	}
	// A channelConsumer whose prefetch is to change is first left to fill.
	if a.handled = append(a.handled, tags...); len(a.handled) >= a.source.prefetch/4 && (a.source.full() || a.source.suits(a.partitionPrefetch())) {
		return a.refill()
	}
	if a.ackDue == nil {
		a.ackDue = time.After(ackAfter)
	}
	return nil
}

func (a *assignment) sendAcks() error {
	tags := a.handled
	a.handled, a.ackDue = tags[:0], nil
	return a.source.ack(tags...)
}

func (a *assignment) draining() bool { return a.leaving && !time.Now().Before(a.drainFrom) }

func (a *assignment) reconsider(wanted bool) {
	switch now := time.Now(); {
	case wanted || !a.leaving:
		a.leaving, a.drainFrom = !wanted, now
	case now.Sub(a.drainFrom) > drainTimeout:
		a.drainFrom = now.Add(drainRetry)
	}
}

// take makes a delivery ready, once its place in the order is known.
func (a *assignment) take(d *amqp.Delivery) error {
	delivery := driver.Delivery{Message: a.source.record(d), Receipt: receipt(a.index, d.DeliveryTag)}
	returns := timesReturned(d)
	if a.queue.Unordered || a.queue.Private {
		returns = 0
	}
	if returns > 0 && a.fenceDue == nil {
		a.fenceDue = time.After(fenceAfter)
	}
	if returns == 0 && a.fenceDue != nil {
		restoreOrder(a.returned)
		for _, r := range a.returned {
			a.ready = append(a.ready, r.value)
		}
		a.returned, a.fenceDue = nil, nil
	}
	if _, isFence := d.Headers[headerFence]; isFence {
		return a.source.ack(d.DeliveryTag)
	}

	if d.Exchange == a.direct {
		delivery.Queue = a.queue.Name
	}
	delivery.Routed = d.Exchange != a.topics || !a.wide.take(d.RoutingKey, delivery.Topic)
	a.buffer.put(&delivery)
	if returns == 0 {
		a.ready = append(a.ready, delivery)
		return nil
	}
	a.returned = append(a.returned, ranked[driver.Delivery]{delivery, returns})
	if a.source.full() {
		return a.source.extend(max(a.prefetch(), sweepPrefetch))
	}
	return nil
}

// sendFence makes sure that something follows the returned messages.
func (a *assignment) sendFence(ctx context.Context) {
	fence := a.client.namespace.fence(a.name, "")
	a.client.spawn(func() {
		err := a.client.send(ctx, brokerRoom, fence)
		if errors.Is(err, driver.ErrNoQueue) { // which would be taken for a deleted queue
			err = errors.New("the queue has lost its binding")
		}
		if err != nil && ctx.Err() == nil {
			a.lose(fmt.Errorf("sending a fence: %w", err))
		}
	})
}

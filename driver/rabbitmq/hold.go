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
	// stands still for drainPatience, as behind a long delay, it carries on for drainRetry.
	drainPatience = 5 * time.Second
	drainRetry    = time.Minute
)

// A hold is one spell of a partition's owning its queue, or waiting in line for it.
type hold struct {
	*partition
	tap *tap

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

func (h *hold) run(ctx context.Context) (err error) {
	defer h.dropUntaken()
	for err == nil && (!h.leaving || h.given > 0) {
		// With nothing ready and a full tap, a want shows that the prefetch is too small.
		var wants <-chan int
		if !h.draining() && (len(h.ready) > 0 || h.tap.full()) {
			wants = h.wants
		}
		select {
		case d, open := <-h.tap.deliveries:
			if !open {
				return h.tap.whyClosed()
			}
			err = h.take(&d)
		case limit := <-wants:
			err = h.answer(limit)
		case tags := <-h.acks:
			err = h.gather(tags)
		case <-h.ackDue:
			err = h.refill()
		case wanted := <-h.wanted:
			h.reconsider(wanted)
		case <-h.fenceDue:
			h.sendFence(ctx)
		case <-ctx.Done():
			return h.sendAcks()
		}
	}
	if err != nil {
		return err
	}
	return h.sendAcks()
}

func (h *hold) dropUntaken() {
	h.stash.drop(h.ready[h.next:]...)
	for _, r := range h.returned {
		h.stash.drop(r.value)
	}
}

// give moves up to limit deliveries out of ready.
func (h *hold) give(limit int) ([]driver.Delivery, error) {
	given := make([]driver.Delivery, 0, min(limit, maxAnswer, len(h.ready)-h.next))
	for size := 0; len(given) < cap(given) && size < maxAnswerBytes; {
		d := h.ready[h.next]
		h.ready[h.next] = driver.Delivery{} // the array must keep no body alive
		h.next++
		if err := h.stash.take(&d); err != nil {
			return nil, err
		}
		given, size = append(given, d), size+d.Size()
	}
	h.given += len(given)
	if h.next > len(h.ready)/2 {
		h.ready, h.next = slices.Delete(h.ready, 0, h.next), 0
	}
	return given, nil
}

func (h *hold) answer(limit int) error {
	given, err := h.give(limit)
	if err != nil {
		h.lose(err) // before Receive asks again
	}
	if h.answers <- given; err != nil || len(given) > 0 {
		return err
	}
	if err := h.refill(); err != nil || !h.tap.full() {
		return err
	}
	return h.tap.extend(max(h.share(), min(2*h.tap.prefetch, h.prefetch())))
}

// refill acknowledges, which has the broker send more. That is the moment to mend the prefetch.
func (h *hold) refill() error {
	if h.tap.full() && !h.tap.suits(h.share()) {
		if err := h.tap.extend(h.share()); err != nil {
			return err
		}
	}
	return h.sendAcks()
}

func (h *hold) gather(tags []uint64) error {
	h.given -= len(tags)
	if h.draining() {
		h.drainFrom = time.Now()
	}
	// A tap whose prefetch is to change is first left to fill.
	if h.handled = append(h.handled, tags...); len(h.handled) >= h.tap.prefetch/4 && (h.tap.full() || h.tap.suits(h.share())) {
		return h.refill()
	}
	if h.ackDue == nil {
		h.ackDue = time.After(ackAfter)
	}
	return nil
}

func (h *hold) sendAcks() error {
	tags := h.handled
	h.handled, h.ackDue = tags[:0], nil
	return h.tap.ack(tags...)
}

func (h *hold) draining() bool { return h.leaving && !time.Now().Before(h.drainFrom) }

func (h *hold) reconsider(wanted bool) {
	switch now := time.Now(); {
	case wanted || !h.leaving:
		h.leaving, h.drainFrom = !wanted, now
	case now.Sub(h.drainFrom) > drainPatience:
		h.drainFrom = now.Add(drainRetry)
	}
}

// take makes a delivery ready, once its place in the order is known.
func (h *hold) take(d *amqp.Delivery) error {
	delivery := driver.Delivery{Message: h.tap.note(d), Receipt: receipt(h.index, d.DeliveryTag)}
	returns := timesReturned(d)
	if h.queue.Unordered || h.queue.Private {
		returns = 0
	}
	if returns > 0 && h.fenceDue == nil {
		h.fenceDue = time.After(fenceAfter)
	}
	if returns == 0 && h.fenceDue != nil {
		restoreOrder(h.returned)
		for _, r := range h.returned {
			h.ready = append(h.ready, r.value)
		}
		h.returned, h.fenceDue = nil, nil
	}
	if _, isFence := d.Headers[headerFence]; isFence {
		return h.tap.ack(d.DeliveryTag)
	}

	if d.Exchange == h.direct {
		delivery.Queue = h.queue.Name
	}
	delivery.Routed = d.Exchange != h.topics || !h.wide.take(d.RoutingKey, delivery.Topic)
	h.stash.put(&delivery)
	if returns == 0 {
		h.ready = append(h.ready, delivery)
		return nil
	}
	h.returned = append(h.returned, ranked[driver.Delivery]{delivery, returns})
	if h.tap.full() {
		return h.tap.extend(max(h.prefetch(), sweepPrefetch))
	}
	return nil
}

// sendFence makes sure that something follows the returned messages.
func (h *hold) sendFence(ctx context.Context) {
	fence := h.client.namespace.fence(h.name, "")
	h.client.spawn(func() {
		err := h.client.send(ctx, brokerRoom, fence)
		if errors.Is(err, driver.ErrNoQueue) { // which would be taken for a deleted queue
			err = errors.New("the queue has lost its binding")
		}
		if err != nil && ctx.Err() == nil {
			h.lose(fmt.Errorf("sending a fence: %w", err))
		}
	})
}

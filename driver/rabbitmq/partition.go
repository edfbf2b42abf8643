package rabbitmq

import (
	"context"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mq/mq/driver"
)

const (
	// maxOffer keeps one partition's backlog from delaying the others.
	maxOffer = 256
	// ackAfter is how long acknowledgements gather. Each frame of them is an entry in the queue's log.
	ackAfter = 10 * time.Millisecond

	// A partition that is due to move offers nothing, so that what the bus has can drain. If that
	// stands still for drainPatience, as behind a long delay, it carries on for drainRetry.
	drainPatience = 5 * time.Second
	drainRetry    = time.Minute
)

// A partition is a consumer's side of one queue on the broker. One goroutine runs it.
type partition struct {
	*consumer
	index  int
	name   string
	wanted chan bool // whether this consumer should have it; a clock, too
	acks   chan []uint64
}

// run holds the partition whenever it is wanted, until ctx ends.
func (p *partition) run(ctx context.Context, wanted bool) error {
	for ; ctx.Err() == nil; wanted = false {
		for !wanted {
			select {
			case wanted = <-p.wanted:
			case <-ctx.Done():
				return nil
			}
		}
		t, err := openTap(p.conn, p.name, max(prefetchBytes/p.queue.Partitions, minShareBytes), p.queue.Unordered)
		if err != nil {
			return err
		}
		if err := (&hold{partition: p, tap: t}).run(ctx); err != nil {
			p.lose(err) // before the broker can give the partition to another
			t.ch.Close()
			return err
		}
		if err := t.close(); err != nil {
			return err
		}
	}
	return nil
}

// A hold is one spell of a partition's owning its queue, or waiting in line for it.
type hold struct {
	*partition
	tap *tap

	returned []ranked[driver.Delivery] // kept back until they have all come
	fenceDue <-chan time.Time
	ready    []driver.Delivery
	given    int // to the bus, and not yet acknowledged

	handled []uint64 // acknowledged by the bus, and not yet to the broker
	ackDue  <-chan time.Time

	leaving   bool
	drainFrom time.Time // when the present attempt to drain began, or last got on; or when the next begins
}

func (h *hold) run(ctx context.Context) (err error) {
	defer h.dropUntaken()
	for err == nil && (!h.leaving || h.given > 0) {
		// An empty offer is taken only if the bus wants more than the prefetch allows.
		var offers chan<- []driver.Delivery
		if !h.draining() && (len(h.ready) > 0 || h.tap.full()) {
			offers = h.offers
		}
		offer := h.ready[:min(len(h.ready), maxOffer)]
		select {
		case d, open := <-h.tap.deliveries:
			if !open {
				return h.tap.whyClosed()
			}
			err = h.take(&d)
		case offers <- offer:
			err = h.gave(len(offer))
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
	h.stash.drop(h.ready...)
	for _, r := range h.returned {
		h.stash.drop(r.value)
	}
}

func (h *hold) gave(n int) error {
	h.given += n
	if h.ready = h.ready[n:]; len(h.ready) == 0 {
		h.ready = nil // or an idle partition would keep the array
	}
	if n > 0 {
		return nil
	}
	if err := h.refill(); err != nil || !h.tap.full() {
		return err
	}
	return h.tap.extend(max(h.share(), min(2*h.tap.prefetch, h.prefetch())))
}

// share is the partition's part of the consumer's prefetch.
func (p *partition) share() int {
	return min(max(p.prefetch()/p.queue.Partitions, minShare), p.prefetch())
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
	if h.given -= len(tags); h.draining() {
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
	h.tap.note(d)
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

	delivery := driver.Delivery{Message: message(d), Receipt: receipt(h.index, d.DeliveryTag)}
	if d.Exchange == h.direct {
		delivery.Queue = h.queue.Name
	}
	if h.stash.put(&delivery); returns == 0 {
		h.ready = append(h.ready, delivery)
		return nil
	}
	if h.returned = append(h.returned, ranked[driver.Delivery]{delivery, returns}); h.tap.full() {
		return h.tap.extend(max(h.prefetch(), sweepPrefetch))
	}
	return nil
}

// sendFence makes sure that something follows the returned messages.
func (h *hold) sendFence(ctx context.Context) {
	fence := h.client.namespace.fence(h.name, "")
	h.client.spawn(func() {
		if err := h.client.send(ctx, brokerRoom, fence); err != nil && ctx.Err() == nil {
			h.lose(fmt.Errorf("sending a fence: %v", err)) //nolint:errorlint // a missing binding is no deleted queue
		}
	})
}

func receipt(partition int, tag uint64) driver.Receipt {
	return driver.Receipt(tag*driver.Shards + uint64(partition))
}

func splitReceipt(r driver.Receipt) (partition int, tag uint64) {
	return int(r % driver.Shards), uint64(r / driver.Shards)
}

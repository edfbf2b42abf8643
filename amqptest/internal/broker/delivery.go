package broker

import (
	"cmp"
	"slices"
	"time"

	"github.com/mq/mq/amqptest/internal/wire"
)

// Delivery is a message on its way to a client. Unless it needs no acknowledgement, it must be
// settled exactly once.
type Delivery struct {
	// Tag is the channel's number for it.
	Tag uint64

	queue    *Queue
	entry    *entry
	consumer *Consumer // nil after basic.get
	sent     time.Time
	expired  bool // the queue has taken it back, so settling it does nothing
}

// Outcome is how a client settles a delivery.
type Outcome int

// The outcomes.
const (
	Ack Outcome = iota
	Requeue
	Reject
	Abandon // requeued as a failure: the channel closed, or in 4.3 the client rejected it
)

func (q *Queue) checkOut(e *entry, c *Consumer, noAck bool) *Delivery {
	d := &Delivery{queue: q, entry: e, consumer: c}
	if !noAck {
		d.sent = time.Now()
		d.countUnacked(+1)
	}
	return d
}

func (d *Delivery) countUnacked(change int) {
	d.queue.unacked += change
	if d.consumer != nil {
		d.consumer.unacked += change
	}
}

// Message returns the message as the client is to see it.
func (d *Delivery) Message() *Message {
	if d.queue.Type != Quorum || !d.Redelivered() {
		return d.entry.message
	}
	if d.queue.broker.Release < V43 {
		return d.entry.message.withHeaders(wire.Table{"x-delivery-count": d.count()})
	}
	counts := wire.Table{"x-acquired-count": d.count()}
	if failures := d.entry.message.failures + d.entry.failures; failures > 0 {
		counts["x-delivery-count"] = failures
	}
	return d.entry.message.withHeaders(counts)
}

// count is the number of earlier deliveries. A quorum queue reports those that failed in other
// quorum queues, until it has one of its own.
func (d *Delivery) count() int64 {
	if d.queue.Type == Quorum {
		return cmp.Or(d.entry.returns, d.entry.message.failures)
	}
	return d.entry.returns
}

// Redelivered reports whether the message was delivered before.
func (d *Delivery) Redelivered() bool { return d.count() > 0 }

// Pushed reports whether it went to a consumer, as opposed to basic.get.
func (d *Delivery) Pushed() bool { return d.consumer != nil }

// Consumer returns the consumer that it went to, or nil.
func (d *Delivery) Consumer() *Consumer { return d.consumer }

// Timeout returns how long the client may keep the delivery.
func (d *Delivery) Timeout() time.Duration {
	if d.consumer != nil {
		return d.consumer.timeout
	}
	return d.queue.consumerTimeout
}

// Deadline returns when the timeout ends, if it is running.
func (d *Delivery) Deadline() (at time.Time, running bool) {
	if d.expired || d.Timeout() == forever {
		return at, false
	}
	return d.sent.Add(d.Timeout()), true
}

// Expire requeues a delivery that the client has kept for too long, and may still settle.
func (d *Delivery) Expire() {
	d.settle(Requeue)
	d.expired = true
}

// Settle ends deliveries, given oldest first. Of those that it sent to a consumer, a priority
// queue deals with the highest first, which shows in the order of its dead letters.
func Settle(deliveries []*Delivery, outcome Outcome) {
	level := func(d *Delivery) int {
		if !d.Pushed() {
			return 0
		}
		return int(min(d.entry.priority(), d.queue.maxPriority))
	}
	slices.SortStableFunc(deliveries, func(a, b *Delivery) int { return level(b) - level(a) })
	for _, d := range deliveries {
		d.settle(outcome)
		if !d.Pushed() && outcome == Requeue { // each basic.get is undone on its own
			d.queue.run()
		}
	}
}

func (d *Delivery) settle(outcome Outcome) {
	if d.expired {
		return
	}
	q, e := d.queue, d.entry
	d.countUnacked(-1)
	if q.stopped {
		return
	}
	if q.Type == Quorum && (outcome == Reject || outcome == Abandon) {
		e.failures++
	}
	switch outcome {
	case Ack:
	case Reject:
		q.deadLetter(e, reasonRejected)
	case Requeue, Abandon:
		e.returns++
		counted := e.returns
		if q.broker.Release >= V43 {
			counted = e.failures
		}
		if counted > q.deliveryLimit {
			q.deadLetter(e, reasonDeliveryLimit)
		} else {
			q.put(e)
		}
	}
	if d.consumer != nil {
		d.consumer.Resume()
	}
	q.elect()
	q.wake()
}

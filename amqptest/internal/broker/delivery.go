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
}

// Outcome is how a client settles a delivery.
type Outcome int

// The outcomes.
const (
	Ack Outcome = iota
	Requeue
	Reject
	Abandon // requeued because the channel closed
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
	if d.queue.Type == Quorum && d.Redelivered() {
		return d.entry.message.withHeaders(wire.Table{"x-delivery-count": d.count()})
	}
	return d.entry.message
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

// Overdue reports whether the client has kept the delivery past the queue's timeout.
func (d *Delivery) Overdue() (timeout time.Duration, overdue bool) {
	return d.queue.consumerTimeout, time.Since(d.sent) > d.queue.consumerTimeout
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
		if e.returns++; e.returns > q.deliveryLimit {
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

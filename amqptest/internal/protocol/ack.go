package protocol

import (
	"maps"
	"slices"
	"time"

	"github.com/mq/mq/amqptest/internal/broker"
	"github.com/mq/mq/amqptest/internal/wire"
)

// ackCheckInterval is how often RabbitMQ 4.2 looks for a delivery that is overdue.
const ackCheckInterval = time.Minute

// unacked holds the deliveries that the client has yet to settle.
type unacked struct {
	byTag map[uint64]*broker.Delivery
	floor uint64 // no tag is below it, so a run of multiple acks visits each tag once
	last  uint64
}

func (u *unacked) nextTag() uint64 {
	u.last++
	return u.last
}

func (u *unacked) add(d *broker.Delivery) {
	if len(u.byTag) == 0 || d.Tag < u.floor {
		u.floor = d.Tag
	}
	u.byTag[d.Tag] = d
}

// oldest returns the delivery with the lowest tag, or nil.
func (u *unacked) oldest() *broker.Delivery {
	for len(u.byTag) > 0 && u.byTag[u.floor] == nil {
		u.floor++
	}
	return u.byTag[u.floor]
}

// take removes the delivery with that tag and, if multiple, those before it. Tag 0 with
// multiple means all.
func (u *unacked) take(tag uint64, multiple bool) ([]*broker.Delivery, error) {
	switch {
	case multiple && tag == 0:
		return u.takeThrough(u.last), nil
	case u.byTag[tag] == nil:
		return nil, wire.PreconditionFailed.Errorf("unknown delivery tag %d", tag)
	case multiple:
		return u.takeThrough(tag), nil
	}
	return []*broker.Delivery{u.remove(tag)}, nil
}

func (u *unacked) takeThrough(tag uint64) (taken []*broker.Delivery) {
	for u.oldest() != nil && u.floor <= tag {
		taken = append(taken, u.remove(u.floor))
	}
	return taken
}

func (u *unacked) remove(tag uint64) *broker.Delivery {
	d := u.byTag[tag]
	delete(u.byTag, tag)
	return d
}

// await expects the client to settle d.
func (ch *channel) await(d *broker.Delivery) {
	ch.unacked.add(d)
	if ch.broker.Release < broker.V43 {
		ch.ackTimeout.RingWithin(ackCheckInterval)
	} else if at, running := d.Deadline(); running {
		ch.ackTimeout.RingBy(at)
	}
}

func (ch *channel) checkAckTimeout() {
	if ch.broker.Release >= broker.V43 {
		ch.expireDeliveries()
		return
	}
	d := ch.unacked.oldest()
	if d == nil {
		return
	}
	if at, running := d.Deadline(); running && time.Now().After(at) {
		ch.timeOut(d)
		return
	}
	ch.ackTimeout.RingWithin(ackCheckInterval)
}

// expireDeliveries takes back what is overdue and cancels its consumer, as 4.3 does. It closes the
// channel only if there is no consumer to tell.
func (ch *channel) expireDeliveries() {
	listening := slices.Clone(ch.consumers)
	for _, tag := range slices.Sorted(maps.Keys(ch.unacked.byTag)) {
		d := ch.unacked.byTag[tag]
		switch at, running := d.Deadline(); {
		case !running:
		case time.Now().Before(at):
			ch.ackTimeout.RingBy(at)
		case !slices.Contains(listening, d.Consumer()) || !ch.conn.clientSupports("consumer_cancel_notify"):
			ch.timeOut(d)
			return
		default:
			if c := d.Consumer(); slices.Contains(ch.consumers, c) {
				ch.Cancelled(c)
				c.Cancel()
			}
			d.Expire()
		}
	}
}

func (ch *channel) timeOut(d *broker.Delivery) {
	ch.fail(wire.PreconditionFailed.Errorf("delivery acknowledgement on channel %d timed out. Timeout value used: %d ms",
		ch.id, d.Timeout().Milliseconds()), nil)
}

// reject differs from a nack in 4.3, where only it counts towards a queue's delivery limit.
func (ch *channel) reject(m wire.BasicReject) error {
	if m.Requeue && ch.broker.Release >= broker.V43 {
		return ch.settle(m.DeliveryTag, false, broker.Abandon)
	}
	return ch.settle(m.DeliveryTag, false, refusal(m.Requeue))
}

func refusal(requeue bool) broker.Outcome {
	if requeue {
		return broker.Requeue
	}
	return broker.Reject
}

func (ch *channel) settle(tag uint64, multiple bool, outcome broker.Outcome) error {
	deliveries, err := ch.unacked.take(tag, multiple)
	if err != nil {
		return err
	}
	if s := (settlement{deliveries, outcome}); ch.tx != nil {
		ch.tx.settlements = append(ch.tx.settlements, s)
	} else {
		ch.apply(s)
	}
	return nil
}

func (ch *channel) apply(s settlement) {
	for _, d := range s.deliveries {
		if d.Pushed() {
			ch.pushed--
		}
	}
	broker.Settle(s.deliveries, s.outcome)
	if ch.globalPrefetch > 0 {
		ch.resumeConsumers()
	}
}

func (ch *channel) recover(requeue, noWait bool) error {
	if !requeue {
		return wire.NotImplemented.Errorf("requeue=false")
	}
	ch.settleAll(broker.Requeue)
	return ch.finish(nil, noWait, wire.BasicRecoverOk{})
}

func (ch *channel) settleAll(outcome broker.Outcome) {
	ch.apply(settlement{ch.unacked.takeThrough(ch.unacked.last), outcome})
}

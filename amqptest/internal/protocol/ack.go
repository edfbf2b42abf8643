package protocol

import (
	"time"

	"github.com/mq/mq/amqptest/internal/broker"
	"github.com/mq/mq/amqptest/internal/wire"
)

// ackCheckInterval is how often RabbitMQ looks for a delivery that is overdue.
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
	ch.ackTimeout.RingWithin(ackCheckInterval)
}

func (ch *channel) checkAckTimeout() {
	d := ch.unacked.oldest()
	if d == nil {
		return
	}
	if timeout, overdue := d.Overdue(); overdue {
		ch.fail(wire.PreconditionFailed.Errorf("delivery acknowledgement on channel %d timed out. Timeout value used: %d ms",
			ch.id, timeout.Milliseconds()), nil)
		return
	}
	ch.ackTimeout.RingWithin(ackCheckInterval)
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
	return ch.conclude(nil, noWait, wire.BasicRecoverOk{})
}

func (ch *channel) settleAll(outcome broker.Outcome) {
	ch.apply(settlement{ch.unacked.takeThrough(ch.unacked.last), outcome})
}

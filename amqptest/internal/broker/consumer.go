package broker

import (
	"cmp"
	"slices"
	"time"

	"github.com/mq/mq/amqptest/internal/wire"
)

const (
	argConsumerPriority = "x-priority"
	// quorumPrefetch is what a quorum queue makes of "no limit".
	quorumPrefetch = 2000
)

// Sink is where a consumer's messages go: a channel.
type Sink interface {
	// Ready reports whether c can be sent a message now. After a no, c gets nothing until
	// [Consumer.Resume] is called.
	Ready(c *Consumer) bool
	Deliver(c *Consumer, d *Delivery)
	// Cancelled says that c's queue is gone.
	Cancelled(c *Consumer)
}

// ConsumerSpec is what a client says when it starts to consume.
type ConsumerSpec struct {
	Tag              string
	NoAck, Exclusive bool
	Prefetch         int // zero for no limit
	Arguments        wire.Table
	Sink             Sink
}

// Consumer is a subscription to a queue.
type Consumer struct {
	ConsumerSpec
	queue    *Queue
	priority int64
	timeout  time.Duration // for each acknowledgement
	unacked  int
	parked   bool // it was found busy, and left the rotation
}

// Consume adds a consumer. Deliveries begin once the present operation is complete.
func (q *Queue) Consume(spec ConsumerSpec) (*Consumer, error) {
	if err := q.checkConsumer(spec); err != nil {
		return nil, err
	}
	c := &Consumer{ConsumerSpec: spec, queue: q, timeout: q.consumerTimeout}
	if millis, ok := wire.Integer(spec.Arguments[argConsumerTimeout]); ok && q.broker.Release >= V43 {
		c.timeout = time.Duration(min(millis, maxMillis)) * time.Millisecond
	}
	c.priority, _ = wire.Integer(spec.Arguments[argConsumerPriority])
	if q.Type == Quorum {
		c.Prefetch = cmp.Or(c.Prefetch, quorumPrefetch)
	}
	q.consumers = append(q.consumers, c)
	q.enqueueConsumer(c)
	q.elect()
	q.Touch()
	q.wake()
	return c, nil
}

func (q *Queue) checkConsumer(spec ConsumerSpec) error {
	r := q.resource()
	if err := r.checkArgument(spec.Arguments, argConsumerPriority, isInteger); err != nil {
		return err
	}
	for _, name := range []string{"x-stream-offset", "x-stream-filter", "x-stream-match-unfiltered"} {
		if _, present := spec.Arguments[name]; present {
			return r.wrongQueueType(name, q.Type)
		}
	}
	if _, present := spec.Arguments[argConsumerTimeout]; present && q.broker.Release >= V43 {
		if q.Type != Quorum {
			return r.wrongQueueType(argConsumerTimeout, q.Type)
		}
		if err := r.checkArgument(spec.Arguments, argConsumerTimeout, isBetween(0, unlimited)); err != nil {
			return err
		}
	}
	shared := len(q.consumers) > 0
	conflict := spec.Exclusive && (shared || q.singleActive) || shared && q.consumers[0].Exclusive
	if conflict && q.Type == Classic { // quorum queues take the flag, but do not honour it
		return wire.AccessRefused.Errorf("%s in exclusive use", r)
	}
	return nil
}

// CheckGlobalPrefetch refuses a consumer whose channel has a prefetch limit of its own, if the
// queue cannot honour one.
func (q *Queue) CheckGlobalPrefetch() error {
	if q.Type == Quorum {
		return wire.NotImplemented.Errorf("%s does not support global qos", q.resource())
	}
	return nil
}

// Consumers returns how many consumers the queue has.
func (q *Queue) Consumers() int { return len(q.consumers) }

// ReportedConsumers is the count in queue.declare-ok, where a quorum queue leaves out those
// that wait behind a single active consumer.
func (q *Queue) ReportedConsumers() int {
	if q.Type == Quorum && q.singleActive {
		return min(q.Consumers(), 1)
	}
	return q.Consumers()
}

// Cancel removes the consumer. Its unsettled deliveries stay unsettled.
func (c *Consumer) Cancel() {
	q := c.queue
	isThis := func(other *Consumer) bool { return other == c }
	q.consumers = slices.DeleteFunc(q.consumers, isThis)
	q.rotation = slices.DeleteFunc(q.rotation, isThis)
	c.parked = false // so that nothing resumes it
	if q.active == c {
		q.active = nil
	}
	if q.AutoDelete && len(q.consumers) == 0 {
		q.remove()
		return
	}
	q.elect()
	q.Touch()
	q.wake()
}

// Resume puts a consumer that was busy back in line, if it no longer is.
func (c *Consumer) Resume() {
	if c.parked && c.ready() {
		c.parked = false
		c.queue.enqueueConsumer(c)
		c.queue.wake()
	}
}

func (c *Consumer) ready() bool {
	return (c.Prefetch == 0 || c.unacked < c.Prefetch) && c.Sink.Ready(c)
}

// deliverHead gives the next message to the consumer whose turn it is, if any can take it.
func (q *Queue) deliverHead() bool {
	for {
		turn := q.turn()
		if turn < 0 {
			return false
		}
		c := q.rotation[turn]
		q.rotation = slices.Delete(q.rotation, turn, turn+1)
		if c.parked = !c.ready(); c.parked {
			continue
		}
		c.Sink.Deliver(c, q.checkOut(q.take(), c, c.NoAck))
		// A classic queue notices that a consumer is busy only at its next turn.
		if c.parked = q.Type == Quorum && !c.ready(); !c.parked {
			q.enqueueConsumer(c)
		}
		return true
	}
}

// turn returns the place in the rotation of the consumer to try next, or -1.
func (q *Queue) turn() int {
	switch {
	case len(q.rotation) == 0:
		return -1
	case !q.singleActive:
		return 0
	case q.elect():
		return slices.Index(q.rotation, q.active)
	}
	return -1
}

// enqueueConsumer puts c behind the others of its priority.
func (q *Queue) enqueueConsumer(c *Consumer) {
	place := len(q.rotation)
	for place > 0 && q.rotation[place-1].priority < c.priority {
		place--
	}
	q.rotation = slices.Insert(q.rotation, place, c)
}

// elect chooses the single active consumer, and reports whether it may be sent messages. In a
// quorum queue a higher priority takes over, once the active consumer has settled what it has.
func (q *Queue) elect() bool {
	if !q.singleActive || len(q.consumers) == 0 {
		return false
	}
	best := slices.MaxFunc(q.consumers, func(a, b *Consumer) int { return cmp.Compare(a.priority, b.priority) })
	outranked := q.active != nil && q.Type == Quorum && best.priority > q.active.priority
	if q.active == nil || outranked && q.active.unacked == 0 {
		q.active = best
		return true
	}
	return !outranked
}

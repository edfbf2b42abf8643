package broker

import (
	"maps"
	"slices"

	"github.com/mq/mq/amqptest/internal/wire"
)

// Owner stands for a connection, to which exclusive queues belong. The zero value is ready.
type Owner struct{ queues map[*Queue]struct{} }

// DeleteQueues deletes the owner's exclusive queues.
func (o *Owner) DeleteQueues() {
	for q := range o.queues {
		q.remove()
	}
}

// QueueSpec is what a client says when it declares a queue.
type QueueSpec struct {
	Name                string // empty for the server to choose
	Durable, AutoDelete bool
	Owner               *Owner // nil unless it is exclusive
	Arguments           wire.Table
}

func (s *QueueSpec) resource() resource { return resource{"queue", s.Name} }

// Queue holds messages until its consumers have settled them.
type Queue struct {
	QueueSpec
	settings
	destination
	broker *Broker

	ready      backlog
	readyBytes int64
	puts       uint64 // numbers the entries
	unacked    int
	full       bool // a quorum queue is refusing publishes
	held       heldLetters

	consumers []*Consumer // oldest first
	rotation  []*Consumer // those not known to be busy, next first
	active    *Consumer   // the single active consumer

	awake, stopped bool

	headExpiry, idleExpiry, heldRetry *Alarm
}

func (b *Broker) newQueue(spec QueueSpec) *Queue {
	q := &Queue{QueueSpec: spec, settings: spec.settings(b.Release), broker: b}
	q.destination = destination{queue: q, inbound: bindingSet{}}
	q.ready = newBacklog(q.settings)
	q.headExpiry, q.idleExpiry, q.heldRetry = b.NewAlarm(q.run), b.NewAlarm(q.remove), b.NewAlarm(q.retryHeld)
	return q
}

// DeclareQueue creates a queue, or checks that the existing one is the same.
func (b *Broker) DeclareQueue(spec QueueSpec) (*Queue, error) {
	spec.Durable = spec.Durable && spec.Owner == nil
	if err := spec.resource().checkNotReserved(); err != nil {
		return nil, err
	}
	if q := b.queues[spec.Name]; q != nil {
		return q, q.checkSame(spec)
	}
	if spec.Name == "" {
		if spec.queueType() == Quorum {
			return nil, wire.PreconditionFailed.Errorf("Cannot declare a server-named queue for type rabbit_quorum_queue")
		}
		spec.Name = UniqueName("amq.gen-")
	}
	if err := spec.check(b.Release); err != nil {
		return nil, err
	}

	q := b.newQueue(spec)
	b.queues[q.Name] = q
	if o := q.Owner; o != nil {
		if o.queues == nil {
			o.queues = map[*Queue]struct{}{}
		}
		o.queues[q] = struct{}{}
	}
	return q, nil
}

// Queue finds a queue that the given connection may use.
func (b *Broker) Queue(name string, by *Owner) (*Queue, error) {
	q := b.queues[name]
	if q == nil {
		return nil, resource{"queue", name}.notFound()
	}
	return q, q.checkOwner(by)
}

// QueueNames lists the queues, sorted.
func (b *Broker) QueueNames() []string { return slices.Sorted(maps.Keys(b.queues)) }

// PeekQueue finds a queue whoever owns it, or returns nil.
func (b *Broker) PeekQueue(name string) *Queue { return b.queues[name] }

// DeleteQueue deletes a queue, if there is one, and returns how many messages were ready in it.
func (b *Broker) DeleteQueue(name string, by *Owner, ifUnused, ifEmpty bool) (int, error) {
	q := b.queues[name]
	if q == nil {
		return 0, nil
	}
	if err := q.checkOwner(by); err != nil {
		return 0, err
	}
	switch {
	case q.Type == Quorum && (ifUnused || ifEmpty):
		return 0, wire.NotImplemented.Errorf("cannot delete %s. Quorum queues take neither if-unused nor if-empty", q.resource())
	case ifEmpty && q.Len() > 0:
		return 0, wire.PreconditionFailed.Errorf("%s not empty", q.resource())
	case ifUnused && len(q.consumers) > 0:
		return 0, wire.PreconditionFailed.Errorf("%s in use", q.resource())
	}
	messages := q.Len()
	q.remove()
	return messages, nil
}

// Touch counts as a use of the queue, and so restarts its x-expires period.
func (q *Queue) Touch() {
	q.idleExpiry.Stop()
	if q.expires != forever && len(q.consumers) == 0 && !q.stopped {
		q.idleExpiry.RingWithin(q.expires)
	}
}

func (q *Queue) checkOwner(by *Owner) error {
	if q.Owner != nil && q.Owner != by {
		return q.locked()
	}
	return nil
}

func (q *Queue) locked() error {
	return wire.ResourceLocked.Errorf("cannot obtain exclusive access to locked %s. "+
		"Another connection owns it, or it was declared with another exclusive flag", q.resource())
}

func (q *Queue) remove() {
	q.stop()
	q.Purge()
	delete(q.broker.queues, q.Name)
	delete(q.broker.replyQueues, q.Name)
	if q.Owner != nil {
		delete(q.Owner.queues, q)
	}
	q.broker.unbindAll(&q.destination)
	for _, c := range q.consumers {
		c.Sink.Cancelled(c)
	}
	q.consumers, q.rotation, q.active = nil, nil, nil
}

// stop makes the queue inert. Unsettled deliveries and open transactions may still point to it.
func (q *Queue) stop() {
	q.stopped = true
	q.headExpiry.Stop()
	q.idleExpiry.Stop()
	q.heldRetry.Stop()
}

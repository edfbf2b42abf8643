package broker

import (
	"time"

	"github.com/mq/mq/amqptest/internal/wire"
)

// This file moves messages into a queue and out of it: to consumers, by expiry or by overflow.

// Len returns how many messages are ready.
func (q *Queue) Len() int { return q.ready.Len() }

// Unacked returns how many messages are delivered but not settled.
func (q *Queue) Unacked() int { return q.unacked }

// Browse returns the ready messages as consumers would get them, and leaves them in place.
func (q *Queue) Browse() []*Delivery {
	deliveries := make([]*Delivery, q.Len())
	for i, rest := 0, q.ready.clone(); rest.Len() > 0; i++ {
		deliveries[i] = &Delivery{queue: q, entry: rest.pop()}
	}
	return deliveries
}

// Purge drops the ready messages, and returns how many there were.
func (q *Queue) Purge() int {
	messages := q.Len()
	q.ready, q.readyBytes = newBacklog(q.settings), 0
	q.wake()
	return messages
}

// Get takes the next message, or returns nil.
func (q *Queue) Get(noAck bool) (*Delivery, error) {
	if q.Type == Quorum && q.singleActive {
		return nil, wire.ResourceLocked.Errorf("cannot obtain access to locked %s. "+
			"basic.get cannot bypass a quorum queue's single active consumer", q.resource())
	}
	q.Touch()
	q.expireHead()
	if q.Len() == 0 {
		return nil, nil
	}
	d := q.checkOut(q.take(), nil, noAck)
	q.run()
	return d, nil
}

// offer enqueues m, and reports whether the queue accepted it.
func (q *Queue) offer(m *Message) bool {
	if q.stopped {
		return true
	}
	if q.refuses(m) {
		if q.overflow == rejectPublishDLX {
			q.deadLetter(&entry{message: m}, reasonMaxLength)
		}
		return false
	}
	q.enqueue(m)
	return true
}

func (q *Queue) enqueue(m *Message) {
	e := &entry{message: m, arrival: q.puts}
	if ttl := min(m.ttl, q.messageTTL); ttl != forever {
		e.expires = time.Now().Add(ttl)
	}
	q.put(e)
	// A waiting consumer gets the message even if its TTL or the length limit is zero.
	if q.Len() == 1 {
		q.deliverHead()
	}
	q.run()
}

func (q *Queue) put(e *entry) {
	e.lastPut = q.puts
	q.puts++
	q.ready.push(e)
	q.readyBytes += e.size()
}

func (q *Queue) take() *entry {
	e := q.ready.pop()
	q.readyBytes -= e.size()
	return e
}

// wake runs the queue once the present operation is complete.
func (q *Queue) wake() {
	if !q.awake {
		q.awake = true
		q.broker.later(func() {
			q.awake = false
			q.run()
		})
	}
}

// run delivers, expires and drops what it can.
func (q *Queue) run() {
	if q.stopped {
		return
	}
	if q.Type == Classic { // a quorum queue serves its consumers first
		q.enforceLimits()
	}
	q.expireHead()
	for q.Len() > 0 && q.deliverHead() {
		q.expireHead()
	}
	q.enforceLimits()
	if q.Len() > 0 && !q.ready.peek().expires.IsZero() {
		q.headExpiry.RingBy(q.ready.peek().expires)
	}
}

// expireHead looks only at the head, as RabbitMQ does: a message further back outlives its TTL.
func (q *Queue) expireHead() {
	for q.Len() > 0 && q.ready.peek().expired() {
		q.deadLetter(q.take(), reasonExpired)
	}
}

func (q *Queue) refuses(m *Message) bool {
	if q.Type == Quorum {
		return q.full
	}
	return q.overflow != dropHead && (int64(q.Len()) >= q.maxLength || q.readyBytes+int64(len(m.Body)) > q.maxBytes)
}

func (q *Queue) enforceLimits() {
	switch {
	case q.overflow == dropHead:
		for q.exceeds(1) {
			q.deadLetter(q.take(), reasonMaxLength)
		}
	case q.Type == Quorum:
		// It starts to refuse only when it is over a limit, and goes on until it is well below.
		q.full = q.exceeds(1) || q.full && q.exceeds(0.8)
	}
}

// exceeds reports whether the queue holds more than the given share of either limit.
func (q *Queue) exceeds(share float64) bool {
	return float64(q.Len()+len(q.held.letters)) > share*float64(q.maxLength) ||
		float64(q.readyBytes+q.held.bytes) > share*float64(q.maxBytes)
}

func (q *Queue) dropTransient() {
	all := q.ready
	q.Purge()
	for all.Len() > 0 {
		if e := all.pop(); wire.Or(e.message.DeliveryMode) == persistentMode {
			q.put(e)
		}
	}
}

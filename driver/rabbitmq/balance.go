package rabbitmq

import (
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const balanceEvery = 500 * time.Millisecond

// balance tells the partitions which of them this consumer should have, until the session ends.
//
// Every member consumes the group's empty members queue, so the broker counts them. With n members,
// each takes a slot from 0 to n-1, and wants the partitions whose number modulo n is its slot. This
// only spreads the work: that a partition has one owner at a time is up to its queue.
func (c *consumer) balance() error {
	membership, err := openChannelConsumer(c.conn, c.group.members(), 0, true)
	if err != nil {
		return err
	}
	defer membership.ch.Close()
	var mine *slot
	defer func() { mine.free() }()

	for {
		members, err := membership.ch.QueueDeclarePassive(membership.queue, true, false, false, false, nil)
		if err != nil {
			return orNoQueue(err)
		}
		if n := members.Consumers; n > 0 { // a queue that is slow to answer is said to have none
			if !mine.isAmong(n) {
				mine.free()
				if mine, err = c.findSlot(n); err != nil {
					return err
				}
			}
			c.assign(mine, n)
		}
		select {
		case <-time.After(balanceEvery):
		case _, open := <-membership.deliveries:
			if !open {
				return membership.whyClosed()
			}
		case <-c.live.Done():
			return nil
		}
	}
}

func (c *consumer) assign(mine *slot, members int) {
	for i, p := range c.partitions {
		select {
		case p.wanted <- mine != nil && i%members == mine.number:
		case <-c.live.Done():
		}
	}
}

// A slot is a member's number in its group: an exclusive queue with an exclusive consumer, which
// ends with its channel. A nil slot is none.
type slot struct {
	number int
	ch     *amqp.Channel
	gone   <-chan amqp.Delivery
}

// findSlot returns nil if all n are taken, as they are until others have moved or the broker has
// noticed that they are gone. It begins with the last, which is the one that a newcomer finds free.
func (c *consumer) findSlot(n int) (*slot, error) {
	for number := n - 1; number >= 0; number-- {
		ch, err := c.conn.Channel()
		if err != nil {
			return nil, err
		}
		s, d := &slot{number: number, ch: ch}, declarer{ch: ch}
		d.exclusiveQueue(c.group.slot(number), true, false)
		if d.err == nil {
			s.gone, d.err = ch.Consume(c.group.slot(number), "", true, true, false, false, nil)
		}
		switch {
		case d.err == nil:
			return s, nil
		case !isTaken(d.err):
			return nil, d.err
		}
	}
	return nil, nil
}

// isTaken recognises a slot of another connection, of this one, or that is just being freed.
func isTaken(err error) bool {
	return refusedWith(err, amqp.ResourceLocked, amqp.NotFound) ||
		refusedWith(err, amqp.AccessRefused) && strings.Contains(err.Error(), "in exclusive use")
}

func (s *slot) isAmong(n int) bool {
	if s == nil {
		return false
	}
	select {
	case <-s.gone:
		return false
	default:
		return s.number < n
	}
}

func (s *slot) free() {
	if s != nil {
		s.ch.Close()
	}
}

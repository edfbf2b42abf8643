package natsjs

import (
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// progress is how far a partition with one reader has got. The server numbers its deliveries, so a
// gap shows that one was lost on the way.
type progress struct {
	last       position // of the latest delivery
	expected   uint64   // a delivery that the server has made
	expectedBy time.Time
}

var errMissed = errors.New("a delivery was lost, or went to another consumer")

// advance checks that no delivery was missed, and reports whether this one brings a new message.
// Unless it is strict, it lets the numbers start again lower, as a cluster's new leader may have them.
func (p *progress) advance(to position, strict bool) (isNew bool, err error) {
	if next := p.last.delivery + 1; to.delivery > next || strict && to.delivery < next {
		return false, errMissed
	}
	if to.delivery <= p.last.delivery {
		p.expected = 0
	}
	isNew = to.stream > p.last.stream
	p.last = position{max(to.stream, p.last.stream), to.delivery}
	return isNew, nil
}

// checkDelivered looks for deliveries that never came, and notes how far the server has got with a partition.
// Otherwise only the next delivery would show a lost one.
func (c *consumer) checkDelivered(number int, info *jetstream.ConsumerInfo) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.partitions {
		if p.last.delivery < p.expected && time.Now().After(p.expectedBy) {
			return errMissed
		}
	}
	if p := c.partitions[number]; p != nil && (c.member == nil || p.state != takingOver) && p.last.delivery >= p.expected {
		p.expected, p.expectedBy = info.Delivered.Consumer, time.Now().Add(c.link.lease)
	}
	return nil
}

package natsjs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mq/mq/driver"
)

// A member is the side of a consumer that keeps its seat in an ordered queue's roster, and takes
// and gives up partitions as the roster says.
type member struct {
	c      *consumer
	id     string
	joined atomic.Bool
	wake   chan struct{} // has the roster looked at before the next renewal

	turn   sync.Mutex // for one look at a time
	seated bool

	// The consumer's mutex guards these.
	leaseEnd    time.Time
	latestAcked driver.Receipt // the highest that has been acknowledged
	acked       bool           // since the last renewal
}

// A tenure is the state of an owned partition.
type tenure struct {
	state   state
	last    position // of the latest delivery
	unacked int

	oldest driver.Receipt // unacknowledged at the last renewal, or 0
	stuck  bool           // oldest waits for a retry or a delay, it seems

	owed   uint64 // a delivery that the server has made
	owedBy time.Time
}

type state int

const (
	takingOver state = iota
	reading
	draining // not read any more, so that it can be given up
)

var (
	errUnseated = errors.New("the lease ran out, and the partitions went to other consumers")
	errMissed   = errors.New("a delivery was lost, or went to another consumer")
)

// advance checks that no delivery was missed, and reports whether this one brings a new message.
func (t *tenure) advance(to position) (isNew bool, err error) {
	if to.delivery != t.last.delivery+1 {
		return false, errMissed
	}
	isNew = to.stream > t.last.stream
	t.last = position{max(to.stream, t.last.stream), to.delivery}
	return isNew, nil
}

func newMember(c *consumer) *member {
	return &member{c: c, id: rand.Text(), wake: make(chan struct{}, 1)}
}

func (m *member) join() error {
	c := m.c
	news, err := subscribe(c.link.conn, c.link.ns.subject("roster", c.token), func(*nats.Msg) { signal(m.wake) })
	if err != nil {
		return err
	}
	m.joined.Store(true)
	c.running.Go(func() {
		defer news.Unsubscribe() //nolint:errcheck // it fails only if the link is lost
		for c.live.Err() == nil {
			c.check(c.briefly(c.live, m.attend))
			select {
			case <-m.wake:
			case <-c.live.Done():
			}
		}
	})
	return nil
}

func (m *member) renew(ctx context.Context) error {
	if !m.joined.Load() {
		return nil
	}
	if err := m.review(); err != nil {
		return err
	}
	return m.attend(ctx)
}

// attend renews the seat, gives up what is over its quota and idle, and takes what is free.
func (m *member) attend(ctx context.Context) error {
	m.turn.Lock()
	defer m.turn.Unlock()
	c := m.c
	var owned []int
	var began time.Time
	err := c.link.amendRoster(ctx, c.token, func(r *roster) error {
		began = time.Now()
		index := r.index(m.id)
		if index < 0 {
			if m.seated {
				return errUnseated
			}
			index, r.Seats = len(r.Seats), append(r.Seats, seat{})
		}
		r.Seats[index] = seat{ID: m.id, Lease: c.link.lease, Partitions: m.shed(r.quota(index, c.queue.Partitions))}
		r.claim(index, c.queue.Partitions)
		owned = r.Seats[index].Partitions
		return nil
	})
	if err != nil {
		return err
	}
	m.seated = true
	return m.adopt(owned, began.Add(c.link.lease))
}

// shed stops reading the partitions that are over the quota, drops those of them that have nothing
// unacknowledged, and returns the rest. It spares a stuck one, whose other keys would starve.
func (m *member) shed(quota int) (kept []int) {
	c := m.c
	c.mu.Lock()
	defer c.mu.Unlock()
	surplus := len(c.partitions) - quota
	lightestFirst := func(a, b int) int {
		return cmp.Or(cmp.Compare(c.partitions[a].unacked, c.partitions[b].unacked), cmp.Compare(b, a))
	}
	for _, number := range slices.SortedFunc(maps.Keys(c.partitions), lightestFirst) {
		switch p := c.partitions[number]; {
		case p.state == takingOver:
		case surplus <= 0 || p.stuck:
			p.state = reading
		case p.unacked > 0:
			p.state = draining
			surplus--
		default:
			_ = p.sub.Unsubscribe() // what is on its way stays unacknowledged, for the next owner
			p.end()
			delete(c.partitions, number)
			surplus--
		}
	}
	return slices.Sorted(maps.Keys(c.partitions))
}

func (m *member) adopt(owned []int, leaseEnd time.Time) error {
	c := m.c
	defer signal(c.changed)
	c.mu.Lock()
	defer c.mu.Unlock()
	m.leaseEnd = leaseEnd
	for _, number := range owned {
		if c.partitions[number] != nil {
			continue
		}
		p, err := c.read(number)
		if err != nil {
			return err
		}
		c.running.Go(func() { c.check(c.takeOver(p, number)) })
	}
	return nil
}

// noteAck is called with the consumer's mutex held.
func (m *member) noteAck(p *partition, receipt driver.Receipt) {
	m.acked, m.latestAcked = true, max(m.latestAcked, receipt)
	if receipt == p.oldest {
		p.stuck = false
	}
	if p.state == draining && p.unacked == 0 {
		signal(m.wake)
	}
}

// review looks for deliveries that never came, and for stuck partitions. A message that has been its
// partition's oldest since the last renewal is only queueing if the bus is busy with earlier ones.
func (m *member) review() error {
	c := m.c
	c.mu.Lock()
	defer c.mu.Unlock()
	oldest := make(map[*partition]driver.Receipt)
	for receipt, h := range c.held {
		oldest[h.from] = min(receipt, cmp.Or(oldest[h.from], receipt))
	}
	for _, p := range c.partitions {
		if p.last.delivery < p.owed && time.Now().After(p.owedBy) {
			return errMissed
		}
		p.stuck = p.oldest != 0 && p.oldest == oldest[p] && (!m.acked || m.latestAcked > p.oldest)
		p.oldest = oldest[p]
	}
	m.acked = false
	return nil
}

// audit notes how far the server has got. Otherwise only the next delivery would show a lost one.
func (m *member) audit(number int, info *jetstream.ConsumerInfo) {
	c := m.c
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.partitions[number]; p != nil && p.state != takingOver && p.last.delivery >= p.owed {
		p.owed, p.owedBy = info.Delivered.Consumer, time.Now().Add(c.link.lease)
	}
}

func (m *member) leave(ctx context.Context, l *link) error {
	if !m.joined.Load() {
		return nil
	}
	return l.amendRoster(ctx, m.c.token, func(r *roster) error {
		r.Seats = slices.DeleteFunc(r.Seats, func(s seat) bool { return s.ID == m.id })
		return nil
	})
}

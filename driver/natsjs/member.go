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

	"github.com/mq/mq/driver"
)

// A member is the side of a consumer that keeps its membership in an ordered queue's roster, and takes
// and gives up partitions as the roster says.
type member struct {
	c      *consumer
	id     string
	joined atomic.Bool
	wake   chan struct{} // has the roster looked at before the next renewal

	turn     sync.Mutex // for one look at a time
	inRoster bool

	// The consumer's mutex guards these.
	leaseEnd    time.Time
	latestAcked driver.Receipt // the highest that has been acknowledged
	acked       bool           // since the last renewal
}

// An assignment is the state of an owned partition.
type assignment struct {
	state   state
	unacked int

	oldest driver.Receipt // unacknowledged at the last renewal, or 0
	stuck  bool           // oldest waits for a retry or a delay, it seems
}

type state int

const (
	takingOver state = iota
	reading
	draining // not read any more, so that it can be given up
)

var errMembershipLost = errors.New("the lease ran out, and the partitions went to other consumers")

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
			c.check(c.withinSession(c.live, m.syncRoster))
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
	m.review()
	return m.syncRoster(ctx)
}

// syncRoster renews the membership, gives up what is over its quota and idle, and takes what is free.
func (m *member) syncRoster(ctx context.Context) error {
	m.turn.Lock()
	defer m.turn.Unlock()
	c := m.c
	for attempt := 0; ; attempt++ {
		var owned, claimed []int
		began := time.Now()
		contested, err := c.link.updateRoster(ctx, c.token, m.id, func(r *roster) error {
			index := r.index(m.id)
			if index < 0 {
				if m.inRoster {
					return errMembershipLost
				}
				index, r.Members = len(r.Members), append(r.Members, membership{})
			}
			kept := m.releaseSurplus(r.quota(index, c.queue.Partitions))
			r.Members[index] = membership{ID: m.id, Lease: c.link.lease, Partitions: kept}
			r.claim(index, c.queue.Partitions)
			owned = r.Members[index].Partitions
			claimed = owned[len(kept):]
			return nil
		})
		// A contested partition stays with a member that has held it without a break. Others yield.
		switch {
		case err != nil:
			return err
		case slices.ContainsFunc(claimed, func(number int) bool { return slices.Contains(contested, number) }):
			if !backOff(ctx, min(attempt, 3)) {
				return ctx.Err()
			}
		case len(contested) > 0 && time.Now().After(m.leaseEnd):
			return errMembershipLost
		default:
			m.inRoster = true
			return m.adopt(owned, began.Add(c.link.lease))
		}
	}
}

// releaseSurplus stops reading the partitions that are over the quota, drops those of them that have nothing
// unacknowledged, and returns the rest. It spares a stuck one, whose other keys would starve.
func (m *member) releaseSurplus(quota int) (kept []int) {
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

// review looks for stuck partitions. A message that has been its partition's oldest since the last
// renewal is only queueing if the bus is busy with earlier ones.
func (m *member) review() {
	c := m.c
	c.mu.Lock()
	defer c.mu.Unlock()
	oldest := make(map[*partition]driver.Receipt)
	for receipt, owed := range c.pending {
		oldest[owed.from] = min(receipt, cmp.Or(oldest[owed.from], receipt))
	}
	for _, p := range c.partitions {
		p.stuck = p.oldest != 0 && p.oldest == oldest[p] && (!m.acked || m.latestAcked > p.oldest)
		p.oldest = oldest[p]
	}
	m.acked = false
}

func (m *member) leave(ctx context.Context, l *link) error {
	if !m.joined.Load() {
		return nil
	}
	return l.forQueue(ctx, &m.c.queue, func(ctx context.Context) error {
		_, err := l.updateRoster(ctx, m.c.token, m.id, func(r *roster) error {
			r.put(membership{ID: m.id})
			return nil
		})
		return err
	})
}

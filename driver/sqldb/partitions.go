package sqldb

import (
	"cmp"
	"context"
	"math"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/mq/mq/driver"
)

const (
	// A partition that is to move is no longer read, so that it drains. If drainPatience passes with
	// no acknowledgement, a key is stuck, and the partition is served for drainRespite before another try.
	drainPatience = time.Second
	drainRespite  = 30 * time.Second
)

// A laneSet has a bit for each partition.
type laneSet uint64

func (s laneSet) has(lane int) bool { return s>>lane&1 != 0 }
func (s laneSet) len() int          { return bits.OnesCount64(uint64(s)) }

// partitions is the source of an ordered queue. A partition is a lane that one consumer holds, and
// reads with a cursor: a fetch writes nothing, and never looks at what is unacknowledged.
type partitions struct {
	*hold
	held    laneSet // as stored, unless unsure
	unsure  bool    // a trade's outcome is unknown
	cursors []int64 // the last seq delivered from each lane
	turn    int     // the lane that the next fetch begins with

	mu    sync.Mutex
	lanes []lane
}

type lane struct {
	unacked  int
	draining bool
	progress time.Time // when draining began, or a message was last acknowledged
	respite  time.Time // until when not to drain it
}

func newPartitions(h *hold) *partitions {
	return &partitions{hold: h, cursors: make([]int64, h.queue.Partitions), lanes: make([]lane, h.queue.Partitions)}
}

// A census is how a queue's partitions are held, as one consumer sees it.
type census struct {
	joined     bool // it has begun to receive
	mine, free laneSet
	share      int // how many it should hold
}

func (p *partitions) count(ctx context.Context, s *statements) (census, error) {
	n := p.queue.Partitions
	c := census{free: math.MaxUint64 >> (64 - n)}
	var id int64
	var held *int64
	rank, others := -1, 0
	err := s.query(ctx, `SELECT id, held FROM {consumers} WHERE queue = $1 AND {epoch} = $2 ORDER BY id`, p.queue.id, p.epoch).
		each(func() error {
			if id == p.id {
				rank, c.joined = others, held != nil
			}
			switch {
			case held == nil:
				return nil
			case id == p.id:
				c.mine = laneSet(*held)
			default:
				others++
			}
			c.free &^= laneSet(*held)
			return nil
		}, &id, &held)
	if err == nil && rank < 0 {
		err = p.lost(ctx, s)
	}
	c.share = n / (others + 1)
	if rank < n%(others+1) {
		c.share++
	}
	return c, err
}

// review takes free partitions up to the consumer's share, and gives up drained ones beyond it.
func (p *partitions) review(ctx context.Context) error {
	c, err := p.count(ctx, p.db.reads)
	if err != nil {
		return err
	}
	drained := p.drain(c.mine.len() - c.share)
	if c.joined && !p.unsure && drained == 0 && (c.mine.len() >= c.share || c.free == 0) {
		return nil
	}
	// From here on the drained ones may be another's, whatever becomes of the trade.
	keep := p.held &^ drained
	p.adopt(keep)
	p.unsure = true
	var held laneSet
	err = p.db.writeIdempotent(ctx, change{apply: func(tx *commit) error {
		c, err := p.count(tx.ctx, tx.statements)
		if err != nil {
			return err
		}
		held = keep
		for free := (c.free | c.mine) &^ keep &^ drained; free != 0 && held.len() < c.share; free &= free - 1 {
			held |= free & -free
		}
		tx.ring(p.queue.id)
		return tx.do(`UPDATE {consumers} SET held = $1 WHERE id = $2`, int64(held), p.id)
	}})
	if err == nil {
		p.adopt(held)
		p.unsure = false
	}
	return err
}

func (p *partitions) adopt(held laneSet) {
	p.held = held
	for i := range p.cursors {
		if !held.has(i) {
			p.cursors[i] = 0
		}
	}
}

// drain has the surplus partitions that are nearest to empty drain, and returns those that have.
func (p *partitions) drain(surplus int) (drained laneSet) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	var candidates []int
	for i := range p.lanes {
		l := &p.lanes[i]
		if l.draining && now.Sub(l.progress) > drainPatience {
			l.respite = now.Add(drainRespite)
		}
		if p.held.has(i) && (l.unacked == 0 || now.After(l.respite)) {
			candidates = append(candidates, i)
		} else {
			l.draining = false
		}
	}
	slices.SortStableFunc(candidates, func(a, b int) int { return cmp.Compare(p.lanes[a].unacked, p.lanes[b].unacked) })
	for rank, i := range candidates {
		l := &p.lanes[i]
		if !l.draining {
			l.progress = now
		}
		if l.draining = rank < surplus; l.draining && l.unacked == 0 {
			l.draining = false
			drained |= 1 << i
		}
	}
	return drained
}

func (p *partitions) patience() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.ContainsFunc(p.lanes, func(l lane) bool { return l.draining }) {
		return reviewInterval
	}
	return idleInterval
}

func (p *partitions) fetch(ctx context.Context, limit int) ([]driver.Delivery, error) {
	ready, err := p.ready(ctx)
	if err != nil {
		return nil, err
	}
	var got []driver.Delivery
	cursors, turn, budget := slices.Clone(p.cursors), p.turn, fetchBytes
	for ; ready != 0 && len(got) < limit && budget > 0; turn = (turn + 1) % len(cursors) {
		if !ready.has(turn) {
			continue
		}
		before, share := len(got), max(1, (limit-len(got))/ready.len())
		got, err = p.db.dialect.read(ctx, p.db.reads, cursor{p.epoch, p.queue.id, int64(turn), cursors[turn]}, share, budget).deliveries(got, turn, &budget)
		if err != nil {
			return nil, err
		}
		if len(got) > before {
			cursors[turn] = seqOf(got[len(got)-1].Receipt)
		}
		ready &^= 1 << turn
	}
	p.cursors, p.turn = cursors, turn
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range got {
		p.lanes[partitionOf(got[i].Receipt)].unacked++
	}
	return got, nil
}

// ready returns the lanes that are worth reading. One query finds which of several have messages.
func (p *partitions) ready(ctx context.Context) (ready laneSet, err error) {
	var open laneSet
	after := slices.Repeat([]int64{math.MaxInt64}, len(p.cursors))
	p.mu.Lock()
	for i := range p.lanes {
		if p.held.has(i) && !p.lanes[i].draining {
			open, after[i] = open|1<<i, p.cursors[i]
		}
	}
	p.mu.Unlock()
	if open.len() <= 1 {
		return open, nil
	}
	lanes, err := p.db.reads.query(ctx, `SELECT c.key FROM {each}$2{/each} c WHERE
		(SELECT seq FROM {messages} WHERE queue = $1 AND lane = c.key AND seq > c.value ORDER BY seq LIMIT 1) IS NOT NULL`,
		p.queue.id, p.db.dialect.list(after)).numbers()
	for _, i := range lanes {
		ready |= 1 << i
	}
	return ready, err
}

func (p *partitions) ack(ctx context.Context, receipts []driver.Receipt) error {
	if err := p.remove(ctx, receipts, 0); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for _, r := range receipts {
		l := &p.lanes[partitionOf(r)]
		l.unacked--
		if l.draining {
			l.progress = now
			p.bell.ring()
		}
	}
	return nil
}

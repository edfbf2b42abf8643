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
	// A partition that is to move is no longer read, so that it drains. If drainTimeout passes with
	// no acknowledgement, a key is stuck, and the partition is served for drainRetry before another try.
	drainTimeout = time.Second
	drainRetry   = 30 * time.Second
)

// A partitionSet has a bit for each partition.
type partitionSet uint64

func (s partitionSet) has(partitionState int) bool { return s>>partitionState&1 != 0 }
func (s partitionSet) len() int                    { return bits.OnesCount64(uint64(s)) }

// partitions is the source of an ordered queue. A partition belongs to one consumer, which
// reads it with a cursor: a fetch writes nothing, and never looks at what is unacknowledged.
type partitions struct {
	*session
	held    partitionSet // as stored, unless unsure
	unsure  bool         // a rebalance's outcome is unknown
	cursors []int64      // the last seq delivered from each partition
	turn    int          // the partition that the next fetch begins with

	mu     sync.Mutex // guards states, which Ack changes too; the fields above are Receive's alone
	states []partitionState
}

// A partitionState is what decides whether a partition can move to another consumer.
type partitionState struct {
	unacked    int
	draining   bool
	progress   time.Time // when draining began, or a message was last acknowledged
	drainAfter time.Time // until when not to drain it
}

func newPartitions(sess *session) *partitions {
	return &partitions{session: sess, cursors: make([]int64, sess.queue.Partitions), states: make([]partitionState, sess.queue.Partitions)}
}

// An ownership is how a queue's partitions are held, as one consumer sees it.
type ownership struct {
	joined     bool // it has begun to receive
	mine, free partitionSet
	share      int // how many it should hold
}

func (p *partitions) count(ctx context.Context, s *statements) (ownership, error) {
	n := p.queue.Partitions
	c := ownership{free: math.MaxUint64 >> (64 - n)}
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
				c.mine = partitionSet(*held)
			default:
				others++
			}
			c.free &^= partitionSet(*held)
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
	// From here on the drained ones may be another's, whatever becomes of the rebalance.
	keep := p.held &^ drained
	p.adopt(keep)
	p.unsure = true
	var held partitionSet
	err = p.db.writeIdempotent(ctx, change{apply: func(tx *commit) error {
		c, err := p.count(tx.ctx, tx.statements)
		if err != nil {
			return err
		}
		held = keep
		for free := (c.free | c.mine) &^ keep &^ drained; free != 0 && held.len() < c.share; free &= free - 1 {
			held |= free & -free
		}
		tx.wake(p.queue.id)
		return tx.do(`UPDATE {consumers} SET held = $1 WHERE id = $2`, int64(held), p.id)
	}})
	if err == nil {
		p.adopt(held)
		p.unsure = false
	}
	return err
}

func (p *partitions) adopt(held partitionSet) {
	p.held = held
	for i := range p.cursors {
		if !held.has(i) {
			p.cursors[i] = 0
		}
	}
}

// drain has the surplus partitions that are nearest to empty drain, and returns those that have.
func (p *partitions) drain(surplus int) (drained partitionSet) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	var candidates []int
	for i := range p.states {
		state := &p.states[i]
		if state.draining && now.Sub(state.progress) > drainTimeout {
			state.drainAfter = now.Add(drainRetry)
		}
		if p.held.has(i) && (state.unacked == 0 || now.After(state.drainAfter)) {
			candidates = append(candidates, i)
		} else {
			state.draining = false
		}
	}
	slices.SortStableFunc(candidates, func(a, b int) int { return cmp.Compare(p.states[a].unacked, p.states[b].unacked) })
	for rank, i := range candidates {
		state := &p.states[i]
		if !state.draining {
			state.progress = now
		}
		if state.draining = rank < surplus; state.draining && state.unacked == 0 {
			state.draining = false
			drained |= 1 << i
		}
	}
	return drained
}

func (p *partitions) maxWait() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.ContainsFunc(p.states, func(state partitionState) bool { return state.draining }) {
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
		p.states[partitionOf(got[i].Receipt)].unacked++
	}
	return got, nil
}

// ready returns the partitions that are worth reading. One query finds which of several have messages.
func (p *partitions) ready(ctx context.Context) (ready partitionSet, err error) {
	var open partitionSet
	after := slices.Repeat([]int64{math.MaxInt64}, len(p.cursors))
	p.mu.Lock()
	for i := range p.states {
		if p.held.has(i) && !p.states[i].draining {
			open, after[i] = open|1<<i, p.cursors[i]
		}
	}
	p.mu.Unlock()
	if open.len() <= 1 {
		return open, nil
	}
	states, err := p.db.reads.query(ctx, `SELECT c.key FROM {each}$2{/each} c WHERE
		(SELECT seq FROM {messages} WHERE queue = $1 AND lane = c.key AND seq > c.value ORDER BY seq LIMIT 1) IS NOT NULL`,
		p.queue.id, p.db.dialect.list(after)).numbers()
	for _, i := range states {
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
		state := &p.states[partitionOf(r)]
		state.unacked--
		if state.draining {
			state.progress = now
			p.signal.wake()
		}
	}
	return nil
}

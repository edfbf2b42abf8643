package sqldb

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/mq/mq/driver"
)

// A queue is a row of {queues}. No id is used twice in an epoch. A deleted queue has no name, and keeps
// its row until its messages are purged.
type queue struct {
	driver.Queue
	id              int64
	topology, epoch int64 // of the moment at which the row was read
}

func loadQueues(ctx context.Context, s querier, condition string, args ...any) (all []*queue, err error) {
	var q queue
	var patterns []byte
	err = s.query(ctx, `SELECT id, name, patterns, partitions, unordered, private, (SELECT topology FROM {state}), {epoch}
		FROM {queues} WHERE `+condition, args...).
		each(func() (err error) {
			if q.Patterns, _, err = cutTexts(nil, patterns); err != nil || q.Partitions < 1 || q.Partitions > driver.Shards {
				return fmt.Errorf("the queue %q: %w", q.Name, errDamaged)
			}
			all = append(all, new(q))
			return nil
		}, &q.id, &q.Name, &patterns, &q.Partitions, &q.Unordered, &q.Private, &q.topology, &q.epoch)
	return all, err
}

// QueueInfo describes a stored queue.
type QueueInfo struct {
	Name       string
	Patterns   []string
	Partitions int
	Unordered  bool
	Private    bool
	// Messages counts those that are not acknowledged: waiting, delayed or being handled.
	Messages int64
}

// Queues lists the namespace's queues by name, or else those of the given names that exist. It counts
// their messages, in time that grows with them.
func (db *DB) Queues(ctx context.Context, names ...string) (infos []QueueInfo, err error) {
	err = db.retry(ctx, func() error {
		infos = nil
		r, err := db.currentRoutes(ctx)
		if err != nil {
			return err
		}
		chosen := slices.Values(names)
		if len(names) == 0 {
			chosen = maps.Keys(r.byName)
		}
		for _, name := range slices.Sorted(chosen) {
			q := r.byName[name]
			if q == nil {
				continue
			}
			info := QueueInfo{name, slices.Clone(q.Patterns), q.Partitions, q.Unordered, q.Private, 0}
			const count = `SELECT (SELECT count(*) FROM {messages} WHERE queue = $1) + (SELECT count(*) FROM {pending} WHERE queue = $1)`
			if err := db.reads.query(ctx, count, q.id).into(&info.Messages); err != nil {
				return err
			}
			infos = append(infos, info)
		}
		return nil
	})
	if err != nil {
		return nil, failed("listing the queues", err)
	}
	return infos, nil
}

// declare returns the id of the queue, which it creates unless it exists.
func (tx *commit) declare(q *driver.Queue) (id int64, err error) {
	found, err := loadQueues(tx.ctx, tx.statements, `name = $1`, blob(q.Name))
	if err != nil {
		return 0, err
	}
	if len(found) > 0 {
		old := found[0]
		if !slices.Equal(old.Patterns, q.Patterns) || old.Partitions != q.Partitions || old.Unordered != q.Unordered || old.Private != q.Private {
			return 0, refusal{fmt.Errorf("%w: patterns %q, %d partitions, unordered %t, private %t",
				driver.ErrConflict, old.Patterns, old.Partitions, old.Unordered, old.Private)}
		}
		if !old.Private {
			return old.id, nil
		}
		// Its last consumer could not say goodbye, and would take the queue along when its lease ends.
		if _, err := tx.drop(old.id); err != nil {
			return 0, err
		}
	}
	err = tx.query(tx.ctx, `INSERT INTO {queues} (name, patterns, partitions, unordered, private) VALUES ($1, $2, $3, $4, $5) RETURNING id`,
		blob(q.Name), appendTexts(nil, q.Patterns), q.Partitions, q.Unordered, q.Private).into(&id)
	if err != nil {
		return 0, err
	}
	return id, tx.changeTopology()
}

// changeTopology outdates all routes. A counter would come to the same value again after a rollback.
func (tx *commit) changeTopology() error {
	tx.topology, tx.routes = rand.Int64(), nil
	return tx.do(`UPDATE {state} SET topology = $1`, tx.topology)
}

// Delete removes a queue with its messages, but not its dead letters.
func (db *DB) Delete(ctx context.Context, name string) error {
	var id int64
	var purged bool
	err := db.write(ctx, &change{apply: func(tx *commit) error {
		ids, err := tx.query(tx.ctx, `SELECT id FROM {queues} WHERE name = $1`, blob(name)).numbers()
		if err != nil {
			return err
		}
		if len(ids) == 0 {
			return refusal{driver.ErrNoQueue}
		}
		id = ids[0]
		purged, err = tx.drop(id)
		return err
	}})
	if err != nil {
		return failed("deleting the queue", err)
	}
	purge := func(tx *commit) error {
		// After a failover, the id may be that of a queue which has not been deleted.
		ids, err := tx.query(tx.ctx, `SELECT id FROM {queues} WHERE id = $1 AND name IS NULL`, id).numbers()
		if purged = len(ids) == 0; !purged && err == nil {
			purged, err = tx.purge(id)
		}
		return err
	}
	for err == nil && !purged { // the queue is gone, and sweeps finish what is left undone here
		err = db.write(ctx, &change{apply: purge})
	}
	return nil
}

package sqldb

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/mq/mq/driver"
)

// A queue is a row of {queues}. Ids are never used again. A deleted queue has no name, and keeps its
// row until its messages are purged.
type queue struct {
	driver.Queue
	id int64
}

func loadQueues(ctx context.Context, s *statements, condition string, args ...any) (all []*queue, err error) {
	var q queue
	var patterns []byte
	err = s.query(ctx, `SELECT id, name, patterns, partitions, unordered, private FROM {queues} WHERE `+condition, args...).
		each(func() (err error) {
			if q.Patterns, _, err = cutTexts(nil, patterns); err != nil || q.Partitions < 1 || q.Partitions > driver.Shards {
				return fmt.Errorf("the queue %q: %w", q.Name, errDamaged)
			}
			all = append(all, new(q))
			return nil
		}, &q.id, &q.Name, &patterns, &q.Partitions, &q.Unordered, &q.Private)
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
	err = db.persist(ctx, func() error {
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
		return old.id, nil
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
	tx.topology = rand.Int64()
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
	purge := func(tx *commit) (err error) { purged, err = tx.purge(id); return err }
	for err == nil && !purged { // the queue is gone, and sweeps finish what is left undone here
		err = db.write(ctx, &change{apply: purge})
	}
	return nil
}

// drop deletes a queue, and begins to purge it.
func (tx *commit) drop(queue int64) (purged bool, err error) {
	tx.ring(queue)
	if err := tx.flush(); err != nil {
		return false, err
	}
	if err := tx.do(`UPDATE {queues} SET name = NULL WHERE id = $1`, queue); err != nil {
		return false, err
	}
	if err := tx.do(`DELETE FROM {consumers} WHERE queue = $1`, queue); err != nil {
		return false, err
	}
	if err := tx.changeTopology(); err != nil {
		return false, err
	}
	return tx.purge(queue)
}

// purge removes some rows of a deleted queue, and reports whether those were the last.
func (tx *commit) purge(queue int64) (bool, error) {
	for _, query := range []string{
		`DELETE FROM {messages} WHERE {picked}FROM {messages} WHERE queue = $1 LIMIT $2{/picked}`,
		`DELETE FROM {pending} WHERE {picked}FROM {pending} WHERE queue = $1 LIMIT $2{/picked}`,
	} {
		if n, err := tx.exec(tx.ctx, query, queue, chore); err != nil || n == chore {
			return false, err
		}
	}
	return true, tx.do(`DELETE FROM {queues} WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM {messages} WHERE queue = $1)`, queue)
}

// sweep dismisses the consumers whose leases have run out, and goes on purging. This driver's own
// consumers are only late, as after a suspend, and are left alone.
func (tx *commit) sweep() error {
	expired, err := tx.query(tx.ctx, `SELECT id FROM {consumers} WHERE expires < $1`, tx.now).numbers()
	if err != nil {
		return err
	}
	for _, id := range slices.DeleteFunc(expired, tx.db.local.has) {
		if err := tx.dismiss(id); err != nil {
			return err
		}
	}
	deleted, err := tx.query(tx.ctx, `SELECT id FROM {queues} WHERE name IS NULL LIMIT 1`).numbers()
	if len(deleted) > 0 && err == nil {
		_, err = tx.purge(deleted[0])
	}
	return err
}

// dismiss ends a consumer's hold. Its partitions and claims are free again, or its private queue goes.
func (tx *commit) dismiss(consumer int64) error {
	ids, err := tx.query(tx.ctx, `DELETE FROM {consumers} WHERE id = $1 RETURNING queue`, consumer).numbers()
	if err != nil || len(ids) == 0 {
		return err
	}
	var private bool
	if err := tx.query(tx.ctx, `SELECT private FROM {queues} WHERE id = $1`, ids[0]).into(&private); err != nil {
		return err
	}
	if private {
		_, err := tx.drop(ids[0])
		return err
	}
	tx.ring(ids[0])
	return tx.do(`UPDATE {messages} SET lane = 0 WHERE queue = $1 AND lane = $2`, ids[0], claimLane(consumer))
}

package sqldb

import "slices"

// This file clears away deleted queues, and consumers that have left or died.

// drop deletes a queue, and begins to purge it.
func (tx *commit) drop(queue int64) (purged bool, err error) {
	tx.wake(queue)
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
		`DELETE FROM {messages} WHERE {among}SELECT {row} FROM {messages} WHERE queue = $1 LIMIT $2 {free}{/among}`,
		`DELETE FROM {pending} WHERE {among}SELECT {row} FROM {pending} WHERE queue = $1 LIMIT $2 {free}{/among}`,
	} {
		if n, err := tx.exec(tx.ctx, query, queue, maxRowsPerCommit); err != nil || n == maxRowsPerCommit {
			return false, err
		}
	}
	return true, tx.do(`DELETE FROM {queues} WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM {messages} WHERE queue = $1)`, queue)
}

// sweep removes the consumers whose leases have run out, and goes on purging. This driver's own
// consumers are only late, as after a suspend, and are left alone.
func (tx *commit) sweep() error {
	expired, err := tx.query(tx.ctx, `SELECT id FROM {consumers} WHERE expires < $1`, tx.now).numbers()
	if err != nil {
		return err
	}
	for _, id := range slices.DeleteFunc(expired, tx.db.local.has) {
		if err := tx.removeConsumer(id); err != nil {
			return err
		}
	}
	deleted, err := tx.query(tx.ctx, `SELECT id FROM {queues} WHERE name IS NULL LIMIT 1`).numbers()
	if len(deleted) > 0 && err == nil {
		_, err = tx.purge(deleted[0])
	}
	return err
}

// removeConsumer ends a consumer's session. Its partitions and claims are free again, or its private queue goes.
func (tx *commit) removeConsumer(consumer int64) error {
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
	tx.wake(ids[0])
	return tx.do(`UPDATE {messages} SET lane = 0 WHERE queue = $1 AND lane = $2`, ids[0], claimLane(consumer))
}

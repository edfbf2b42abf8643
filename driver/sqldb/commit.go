package sqldb

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"
)

// maxRowsPerCommit is the most rows that one commit promotes or purges, so that none holds the lock for long.
const maxRowsPerCommit = 4096

// A row is one queue's copy of a message. The column lane has its partition or, in an unordered queue,
// says which consumer has claimed it.
type row struct {
	queue, lane int64
	due         int64 // in Unix milliseconds, or 0 for at once, which PostgreSQL stores as less
	record      []byte
}

// A commit is a transaction of the writer.
//
// Rows enter {messages} only under the namespace's lock, so their numbers are in the order of the
// commits, and a reader that has seen one never has to look behind it. What cannot take the lock or
// must not be seen yet waits in {pending}: a caller's own transaction, and a delayed message.
type commit struct {
	db     *DB
	writer *writer
	ctx    context.Context
	*statements

	// These are set under the lock.
	now, topology int64
	behind        bool // rows without a delay are still pending, which no new one may overtake

	routes         *routes // those of topology, or nil
	ready, pending []row
	woken          map[int64]struct{} // the queues whose consumers have something to look at
}

func (w *writer) commit(batch []*change) error {
	ctx, cancel := context.WithTimeout(w.db.ctx, commitTimeout)
	defer cancel()
	var tx *commit
	begin := func(s *statements) *commit {
		tx = &commit{db: w.db, writer: w, ctx: ctx, statements: s, woken: make(map[int64]struct{})}
		return tx
	}
	var done bool
	var err error
	if r := w.db.routes.Load(); r != nil && w.mayShortcut(batch) {
		err = w.use(ctx, func(s *statements) (err error) { done, err = begin(s).shortcut(batch, r); return err })
	}
	if err == nil && !done {
		err = w.transact(ctx, func(s *statements) error { return begin(s).full(batch) })
	}
	if err != nil {
		return err
	}
	for queue := range tx.woken {
		w.db.local.wake(queue)
	}
	return nil
}

// mayShortcut wants a full commit now and then, for its sweep. So one also comes first after a pause,
// in which the connection may have died: a full commit finds that out before it is in doubt.
func (w *writer) mayShortcut(batch []*change) bool {
	return w.db.dialect.shortcut != nil && !w.sweepIsDue() &&
		!slices.ContainsFunc(batch, func(c *change) bool { return c.kind != appending })
}

func (w *writer) sweepIsDue() bool { return time.Since(w.swept) > min(w.db.lease/8, time.Second) }

// shortcut bets that the topology is as it was.
func (tx *commit) shortcut(batch []*change, r *routes) (done bool, err error) {
	tx.topology, tx.routes = r.topology, r
	if err := tx.apply(batch); err != nil || len(tx.pending) > 0 {
		return false, err
	}
	sortByLane(tx.ready)
	return tx.dialect.shortcut(tx)
}

func (tx *commit) full(batch []*change) error {
	if slices.ContainsFunc(batch, func(c *change) bool { return c.kind != unlocked }) {
		if err := tx.lock(); err != nil {
			return err
		}
	}
	if err := tx.apply(batch); err != nil {
		return err
	}
	if err := tx.flush(); err != nil || len(tx.woken) == 0 || tx.dialect.notify == "" {
		return err
	}
	return tx.do(tx.dialect.notify, tx.db.notice(tx.woken))
}

func (tx *commit) apply(batch []*change) error {
	for _, c := range batch {
		err := c.apply(tx)
		r, refused := errors.AsType[refusal](err)
		c.refused = r.error
		if err != nil && !refused {
			return err
		}
	}
	return nil
}

// do runs a statement whose count of rows is of no interest.
func (tx *commit) do(query string, args ...any) error {
	_, err := tx.exec(tx.ctx, query, args...)
	return err
}

func (tx *commit) wake(queue int64) { tx.woken[queue] = struct{}{} }

// lock takes the namespace's lock, and sweeps and promotes if that is due.
func (tx *commit) lock() error {
	var stored int
	var due *int64
	err := tx.query(tx.ctx, `SELECT version, topology, {now}, (SELECT min(due) FROM {pending}) FROM {state} {locked}`).
		into(&stored, &tx.topology, &tx.now, &due)
	if err != nil {
		return err
	}
	if err := checkVersion(stored); err != nil {
		return err
	}
	if tx.writer.sweepIsDue() {
		tx.writer.swept = time.Now()
		if err := tx.sweep(); err != nil {
			return err
		}
	}
	if due != nil && *due <= tx.now {
		return tx.promote()
	}
	return nil
}

// promote moves the pending rows that are due to the end of their queues.
func (tx *commit) promote() error {
	var ids []int64
	var id, queue, due int64
	limit := maxRowsPerCommit + tx.writer.leftPending
	tx.writer.leftPending = 0
	err := tx.query(tx.ctx, `SELECT id, queue, due FROM {pending} WHERE due <= $1 ORDER BY due, id LIMIT $2`, tx.now, limit).
		each(func() error {
			ids = append(ids, id)
			tx.wake(queue)
			return nil
		}, &id, &queue, &due)
	if err != nil || len(ids) == 0 {
		return err
	}
	if len(ids) == limit {
		tx.behind = due <= 0
		tx.wake(pendingID)
	}
	// The list leaves out what callers have committed since. The bound keeps any plan short.
	const chosen = `FROM {pending} AS p WHERE id {in}$1{/in} AND (due, id) <= ($2, $3)`
	list := tx.dialect.list(ids)
	err = tx.do(`INSERT INTO {messages} (queue, lane, record) SELECT queue, lane, record `+chosen+`
		AND (SELECT name FROM {queues} q WHERE q.id = p.queue) IS NOT NULL ORDER BY due, id`, list, due, id)
	if err != nil {
		return err
	}
	return tx.do(`DELETE `+chosen, list, due, id)
}

// add has a row inserted at the next flush.
func (tx *commit) add(r row) {
	if r.due > tx.now || tx.behind {
		tx.pending = append(tx.pending, r)
		tx.wake(pendingID)
		return
	}
	tx.ready = append(tx.ready, r)
	tx.wake(r.queue)
}

func (tx *commit) flush() error {
	ready, pending := tx.ready, tx.pending
	tx.ready, tx.pending = nil, nil
	if tx.behind {
		tx.writer.leftPending = len(pending)
	}
	sortByLane(ready)
	if err := tx.dialect.insert(tx.ctx, tx.statements, ready, false); err != nil {
		return err
	}
	return tx.dialect.insert(tx.ctx, tx.statements, pending, true)
}

// sortByLane brings each lane's rows together, in their order, so that they are acknowledged as one span.
func sortByLane(rows []row) {
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Or(cmp.Compare(a.queue, b.queue), cmp.Compare(a.lane, b.lane)) })
}

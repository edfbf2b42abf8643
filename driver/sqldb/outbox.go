package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strconv"
)

type txKey struct{}

// InTx returns a context under which a publish is part of tx: its messages are delivered if tx
// commits, and never if it rolls back. The transaction is the caller's own, on a connection of its
// own to the same database, and as durable as that connection makes it. After an error, roll it back.
//
// Only a bus on this driver looks at tx. Any other publishes at once, even if tx rolls back.
//
// On SQLite a transaction that has written holds up every other writer, so keep it short, and do
// not wait inside it for a publish that is not part of it.
func InTx(ctx context.Context, tx *sql.Tx) context.Context {
	return context.WithValue(ctx, txKey{}, callerTx{tx})
}

// A callerTx may come from any database/sql driver, so it is given only plain parameters.
type callerTx struct{ tx *sql.Tx }

func callersTx(ctx context.Context) (callerTx, bool) {
	tx, ok := ctx.Value(txKey{}).(callerTx)
	return tx, ok
}

func (c callerTx) exec(ctx context.Context, d *dialect, query string, args ...any) error {
	if c.tx == nil {
		return errors.New("InTx was given a nil transaction")
	}
	_, err := c.tx.ExecContext(ctx, d.macros.Replace(query), args...)
	if err != nil && missingTable.MatchString(err.Error()) {
		return fmt.Errorf("%w; the transaction must be on the driver's database", err)
	}
	return err
}

// missingTable matches what SQLite and PostgreSQL say, since the type of the error is not known.
var missingTable = regexp.MustCompile(`no such table|(relation|schema) ".*" does not exist|SQLSTATE (42P01|3F000)`)

// publishIn leaves the rows pending, and takes no lock that another publisher would wait for. It
// reads the routes outside the transaction, whose snapshot may be older than a queue.
func (db *DB) publishIn(ctx context.Context, tx callerTx, envelopes []envelope) error {
	var r *routes
	err := db.persist(ctx, func() (err error) {
		r, err = db.currentRoutes(ctx)
		return err
	})
	if err != nil {
		return err
	}
	var rows []row
	if err := r.route(envelopes, func(r row) { rows = append(rows, r) }); err != nil {
		return err
	}
	for _, r := range rows {
		const insert = `INSERT INTO {pending} (queue, lane, record, due) VALUES ($1, $2, $3, $4)`
		if err := tx.exec(ctx, db.dialect, insert, r.queue, r.lane, r.record, r.due); err != nil {
			return err
		}
	}
	if len(rows) == 0 || db.dialect.notify == "" {
		return nil
	}
	return tx.exec(ctx, db.dialect, db.dialect.notify, "outbox "+strconv.Itoa(pendingBell))
}

package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"

	"github.com/mq/mq/internal/outbox"
)

// InTx returns a context under which a publish is part of tx: its messages are delivered if tx
// commits, and never if it rolls back. The transaction is the caller's own, on a connection of its
// own to the same database, and as durable as that connection makes it. After an error, roll it back.
//
// A bus on another driver, or on none, fails such a publish with [errors.ErrUnsupported]. Only a bus
// of package mqtest publishes at once, even if tx rolls back.
//
// On SQLite, open the driver with [OpenSQLite] on the *sql.DB that tx comes from. A transaction that
// has written holds up every other writer there, so keep it short, and do not wait inside it for a
// publish that is not part of it.
func InTx(ctx context.Context, tx *sql.Tx) context.Context { return outbox.With(ctx, tx) }

// JoinsTransactions tells the bus that this driver heeds [InTx].
func (*DB) JoinsTransactions() {}

// A callerTx may come from any database/sql driver, so it is given only plain parameters.
type callerTx struct {
	tx      *sql.Tx
	dialect *dialect
}

// callersTx returns the transaction in ctx, or nil if there is none.
func (db *DB) callersTx(ctx context.Context) (*callerTx, error) {
	tx, ok := outbox.From[*sql.Tx](ctx)
	switch {
	case !ok:
		return nil, nil
	case tx == nil:
		return nil, errors.New("InTx was given a nil transaction")
	}
	c := &callerTx{tx, db.dialect}
	if db.dialect.admitCaller != nil {
		return c, db.stopIfMixed(db.dialect.admitCaller(ctx, c))
	}
	return c, nil
}

func (c *callerTx) exec(ctx context.Context, query string, args ...any) (int64, error) {
	result, err := c.tx.ExecContext(ctx, c.dialect.macros.Replace(query), args...)
	if err != nil {
		return 0, explainTx(err)
	}
	return result.RowsAffected()
}

func (c *callerTx) query(ctx context.Context, query string, args ...any) result {
	rows, err := c.tx.QueryContext(ctx, c.dialect.macros.Replace(query), args...)
	return result{rows, explainTx(err)}
}

var errOtherDatabase = errors.New("the transaction must be on the driver's database")

// otherDatabase matches what SQLite and PostgreSQL say of a missing table and of each other's SQL,
// since the type of the error is not known.
var otherDatabase = regexp.MustCompile(`no such table|unrecognized token|syntax error|(relation|schema|function) .* does not exist|SQLSTATE (42P01|3F000)`)

func explainTx(err error) error {
	if err != nil && otherDatabase.MatchString(err.Error()) {
		return fmt.Errorf("%w; %w", err, errOtherDatabase)
	}
	return err
}

// sendIn leaves the rows pending, and takes no lock that another publisher would wait for. Nor does
// it notify, for which PostgreSQL would make all such transactions take turns to commit.
func (db *DB) sendIn(ctx context.Context, tx *callerTx, route func(context.Context, querier, *routes, func(row)) error) error {
	r, err := db.dialect.callerRoutes(ctx, db, tx)
	if err != nil {
		return err
	}
	var rows []row
	if err := route(ctx, tx, r, func(r row) { rows = append(rows, r) }); err != nil {
		return err
	}
	for _, r := range rows {
		const insert = `INSERT INTO {pending} (queue, lane, record, due) VALUES ($1, $2, $3, $4)`
		if _, err := tx.exec(ctx, insert, r.queue, r.lane, r.record, r.due); err != nil {
			return err
		}
	}
	if len(rows) > 0 && !db.dialect.embedded {
		db.local.expectCommit()
	}
	return nil
}

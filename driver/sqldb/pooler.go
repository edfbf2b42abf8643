package sqldb

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"io"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// postgresBegin names the level, since behind a pooler the server's default is not the driver's.
const postgresBegin = `BEGIN ISOLATION LEVEL READ COMMITTED`

// A pooledConn leads to a pooler, which may give each transaction another of the server's sessions,
// and that session to another program afterwards. So it prepares no statement by name, and makes its
// settings in each transaction, for that one alone. Neither costs a round trip.
type pooledConn struct {
	*postgresConn
	settings string
}

func (c *pooledConn) PrepareContext(_ context.Context, query string) (sqldriver.Stmt, error) {
	return pooledStmt{c, query}, nil
}

// run sends a statement, inside a transaction of its own unless one is open, and reads all its rows.
func (c *pooledConn) run(ctx context.Context, query string, named []sqldriver.NamedValue) (*bufferedRows, error) {
	conn := c.Conn.Conn()
	if conn.IsClosed() {
		return nil, sqldriver.ErrBadConn
	}
	args := make([]any, len(named))
	for i := range named {
		args[i] = named[i].Value
	}
	var batch pgx.Batch
	var got bufferedRows
	const idle = 'I'
	begins := conn.PgConn().TxStatus() == idle
	if begins {
		batch.Queue(postgresBegin)
		batch.Queue(c.settings)
	}
	if query != postgresBegin {
		batch.Queue(query, args...).Query(got.collect)
		if begins {
			batch.Queue(`COMMIT`)
		}
	}
	if err := conn.SendBatch(ctx, &batch).Close(); err != nil {
		if begins { // nobody else knows of the transaction, which is still open
			c.Close()
		}
		return nil, err
	}
	return &got, nil
}

// A pooledStmt is only a text.
type pooledStmt struct {
	conn  *pooledConn
	query string
}

func (s pooledStmt) ExecContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	rows, err := s.conn.run(ctx, s.query, args)
	if err != nil {
		return nil, err
	}
	return sqldriver.RowsAffected(rows.tag.RowsAffected()), nil
}

func (s pooledStmt) QueryContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	rows, err := s.conn.run(ctx, s.query, args)
	if err != nil {
		return nil, err
	}
	return rows, nil
}

func (pooledStmt) NumInput() int { return -1 }
func (pooledStmt) Close() error  { return nil }

// Package database/sql calls Exec and Query only on statements that lack their successors.

func (pooledStmt) Exec([]sqldriver.Value) (sqldriver.Result, error) {
	return nil, errors.ErrUnsupported
}
func (pooledStmt) Query([]sqldriver.Value) (sqldriver.Rows, error) { return nil, errors.ErrUnsupported }

// bufferedRows are read before their transaction commits, and handed out after.
type bufferedRows struct {
	columns []string // only their number matters
	values  [][]any
	tag     pgconn.CommandTag
}

func (b *bufferedRows) collect(rows pgx.Rows) (err error) {
	b.values, err = pgx.CollectRows(rows, pgx.CollectableRow.Values)
	b.tag = rows.CommandTag()
	if len(b.values) > 0 {
		b.columns = make([]string, len(b.values[0]))
	}
	return err
}

func (b *bufferedRows) Columns() []string { return b.columns }
func (b *bufferedRows) Close() error      { return nil }

func (b *bufferedRows) Next(dest []sqldriver.Value) error {
	if len(b.values) == 0 {
		return io.EOF
	}
	for i, value := range b.values[0] {
		dest[i] = value
	}
	b.values[0], b.values = nil, b.values[1:]
	return nil
}

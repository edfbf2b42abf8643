package sqldb

import (
	"context"
	"database/sql"
	"sync"
)

// A querier runs SQL with a dialect's macros, as [statements] and a [callerTx] do.
type querier interface {
	exec(ctx context.Context, query string, args ...any) (int64, error)
	query(ctx context.Context, query string, args ...any) result
}

// statements runs SQL with a dialect's macros on a pool or a connection, and prepares each text once.
type statements struct {
	dialect *dialect
	on      interface {
		PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	}
	prepared sync.Map // a *sql.Stmt for each text
}

// prepare returns the statement, and the context to run it with.
func (s *statements) prepare(ctx context.Context, query string) (*sql.Stmt, context.Context, error) {
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	if s.dialect.embedded {
		ctx = context.Background()
	}
	if stmt, ok := s.prepared.Load(query); ok {
		return stmt.(*sql.Stmt), ctx, nil
	}
	stmt, err := s.on.PrepareContext(ctx, s.dialect.macros.Replace(query))
	if err != nil {
		return nil, nil, err
	}
	first, raced := s.prepared.LoadOrStore(query, stmt)
	if raced {
		stmt.Close()
	}
	return first.(*sql.Stmt), ctx, nil
}

func (s *statements) close() {
	for _, stmt := range s.prepared.Range {
		stmt.(*sql.Stmt).Close()
	}
}

// exec returns how many rows the statement has changed.
func (s *statements) exec(ctx context.Context, query string, args ...any) (int64, error) {
	stmt, ctx, err := s.prepare(ctx, query)
	if err != nil {
		return 0, err
	}
	result, err := stmt.ExecContext(ctx, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// A result is what a query has returned. One of its methods must be called.
type result struct {
	rows *sql.Rows
	err  error
}

func (s *statements) query(ctx context.Context, query string, args ...any) result {
	stmt, ctx, err := s.prepare(ctx, query)
	if err != nil {
		return result{err: err}
	}
	rows, err := stmt.QueryContext(ctx, args...)
	return result{rows, err}
}

// each scans every row into dest, and then calls visit.
func (r result) each(visit func() error, dest ...any) error {
	if r.err != nil {
		return r.err
	}
	defer r.rows.Close()
	for r.rows.Next() {
		if err := r.rows.Scan(dest...); err != nil {
			return err
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return r.rows.Err()
}

// into scans the only row, or returns [sql.ErrNoRows].
func (r result) into(dest ...any) error {
	found := false
	err := r.each(func() error { found = true; return nil }, dest...)
	if err == nil && !found {
		return sql.ErrNoRows
	}
	return err
}

// numbers returns the only column.
func (r result) numbers() (all []int64, err error) {
	var n int64
	err = r.each(func() error { all = append(all, n); return nil }, &n)
	return all, err
}

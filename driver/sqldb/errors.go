package sqldb

import (
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/mq/mq/driver"
)

// These are PostgreSQL's SQLSTATEs, or the beginnings that a class of them shares.
const (
	stateConnection  = "08"
	stateReadOnly    = "25006"
	stateIdleTimeout = "25P03"
	stateLogin       = "28"
	stateNoDatabase  = "3D"
	stateNoSchema    = "3F"
	stateRollback    = "40"
	stateAccessRule  = "42" // a permission, a table or a column is missing
	stateTooMany     = "53300"
	stateShutdown    = "57P0"
)

// failed says what was being done, unless err is nil, and marks what will not pass by itself.
func failed(doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case isPermanent(err):
		return fmt.Errorf("sqldb: %s: %w: %w", doing, driver.ErrRefused, err)
	}
	return fmt.Errorf("sqldb: %s: %w", doing, err)
}

// A permanentError is one of the driver's own that only a person can cure.
type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

var lastingOnSQLite = regexp.MustCompile(`readonly database|no such table|not a database|disk image is malformed`)

// isPermanent holds for a refused login, a missing permission, and a database or table that is gone.
func isPermanent(err error) bool {
	if _, ok := errors.AsType[permanentError](err); ok {
		return true
	}
	if _, ok := errors.AsType[*pgconn.PgError](err); ok {
		return !isTransient(err) && hasState(err, stateLogin, stateNoDatabase, stateNoSchema, stateAccessRule)
	}
	return lastingOnSQLite.MatchString(innermostText(err))
}

// isTransient holds for a lost connection, a deadlock, and a server that is starting, stopping, full
// or read-only.
func isTransient(err error) bool {
	if errors.Is(err, errReadOnly) {
		return true
	}
	if _, ok := errors.AsType[*pgconn.PgError](err); ok {
		return hasState(err, stateConnection, stateRollback, stateShutdown, stateTooMany, stateIdleTimeout, stateReadOnly)
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed) ||
		errors.Is(err, sqldriver.ErrBadConn) || errors.Is(err, sql.ErrConnDone)
}

// hasState reports whether PostgreSQL has answered with a SQLSTATE that has one of the prefixes.
func hasState(err error, prefixes ...string) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(e.Code, prefix) })
}

func isBusy(err error) bool { return strings.Contains(innermostText(err), "database is locked") }

// innermostText returns SQLite's own words, which all its drivers pass on in types of their own. It
// leaves out what this package has added, where a user's names may stand.
func innermostText(err error) string {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err.Error()
}

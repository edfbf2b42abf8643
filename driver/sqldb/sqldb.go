// Package sqldb keeps the bus's queues in SQLite or PostgreSQL, so that messages survive a restart
// with no broker to run.
//
//	db, err := sqldb.Open(ctx, "sqlite:mq.db") // or "postgres://user@host/database"
//	m := mq.NewMQ(mq.WithDriver(db))
//
// A publish returns once its commit is on disk. [InTx] makes it part of the caller's own transaction.
package sqldb

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/backoff"
)

var errClosed = errors.New("the driver is closed")

// DB is a connection to one namespace of a database. It is a [driver.Driver], a [driver.Redriver]
// and a [driver.Transactor].
type DB struct {
	// A DB has no lock. Changes are put in order by its writers, and across processes by the
	// namespace's lock in the database. Reads use the pool.
	settings
	dialect *dialect
	pool    *sql.DB
	reads   *statements
	writer  *writer
	// sideWriter makes the changes that need no lock. On SQLite, where all do, it is the writer.
	sideWriter *writer
	routes     atomic.Pointer[routes] // the last that were loaded
	local      *registry
	origin     string // tells this driver's notifications from those of others

	ctx     context.Context // ends at Close, or when errMixed stops the driver
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
}

var _ interface {
	driver.Driver
	driver.Redriver
	driver.Transactor
} = (*DB)(nil)

type settings struct {
	namespace string
	lease     time.Duration
}

// An Option changes a default of [Open].
type Option func(*settings)

// WithNamespace keeps queues, dead letters and the catalogue apart from those of other namespaces, in
// tables named mq_NAME_*. A name has up to 32 lower-case ASCII letters, digits and underscores. The
// default is "", whose tables are named mq_*.
func WithNamespace(name string) Option { return func(s *settings) { s.namespace = name } }

// WithLease sets how long the messages of a process that has died stay out of the reach of others.
// The default is 10 s, and the least 1 s. A process that has a SQLite file to itself does not wait.
func WithLease(d time.Duration) Option { return func(s *settings) { s.lease = d } }

var namespaceSyntax = regexp.MustCompile(`^[a-z0-9_]{0,32}$`)

func (s *settings) validate() error {
	if !namespaceSyntax.MatchString(s.namespace) {
		return fmt.Errorf("WithNamespace(%q): a name has up to 32 lower-case letters, digits and underscores", s.namespace)
	}
	if s.lease < time.Second {
		return fmt.Errorf("WithLease(%v): a lease lasts at least 1s", s.lease)
	}
	return nil
}

// prefix begins the name of every table and index.
func (s *settings) prefix() string {
	if s.namespace == "" {
		return "mq_"
	}
	return "mq_" + s.namespace + "_"
}

// Open connects to "sqlite:path/to/file.db", which it creates if need be, or to a "postgres://" URL.
// As in any URL, the path has "?" written as %3F and "%" as %25. For a SQLite file that the program
// opens too, use [OpenSQLite].
//
// Open creates or migrates the tables, and refuses those of a newer version. The context bounds only
// the call.
func Open(ctx context.Context, url string, opts ...Option) (*DB, error) {
	return open(ctx, opts, func(s *settings) (*sql.DB, *dialect, error) {
		switch scheme, rest, _ := strings.Cut(url, ":"); {
		case scheme == "sqlite":
			f, err := fileOfURL(ctx, rest)
			if err != nil {
				return nil, nil, err
			}
			return f.open(ctx, s)
		case (scheme == "postgres" || scheme == "postgresql") && strings.HasPrefix(rest, "//"):
			return openPostgres(ctx, url, s)
		}
		return nil, nil, errors.New(`the URL must begin with "sqlite:" or "postgres://"`)
	})
}

// OpenSQLite is [Open] for the program's own SQLite database, whichever driver that has. It is the
// way to use [InTx] on SQLite, since two SQLite libraries in one process corrupt a file that they share.
//
// It opens connections of its own to pool's file, with pool's driver, and puts the file into WAL mode.
// So it changes no setting of pool, and takes none of its connections. [DB.Close] leaves pool open.
func OpenSQLite(ctx context.Context, pool *sql.DB, opts ...Option) (*DB, error) {
	return open(ctx, opts, func(s *settings) (*sql.DB, *dialect, error) {
		f, err := fileOfPool(ctx, pool)
		if err != nil {
			return nil, nil, err
		}
		return f.open(ctx, s)
	})
}

// maxConnections counts the writers' and the readers'.
const maxConnections = 5

func open(ctx context.Context, opts []Option, connect func(*settings) (*sql.DB, *dialect, error)) (*DB, error) {
	db := &DB{settings: settings{lease: 10 * time.Second}, local: newRegistry(), origin: rand.Text()}
	for _, opt := range opts {
		opt(&db.settings)
	}
	err := db.validate()
	if err == nil {
		db.pool, db.dialect, err = connect(&db.settings)
	}
	if err != nil {
		return nil, failed("opening the database", err)
	}
	db.pool.SetMaxOpenConns(maxConnections)
	db.pool.SetMaxIdleConns(maxConnections)
	db.ctx, db.cancel = context.WithCancelCause(context.Background())
	db.reads = &statements{dialect: db.dialect, on: db.pool}
	db.writer = newWriter(db)
	db.sideWriter = db.writer
	if err := db.migrate(ctx); err != nil {
		_ = db.disconnect() // the first error says more
		return nil, failed("opening the database", err)
	}
	db.running.Go(db.writer.run)
	if !db.dialect.embedded {
		db.sideWriter = newWriter(db)
		db.running.Go(db.sideWriter.run)
	}
	db.running.Go(db.listen)
	db.running.Go(db.watch)
	return db, nil
}

// Ping reads one row, to check that the database answers and that its tables are of this version.
// Unlike other calls, it does not wait for a lost connection to come back.
func (db *DB) Ping(ctx context.Context) error {
	_, err := db.check(ctx)
	return failed("checking the database", err)
}

func (db *DB) check(ctx context.Context) (topology int64, err error) {
	if err := db.admit(ctx, db.reads); err != nil {
		return 0, err
	}
	var stored int
	if err := db.reads.query(ctx, `SELECT version, topology FROM {state}`).into(&stored, &topology); err != nil {
		return 0, err
	}
	return topology, cmp.Or(checkVersion(stored), db.dialect.intact())
}

// admit fails if the driver has stopped, or must stop now.
func (db *DB) admit(ctx context.Context, s *statements) error {
	if err := context.Cause(db.ctx); err != nil || db.dialect.admit == nil {
		return err
	}
	return db.stopIfMixed(db.dialect.admit(ctx, s))
}

// stopIfMixed returns err. After errMixed, no call touches the database again.
func (db *DB) stopIfMixed(err error) error {
	if errors.Is(err, errMixed) {
		db.cancel(err)
	}
	return err
}

func (db *DB) isMixed() bool { return errors.Is(context.Cause(db.ctx), errMixed) }

// abandoned keeps the connections of drivers that errMixed has stopped. The last to close would
// take itself for the file's only user, and delete the other library's log.
var abandoned sync.Map

// Close ends the connections. Calls that are under way fail.
func (db *DB) Close() error {
	_ = db.admit(db.ctx, db.reads) // only whether it stops the driver matters
	if !db.isMixed() {
		return failed("closing the database", db.disconnect())
	}
	db.running.Wait()
	abandoned.Store(db, true)
	return nil
}

func (db *DB) disconnect() error {
	db.cancel(errClosed)
	db.running.Wait()
	db.writer.disconnect()
	db.sideWriter.disconnect()
	if db.dialect.release != nil {
		defer db.dialect.release()
	}
	return db.pool.Close()
}

// retry repeats try while the database is busy or out of reach.
func (db *DB) retry(ctx context.Context, try func() error) error {
	for failures := 1; ; failures++ {
		if stopped := context.Cause(db.ctx); stopped != nil {
			return stopped
		}
		err := try()
		if err == nil || !db.dialect.transient(err) {
			return err
		}
		if ended := db.wait(ctx, nil, backoff.Exponential(db.dialect.firstPause, db.dialect.longestPause, failures)); ended != nil {
			return fmt.Errorf("%w, after: %w", ended, err)
		}
	}
}

// wait returns nil when the signal comes or d has passed.
func (db *DB) wait(ctx context.Context, sig signal, d time.Duration) error {
	select {
	case <-sig:
	case <-time.After(d):
	case <-ctx.Done():
		return ctx.Err()
	case <-db.ctx.Done():
		return context.Cause(db.ctx)
	}
	return nil
}

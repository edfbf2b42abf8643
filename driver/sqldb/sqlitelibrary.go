package sqldb

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"modernc.org/sqlite"
)

// This file keeps two SQLite libraries of one process off the same file. POSIX locks belong to the
// process, so neither would see the other's, and they would corrupt it.
//
// Nothing tells when another library opens a file. So where the program has one and the driver was
// opened by URL, a file that the program seems to use is refused, unless it has opened that file
// with the built-in library.

var errMixed = errors.New("two SQLite libraries in one process would corrupt the file; " +
	"open it with sql.Open, give that *sql.DB to sqldb.OpenSQLite, and begin transactions on it")

func mixed(evidence string, args ...any) error {
	return permanentError{fmt.Errorf("%s: %w", fmt.Sprintf(evidence, args...), errMixed)}
}

// libraryID tells builds of SQLite apart, by their source and first options. It reads no table.
var libraryID = func() string {
	id := `sqlite_source_id()`
	for i := range 16 {
		id += fmt.Sprintf(` || coalesce(sqlite_compileoption_get(%d), '')`, i)
	}
	return id
}()

func libraryOf(ctx context.Context, d sqldriver.Driver) (id string, err error) {
	memory := sql.OpenDB(sqliteConnector{driver: d, name: ":memory:"})
	defer memory.Close()
	err = memory.QueryRowContext(context.WithoutCancel(ctx), `SELECT `+libraryID).Scan(&id)
	return id, err
}

var sqliteDriverName = regexp.MustCompile(`(?i)sqlite|sqlcipher|libsql`)

// hasOtherLibrary tries the drivers, since one may be a wrapper of ours, or a stub for want of cgo.
func hasOtherLibrary(ctx context.Context, ours string) bool {
	return slices.ContainsFunc(sql.Drivers(), func(name string) bool {
		if !sqliteDriverName.MatchString(name) {
			return false
		}
		pool, err := sql.Open(name, ":memory:")
		if err != nil {
			return false
		}
		defer pool.Close()
		id, err := libraryOf(ctx, pool.Driver())
		return err == nil && id != ours
	})
}

// builtInFiles has the paths that the program itself has opened with the built-in library.
var builtInFiles sync.Map

func init() {
	sqlite.RegisterConnectionHook(func(_ sqlite.ExecQuerierContext, name string) error {
		name, _, _ = strings.Cut(name, "?")
		if uri, ok := strings.CutPrefix(name, "file:"); ok {
			name, _ = url.PathUnescape(uri) // a malformed one gives "", which is no file
		}
		if path, err := resolve(name); err == nil {
			builtInFiles.Store(path, true)
		}
		return nil
	})
}

func (f *sqliteFile) isInDoubt() bool {
	_, known := builtInFiles.Load(f.path)
	return f.guessed && !known
}

// openFiles has the file of each driver that is open.
var openFiles struct {
	sync.Mutex
	all []*sqliteFile
}

// reserve refuses a file that another library has open. It must not touch it, since even a
// connection that only reads resets the log's index as it opens, and deletes the log as it closes.
func (f *sqliteFile) reserve(info fs.FileInfo) (release func(), err error) {
	openFiles.Lock()
	defer openFiles.Unlock()
	i := slices.IndexFunc(openFiles.all, func(other *sqliteFile) bool { return other.path == f.path })
	if i >= 0 && openFiles.all[i].library != f.library || i < 0 && f.isInDoubt() && hasDescriptor(info) {
		return nil, mixed("%s is open in this process, and not by the driver's library", f.path)
	}
	openFiles.all = append(openFiles.all, f)
	return func() {
		openFiles.Lock()
		defer openFiles.Unlock()
		openFiles.all = slices.DeleteFunc(openFiles.all, func(other *sqliteFile) bool { return other == f })
	}, nil
}

// admit refuses a file in which the program has a table, which it needs before it can store anything.
func (f *sqliteFile) admit(ctx context.Context, s *statements) error {
	if !f.isInDoubt() {
		return nil
	}
	var table string
	err := s.query(ctx, `SELECT name FROM sqlite_schema WHERE type = 'table'
		AND name NOT GLOB 'mq_*' AND name NOT GLOB 'sqlite_*' AND name NOT GLOB '_litestream_*' LIMIT 1`).into(&table)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil
	case err != nil:
		return err
	}
	return mixed("the program links another SQLite library, and %s holds its table %q", f.path, table)
}

// admitCaller refuses a transaction of another library.
func (f *sqliteFile) admitCaller(ctx context.Context, tx *callerTx) error {
	var id, path string
	if err := tx.query(ctx, `SELECT `+libraryID).into(&id); err != nil || id == f.library {
		return err
	}
	if err := tx.query(ctx, `SELECT file FROM pragma_database_list WHERE name = 'main'`).into(&path); err != nil {
		return err
	}
	if path, err := resolve(path); err != nil || path != f.path {
		return errOtherDatabase // and no harm is done
	}
	return mixed("the transaction is not of the driver's library")
}

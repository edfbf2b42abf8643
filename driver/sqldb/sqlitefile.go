package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"modernc.org/sqlite"
)

var errInMemory = errors.New("there is no database in memory: leave out WithDriver, or use a temporary file")

// A sqliteFile is a database, with the library through which the driver reaches it.
type sqliteFile struct {
	path    string // absolute, and through no link
	driver  sqldriver.Driver
	library string // what libraryID gives
	// guessed is set if the program has another library, and has not said which one is for this file.
	guessed bool
}

// fileOfURL takes what follows "sqlite:", and creates the file if it is missing.
func fileOfURL(ctx context.Context, address string) (*sqliteFile, error) {
	path, err := url.PathUnescape(strings.TrimPrefix(address, "//"))
	if name, _, _ := strings.Cut(path, "?"); strings.TrimPrefix(name, "file:") == ":memory:" {
		return nil, errInMemory
	}
	if err != nil || path == "" || strings.Contains(address, "?") {
		return nil, errors.New(`"sqlite:" takes the path of a file and no parameters; write ? as %3F and % as %25`)
	}
	if err := createPrivately(path); err != nil {
		return nil, err
	}
	f := &sqliteFile{driver: new(sqlite.Driver)}
	if f.path, err = resolve(path); err != nil {
		return nil, err
	}
	if f.library, err = libraryOf(ctx, f.driver); err != nil {
		return nil, err
	}
	f.guessed = hasOtherLibrary(ctx, f.library)
	return f, nil
}

// fileOfPool asks a program's own pool for its file and library.
func fileOfPool(ctx context.Context, pool *sql.DB) (*sqliteFile, error) {
	if pool == nil {
		return nil, errors.New("OpenSQLite was given a nil *sql.DB")
	}
	f := &sqliteFile{driver: pool.Driver()}
	var release, locking string
	var major, minor int
	if err := pool.QueryRowContext(ctx, `SELECT sqlite_version(), `+libraryID).Scan(&release, &f.library); err != nil {
		return nil, fmt.Errorf("OpenSQLite takes a *sql.DB that works on SQLite: %w", err)
	}
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err != nil || major == 3 && minor < 38 {
		return nil, fmt.Errorf("SQLite %s is too old; upgrade to a driver with 3.38 or later", release)
	}
	err := cmp.Or(
		pool.QueryRowContext(ctx, `PRAGMA database_list`).Scan(new(int), new(string), &f.path), // the first is the main one
		pool.QueryRowContext(ctx, `PRAGMA locking_mode`).Scan(&locking),
	)
	switch {
	case err != nil:
		return nil, err
	case f.path == "":
		return nil, errInMemory
	case locking == "exclusive":
		return nil, errors.New("locking_mode=EXCLUSIVE would keep the driver's connections out of the file")
	}
	f.path, err = resolve(f.path)
	return f, err
}

func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// creating keeps a file from being locked before its creator has closed it: closing any descriptor
// drops all of the process's POSIX locks on the file.
var creating sync.Mutex

// createPrivately makes a missing file for its owner alone. SQLite gives its logs the same mode.
func createPrivately(path string) error {
	creating.Lock()
	defer creating.Unlock()
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err == nil {
		return file.Close()
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func (f *sqliteFile) open(ctx context.Context, s *settings) (*sql.DB, *dialect, error) {
	opened, err := os.Stat(f.path)
	if err != nil {
		return nil, nil, err
	}
	d := sqliteDialect(s.prefix())
	if d.release, err = f.reserve(opened); err != nil {
		return nil, nil, err
	}
	d.admitCaller = f.admitCaller
	if f.guessed {
		d.admit = f.admit
	}
	d.intact = func() error { // SQLite would go on writing to a file that nobody can open again
		now, err := os.Stat(f.path)
		if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(opened, now) {
			return permanentError{cmp.Or(err, fmt.Errorf("the file %s has been replaced", f.path))}
		}
		return err
	}
	f.expireOrphans(ctx, d)
	return f.pool("journal_mode = WAL", "journal_size_limit = 67108864"), d, nil
}

// expireOrphans spares a restarted process the wait for its predecessor's leases. The exclusive mode
// fails unless no other connection is open, and then no consumer can be alive. If it fails for that
// or any other reason, the leases run their course.
func (f *sqliteFile) expireOrphans(ctx context.Context, d *dialect) {
	alone := f.pool("locking_mode = EXCLUSIVE")
	defer alone.Close()
	const expire = `UPDATE {consumers} SET expires = 0 WHERE (SELECT version FROM {state}) = $1`
	_, _ = alone.ExecContext(ctx, d.macros.Replace(expire), version)
}

var commonPragmas = []string{
	"busy_timeout = 10", // short, since SQLite's own wait heeds no context and polls ever more rarely
	"synchronous = FULL",
	"fullfsync = ON", // on macOS a plain fsync stops short of the disk
}

// pool returns connections of the driver's own, whose settings reach none of the program's.
func (f *sqliteFile) pool(pragmas ...string) *sql.DB {
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(f.path), "/"), RawQuery: "mode=rw"}
	return sql.OpenDB(sqliteConnector{f.driver, uri.String(), slices.Concat(commonPragmas, pragmas)})
}

// A sqliteConnector sets its pragmas by SQL, since each driver has its own way to put them into a name.
type sqliteConnector struct {
	driver  sqldriver.Driver
	name    string
	pragmas []string
}

func (c sqliteConnector) Driver() sqldriver.Driver { return c.driver }

func (c sqliteConnector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	conn, err := c.driver.Open(c.name)
	if err != nil {
		return nil, err
	}
	for _, pragma := range c.pragmas {
		err = fmt.Errorf("the driver %T has no ExecContext", c.driver)
		if execer, ok := conn.(sqldriver.ExecerContext); ok {
			_, err = execer.ExecContext(ctx, "PRAGMA "+pragma, nil)
		}
		if err != nil {
			conn.Close()
			return nil, err
		}
	}
	return conn, nil
}

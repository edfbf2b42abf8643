package sqldb

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io/fs"
	"math/bits"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// sqlitePoll is how often to look for the commits of other processes.
const sqlitePoll = 20 * time.Millisecond

var sqlitePragmas = []string{
	"busy_timeout(10)", // short, since SQLite's own wait heeds no context and polls ever more rarely
	"journal_mode(WAL)",
	"synchronous(FULL)",
	"fullfsync(ON)", // on macOS a plain fsync stops short of the disk
	"journal_size_limit(67108864)",
}

func openSQLite(path string, s *settings) (*sql.DB, *dialect, error) {
	path = strings.TrimPrefix(path, "//")
	if path == "" || path == ":memory:" || strings.Contains(path, "?") {
		return nil, nil, errors.New(`"sqlite:" takes the path of a file, and no parameters`)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, nil, err
	}
	if err := createPrivately(path); err != nil {
		return nil, nil, err
	}
	dsn := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: url.Values{"_pragma": sqlitePragmas, "mode": {"rw"}}.Encode(),
	}
	pool, err := sql.Open("sqlite", dsn.String())
	return pool, sqliteDialect(s.prefix()), err
}

// creating keeps a file from being locked before its creator has closed it: closing any descriptor
// drops all of the process's POSIX locks on the file.
var creating sync.Mutex

// createPrivately makes a missing file for its owner alone. SQLite gives its logs the same mode.
func createPrivately(path string) error {
	creating.Lock()
	defer creating.Unlock()
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Close()
}

func sqliteDialect(prefix string) *dialect {
	return &dialect{
		macros: newMacros("", prefix,
			"$", "?",
			"{serial}", "INTEGER PRIMARY KEY AUTOINCREMENT",
			"{bytes}", "BLOB",
			"{now}", "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
			"{locked}", "", // a transaction locks the whole file
			"{in}", "IN (SELECT value FROM json_each(", "{/in}", "))",
			"{each}", "json_each(", "{/each}", ")",
			"{picked}", "rowid IN (SELECT rowid ", "{/picked}", ")",
		),
		list: func(numbers []int64) any {
			text, _ := json.Marshal(numbers) // numbers always encode
			return string(text)
		},
		begin:    `BEGIN IMMEDIATE`,
		hasTable: `SELECT count(*) FROM sqlite_schema WHERE name = $1`,
		createMessages: []string{
			`CREATE TABLE {messages} (seq {serial}, queue BIGINT NOT NULL, lane BIGINT NOT NULL, record BLOB NOT NULL)`,
			`CREATE INDEX {prefix}messages_order ON {messages} (queue, lane)`, // an index ends in the rowid, seq
		},
		epoch:     `0`,
		insert:    insertSQLite,
		listen:    pollSQLite,
		transient: isBusy,
		backoff:   func(int) time.Duration { return time.Millisecond },
		embedded:  true,
	}
}

// sqliteInserts has statements of 1, 2, 4 and so on rows, for messages and for held ones.
var sqliteInserts = func() (inserts [7]struct{ ready, held string }) {
	for i := range inserts {
		more := 1<<i - 1
		inserts[i].ready = `INSERT INTO {messages} (queue, lane, record) VALUES (?,?,?)` + strings.Repeat(",(?,?,?)", more)
		inserts[i].held = `INSERT INTO {pending} (queue, lane, record, due) VALUES (?,?,?,?)` + strings.Repeat(",(?,?,?,?)", more)
	}
	return inserts
}()

func insertSQLite(ctx context.Context, s *statements, rows []row, held bool) error {
	args := make([]any, 0, 4*min(len(rows), 1<<(len(sqliteInserts)-1)))
	for len(rows) > 0 {
		size := min(bits.Len(uint(len(rows))), len(sqliteInserts)) - 1
		query := sqliteInserts[size].ready
		if held {
			query = sqliteInserts[size].held
		}
		for _, r := range rows[:1<<size] {
			if args = append(args, r.queue, r.lane, r.record); held {
				args = append(args, r.due)
			}
		}
		if _, err := s.exec(ctx, query, args...); err != nil {
			return err
		}
		rows, args = rows[1<<size:], args[:0]
	}
	return nil
}

// pollSQLite asks the writer's connection, whose data_version changes only at the commits of others.
func pollSQLite(db *DB) error {
	for last := int64(-1); ; {
		var version int64
		err := db.writer.use(db.ctx, func(s *statements) error { return s.query(db.ctx, `PRAGMA data_version`).into(&version) })
		if err != nil {
			return err
		}
		if version != last {
			last = version
			db.local.ringAll()
		}
		if err := db.wait(db.ctx, nil, sqlitePoll); err != nil {
			return err
		}
	}
}

func isBusy(err error) bool {
	e, ok := errors.AsType[*sqlite.Error](err)
	return ok && e.Code()&0xff == sqlite3.SQLITE_BUSY
}

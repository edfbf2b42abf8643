package sqldb

import (
	"context"
	"encoding/json"
	"math/bits"
	"strings"
	"time"
)

// sqlitePoll is how often to look for the commits of other processes.
const sqlitePoll = 20 * time.Millisecond

func sqliteDialect(prefix string) *dialect {
	return &dialect{
		macros: newMacros("", prefix,
			"$", "?",
			"{serial}", "INTEGER PRIMARY KEY AUTOINCREMENT",
			"{bytes}", "BLOB",
			"{now}", "CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)",
			"{epoch}", "0",
			"{locked}", "", // a transaction locks the whole file
			"{in}", "IN (SELECT value FROM json_each(", "{/in}", "))",
			"{inTexts}", "IN (SELECT value FROM json_each(", "{/inTexts}", "))",
			"{each}", "json_each(", "{/each}", ")",
			"{row}", "rowid",
			"{among}", "rowid IN (", "{/among}", ")",
			"{free}", "",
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
		addConsumer:  `INSERT INTO {consumers} (queue, expires) VALUES ($1, {now} + $2)`,
		callerRoutes: callerRoutesSQLite,
		insert:       insertSQLite,
		read:         readSQLite,
		remove:       removeSQLite,
		listen:       pollSQLite,
		transient:    isBusy,
		firstPause:   time.Millisecond,
		longestPause: time.Millisecond,
		embedded:     true,
	}
}

// sqliteInserts has statements of 1, 2, 4 and so on rows, for messages and for held ones.
var sqliteInserts = func() (inserts [7]struct{ ready, pending string }) {
	for i := range inserts {
		more := 1<<i - 1
		inserts[i].ready = `INSERT INTO {messages} (queue, lane, record) VALUES (?,?,?)` + strings.Repeat(",(?,?,?)", more)
		inserts[i].pending = `INSERT INTO {pending} (queue, lane, record, due) VALUES (?,?,?,?)` + strings.Repeat(",(?,?,?,?)", more)
	}
	return inserts
}()

func insertSQLite(ctx context.Context, s *statements, rows []row, pending bool) error {
	args := make([]any, 0, 4*min(len(rows), 1<<(len(sqliteInserts)-1)))
	for len(rows) > 0 {
		size := min(bits.Len(uint(len(rows))), len(sqliteInserts)) - 1
		query := sqliteInserts[size].ready
		if pending {
			query = sqliteInserts[size].pending
		}
		for _, r := range rows[:1<<size] {
			args = append(args, r.queue, r.lane, r.record)
			if pending {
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

// readSQLite leaves the bytes to the caller, since a row is read only when it is asked for.
func readSQLite(ctx context.Context, s *statements, from cursor, limit, _ int) result {
	return s.query(ctx, `SELECT seq, record `+afterCursor, from.queue, from.lane, from.seq, limit)
}

func removeSQLite(ctx context.Context, s *statements, _, queue int64, spans []span) (removed int64, err error) {
	for _, sp := range spans {
		n, err := s.exec(ctx, `DELETE FROM {messages} WHERE queue = $1 AND lane = $2 AND seq BETWEEN $3 AND $4`, queue, sp.lane, sp.first, sp.last)
		if err != nil {
			return 0, err
		}
		removed += n
	}
	return removed, nil
}

// callerRoutesSQLite reads outside the transaction, since one that has read can no longer wait for
// its turn to write.
func callerRoutesSQLite(ctx context.Context, db *DB, _ *callerTx) (r *routes, err error) {
	err = db.retry(ctx, func() (err error) { r, err = db.currentRoutes(ctx); return err })
	return r, err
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
			db.local.wakeAll()
		}
		if err := db.wait(db.ctx, nil, sqlitePoll); err != nil {
			return err
		}
	}
}

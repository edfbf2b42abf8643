package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"hash/crc32"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

// postgresSession is run on each connection, with the lease in milliseconds.
//
// A queue's table swings between empty and huge faster than its statistics follow, so the planner
// is held to the indexes. The timeout frees the namespace's lock of a process that has frozen.
// The default compression is so slow that it would set the rate of large messages.
const postgresSession = `
	SET default_transaction_isolation = 'read committed';
	SET enable_seqscan = off;
	SET enable_bitmapscan = off;
	SET jit = off;
	SET plan_cache_mode = force_generic_plan;
	SET idle_in_transaction_session_timeout = %d;
	SELECT set_config(name, 'lz4', false) FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals);
	SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`

func openPostgres(ctx context.Context, address string, s *settings) (*sql.DB, *dialect, error) {
	config, err := parsePostgres(address)
	if err != nil {
		return nil, nil, err
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 10*time.Second)
	pool := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, fmt.Sprintf(postgresSession, min(s.lease, commitTimeout).Milliseconds()))
		return err
	}))
	// Tables are named in full, since a caller's transaction may have another search path.
	var schema sql.NullString
	if err = pool.QueryRowContext(ctx, `SELECT current_schema()`).Scan(&schema); err == nil && !schema.Valid {
		err = errors.New("the search_path names no schema that exists")
	}
	if err != nil {
		pool.Close()
		return nil, nil, err
	}
	return pool, postgresDialect(config, schema.String, s.prefix()), nil
}

// parsePostgres keeps the URL out of its errors. It refuses a password with an unescaped "/", "?" or
// "#", whose parts would be taken for a port and a database, and shown as such.
func parsePostgres(address string) (*pgx.ConnConfig, error) {
	_, rest, _ := strings.Cut(address, "://")
	end := strings.IndexAny(rest+"/", "/?#")
	if _, err := url.Parse(address); err != nil || strings.Contains(rest[end:], "@") || strings.Count(rest, "@") > 1 {
		return nil, errors.New("the URL is malformed; check its port, and percent-encode any of @ / ? # % in its password and parameters")
	}
	config, err := pgx.ParseConfig(address)
	if e, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		e.ConnString = "the URL"
	}
	return config, err
}

func postgresDialect(config *pgx.ConnConfig, schema, prefix string) *dialect {
	qualifier := pgx.Identifier{schema}.Sanitize() + "."
	key := crc32.ChecksumIEEE([]byte(qualifier + prefix))
	channel := prefix + strconv.FormatUint(uint64(key), 16)
	return &dialect{
		macros: newMacros(qualifier, prefix,
			"{serial}", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
			"{bytes}", "BYTEA",
			"{now}", "(extract(epoch FROM clock_timestamp()) * 1000)::bigint",
			"{locked}", "FOR UPDATE",
			"{in}", "= ANY(", "{/in}", ")",
			"{inTexts}", "= ANY(ARRAY(SELECT json_array_elements_text(", "{/inTexts}", "::text::json)))",
			"{each}", "(SELECT n - 1 AS key, value FROM unnest(", "{/each}", "::bigint[]) WITH ORDINALITY u(value, n))",
			"{row}", "ctid",
			"{among}", "ctid = ANY(ARRAY(", "{/among}", "))",
			"{free}", "FOR UPDATE SKIP LOCKED",
		),
		list:       func(numbers []int64) any { return numbers },
		begin:      `BEGIN`,
		lockSchema: fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d)`, int64('m')<<40|int64('q')<<32|int64(key)),
		hasTable:   `SELECT count(*) FROM pg_tables WHERE schemaname = current_schema() AND tablename = $1`,
		createMessages: []string{
			// With a single index, there is no slow plan to choose.
			`CREATE TABLE {messages} (seq BIGINT GENERATED ALWAYS AS IDENTITY, queue BIGINT NOT NULL, lane BIGINT NOT NULL,
				record BYTEA NOT NULL, PRIMARY KEY (queue, lane, seq))`,
		},
		epoch:     `(extract(epoch FROM pg_postmaster_start_time()) * 1000)::bigint`,
		insert:    insertPostgres,
		read:      readPostgres,
		remove:    removePostgres,
		shortcut:  func(tx *commit) (bool, error) { return shortcutPostgres(tx, channel) },
		notify:    `SELECT pg_notify('` + channel + `', $1)`,
		listen:    func(db *DB) error { return listenPostgres(db, config, channel) },
		intact:    func() error { return nil },
		transient: isPassing,
		backoff:   func(failures int) time.Duration { return 5 * time.Millisecond << min(failures, 7) },
	}
}

// columns are rows, as the arrays that unnest takes.
type columns struct {
	queues, lanes, dues []int64
	records             [][]byte
}

// cutColumns takes as many rows as one statement should carry.
func cutColumns(rows []row) (c columns, rest []row) {
	n := 0
	for size := 0; n < len(rows) && size < batchBytes; n++ {
		size += len(rows[n].record)
	}
	c = columns{make([]int64, n), make([]int64, n), make([]int64, n), make([][]byte, n)}
	for i, r := range rows[:n] {
		c.queues[i], c.lanes[i], c.dues[i], c.records[i] = r.queue, r.lane, r.due, r.record
	}
	return c, rows[n:]
}

// insertReady unnests in the select list, where the server does not store the rows first.
const insertReady = `INSERT INTO {messages} (queue, lane, record) SELECT unnest($1::bigint[]), unnest($2::bigint[]), unnest($3::bytea[])`

func insertPostgres(ctx context.Context, s *statements, rows []row, held bool) (err error) {
	for len(rows) > 0 && err == nil {
		var c columns
		c, rows = cutColumns(rows)
		if held {
			_, err = s.exec(ctx, `INSERT INTO {pending} (queue, lane, record, due)
				SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bytea[], $4::bigint[])`, c.queues, c.lanes, c.records, c.dues)
		} else {
			_, err = s.exec(ctx, insertReady, c.queues, c.lanes, c.records)
		}
	}
	return err
}

func shortcutPostgres(tx *commit, channel string) (bool, error) {
	c, rest := cutColumns(tx.ready)
	if len(rest) > 0 {
		return false, nil
	}
	// No row gets its seq before EXISTS has the lock.
	n, err := tx.exec(tx.ctx, `WITH locked AS (
			SELECT FROM {state} WHERE version = $4 AND topology = $5 AND coalesce((SELECT min(due) FROM {pending}) > {now}, true) FOR UPDATE
		), added AS (`+insertReady+` WHERE EXISTS (SELECT FROM locked))
		SELECT pg_notify($6, $7) FROM locked`, c.queues, c.lanes, c.records, version, tx.topology, channel, tx.db.notice(tx.rung))
	if isPassing(err) && !errors.Is(err, sqldriver.ErrBadConn) { // which says that nothing was sent
		err = tx.writer.doubt(err)
	}
	return n > 0, err
}

// readPostgres has the server count the bytes, since it sends all that a query finds.
func readPostgres(ctx context.Context, s *statements, from cursor, limit, bytes int) result {
	return s.query(ctx, `SELECT seq, record FROM (
			SELECT seq, record, sum(length(record)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - length(record) AS earlier `+afterCursor+`
		) m WHERE earlier < $5 ORDER BY seq`, from.queue, from.lane, from.seq, limit, bytes)
}

// removePostgres looks each span up on its own, which OFFSET enforces. Given a list or a join, the
// planner may filter a whole lane that it takes for short.
func removePostgres(ctx context.Context, s *statements, queue int64, spans []span) (int64, error) {
	var lanes, firsts, lasts []int64
	for _, sp := range spans {
		lanes, firsts, lasts = append(lanes, sp.lane), append(firsts, sp.first), append(lasts, sp.last)
	}
	return s.exec(ctx, `DELETE FROM {messages} WHERE ctid = ANY(ARRAY(
		SELECT m.ctid FROM unnest($2::bigint[], $3::bigint[], $4::bigint[]) s(lane, first, last),
		LATERAL (SELECT ctid FROM {messages} WHERE queue = $1 AND lane = s.lane AND seq BETWEEN s.first AND s.last OFFSET 0) m))`,
		queue, lanes, firsts, lasts)
}

func listenPostgres(db *DB, config *pgx.ConnConfig, channel string) error {
	conn, err := pgx.ConnectConfig(db.ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(db.ctx)
	if _, err := conn.Exec(db.ctx, "LISTEN "+channel); err != nil {
		return err
	}
	db.local.ringAll() // for what was missed
	for {
		n, err := conn.WaitForNotification(db.ctx)
		if err != nil {
			return err
		}
		db.hear(n.Payload)
	}
}

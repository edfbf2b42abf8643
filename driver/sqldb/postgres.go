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
)

func openPostgres(ctx context.Context, address string, s *settings) (*sql.DB, *dialect, error) {
	config, err := parsePostgres(address)
	if err != nil {
		return nil, nil, err
	}
	connector := newPostgresConnector(config, min(s.lease, commitTimeout))
	pool := sql.OpenDB(connector)
	// Tables are named in full, since a caller's transaction may have another search path.
	var schema sql.NullString
	if err = pool.QueryRowContext(ctx, `SELECT current_schema()`).Scan(&schema); err == nil && !schema.Valid {
		err = errors.New("the search_path names no schema that exists")
	}
	if err != nil {
		pool.Close()
		return nil, nil, err
	}
	return pool, postgresDialect(connector, schema.String, s.prefix()), nil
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

func postgresDialect(connector *postgresConnector, schema, prefix string) *dialect {
	qualifier := pgx.Identifier{schema}.Sanitize() + "."
	key := crc32.ChecksumIEEE([]byte(qualifier + prefix))
	channel := prefix + strconv.FormatUint(uint64(key), 16)
	return &dialect{
		macros: newMacros(qualifier, prefix,
			"{serial}", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
			"{bytes}", "BYTEA",
			"{now}", "(extract(epoch FROM clock_timestamp()) * 1000)::bigint",
			"{epoch}", postgresEpoch,
			"{locked}", "FOR UPDATE",
			"{in}", "= ANY(", "{/in}", ")",
			"{inTexts}", "= ANY(ARRAY(SELECT json_array_elements_text(", "{/inTexts}", "::text::json)))",
			"{each}", "(SELECT n - 1 AS key, value FROM unnest(", "{/each}", "::bigint[]) WITH ORDINALITY u(value, n))",
			"{row}", "ctid",
			"{among}", "ctid = ANY(ARRAY(", "{/among}", "))",
			"{free}", "FOR UPDATE SKIP LOCKED",
		),
		list:       func(numbers []int64) any { return numbers },
		begin:      postgresBegin,
		lockSchema: fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d)`, int64('m')<<40|int64('q')<<32|int64(key)),
		hasTable:   `SELECT count(*) FROM pg_tables WHERE schemaname = current_schema() AND tablename = $1`,
		createMessages: []string{
			// With a single index, there is no slow plan to choose.
			`CREATE TABLE {messages} (seq BIGINT GENERATED ALWAYS AS IDENTITY, queue BIGINT NOT NULL, lane BIGINT NOT NULL,
				record BYTEA NOT NULL, PRIMARY KEY (queue, lane, seq))`,
		},
		// A standby that takes over issues its primary's last numbers again, but not its last microseconds.
		addConsumer: `INSERT INTO {consumers} (id, queue, expires) OVERRIDING SYSTEM VALUE
			VALUES ((extract(epoch FROM clock_timestamp()) * 1000000)::bigint, $1, {now} + $2)`,
		hasOrdering:    `SELECT count(*) FROM pg_trigger WHERE tgrelid = to_regclass($1) AND tgname = 'commit_order'`,
		createOrdering: postgresOrdering(qualifier + prefix + "commit_order"),
		callerRoutes:   callerRoutesPostgres,
		insert:         insertPostgres,
		read:           readPostgres,
		remove:         removePostgres,
		shortcut:       func(tx *commit) (bool, error) { return shortcutPostgres(tx, channel) },
		notify:         `SELECT pg_notify('` + channel + `', $1)`,
		listen:         func(db *DB) error { return listenPostgres(db, connector, channel) },
		intact:         func() error { return nil },
		transient:      isTransient,
		firstPause:     5 * time.Millisecond,
		longestPause:   640 * time.Millisecond,
	}
}

// postgresOrdering makes the trigger that puts the outbox in the order of its commits. As a
// transaction commits, its rows that are due at once all get the next number of a sequence, less 2^62,
// as their due. That takes no lock, so no commit waits for another.
//
// The function has its owner's rights, so that a caller needs none to the sequence.
func postgresOrdering(function string) []string {
	const first = `(-1::bigint << 62)`
	return []string{
		`CREATE OR REPLACE FUNCTION ` + function + `() RETURNS trigger LANGUAGE plpgsql
			SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $function$
		DECLARE
			memo text := 'mq.commit_' || TG_RELID;
			place text := nullif(current_setting(memo, true), '');
		BEGIN
			IF place IS NULL THEN
				place := set_config(memo, nextval(pg_get_serial_sequence(TG_RELID::regclass::text, 'id'))::text, true);
			END IF;
			UPDATE {pending} SET due = ` + first + ` + place::bigint WHERE ctid = NEW.ctid;
			RETURN NULL;
		END $function$`,
		`CREATE CONSTRAINT TRIGGER commit_order AFTER INSERT ON {pending} DEFERRABLE INITIALLY DEFERRED
			FOR EACH ROW WHEN (NEW.due = 0) EXECUTE FUNCTION ` + function + `()`,
		`UPDATE {pending} SET due = ` + first + ` WHERE due = 0`,
	}
}

// outsideTimeout is how long a caller's transaction waits for another connection, which a pooler may
// be unable to give it until such transactions end.
const outsideTimeout = 5 * time.Second

// callerRoutesPostgres reads in the caller's transaction, so it needs no second connection, and the
// queues' ids are those of the server that gets the rows. Only if the queues have changed since the
// transaction took its snapshot, which currtid2 looks past, does it read outside.
func callerRoutesPostgres(ctx context.Context, db *DB, tx *callerTx) (*routes, error) {
	var stored int
	var topology, epoch int64
	var latest bool
	err := tx.query(ctx, `SELECT version, topology, {epoch},
		current_setting('transaction_isolation') = 'read committed' OR currtid2(tableoid::regclass::text, ctid) = ctid FROM {state}`).
		into(&stored, &topology, &epoch, &latest)
	if err = cmp.Or(err, checkVersion(stored)); err != nil {
		return nil, err
	}
	if latest {
		return db.routesAt(ctx, tx, topology)
	}
	ctx, cancel := context.WithTimeout(ctx, outsideTimeout)
	defer cancel()
	var r *routes
	if err := db.retry(ctx, func() (err error) { r, err = db.loadRoutes(ctx, db.reads); return err }); err != nil {
		return nil, fmt.Errorf("reading queues that are newer than the transaction: %w", err)
	}
	if len(r.byName) > 0 && r.epoch != epoch {
		return nil, errors.New("the transaction is on another server than the driver, as after a failover")
	}
	return r, nil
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

func insertPostgres(ctx context.Context, s *statements, rows []row, pending bool) (err error) {
	for len(rows) > 0 && err == nil {
		var c columns
		c, rows = cutColumns(rows)
		if pending {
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
		SELECT pg_notify($6, $7) FROM locked`, c.queues, c.lanes, c.records, version, tx.topology, channel, tx.db.notice(tx.woken))
	// ErrBadConn says that nothing was sent, and these states that the server has rolled back.
	if isTransient(err) && !errors.Is(err, sqldriver.ErrBadConn) && !hasState(err, stateRollback, stateReadOnly) {
		err = tx.writer.doubt(err)
	}
	return n > 0, err
}

// readPostgres has the server count the bytes, since it sends all that a query finds.
func readPostgres(ctx context.Context, s *statements, from cursor, limit, bytes int) result {
	return s.query(ctx, `SELECT seq, record FROM (
			SELECT seq, record, sum(length(record)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - length(record) AS earlier `+afterCursor+`
		) m WHERE earlier < $5 AND {epoch} = $6 ORDER BY seq`, from.queue, from.lane, from.seq, limit, bytes, from.epoch)
}

// removePostgres looks each span up on its own, which OFFSET enforces. Given a list or a join, the
// planner may filter a whole lane that it takes for short.
func removePostgres(ctx context.Context, s *statements, epoch, queue int64, spans []span) (int64, error) {
	var lanes, firsts, lasts []int64
	for _, sp := range spans {
		lanes, firsts, lasts = append(lanes, sp.lane), append(firsts, sp.first), append(lasts, sp.last)
	}
	return s.exec(ctx, `DELETE FROM {messages} WHERE ctid = ANY(ARRAY(
		SELECT m.ctid FROM unnest($2::bigint[], $3::bigint[], $4::bigint[]) s(lane, first, last),
		LATERAL (SELECT ctid FROM {messages} WHERE queue = $1 AND lane = s.lane AND seq BETWEEN s.first AND s.last OFFSET 0) m))
		AND {epoch} = $5`, queue, lanes, firsts, lasts, epoch)
}

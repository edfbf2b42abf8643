package sqldb

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// This file hears of other processes' commits on PostgreSQL.

// poolerPoll is how often to look for them behind a pooler, which passes no notification on.
const poolerPoll = 50 * time.Millisecond

func listenPostgres(db *DB, connector *postgresConnector, channel string) error {
	conn, err := pgx.ConnectConfig(db.ctx, connector.config)
	if err != nil {
		return err
	}
	defer conn.Close(db.ctx)
	server := peerOf(conn)
	current := func() bool { return connector.isCurrent(server) }
	if server.pooler {
		conn.Close(db.ctx)
		return pollPostgres(db, current)
	}
	if _, err := conn.Exec(db.ctx, "LISTEN "+channel); err != nil {
		return err
	}
	db.local.wakeAll() // for what was missed
	for current() {
		ctx, cancel := context.WithTimeout(db.ctx, time.Second)
		n, err := conn.WaitForNotification(ctx)
		cancel()
		if err == nil {
			db.handleNotice(n.Payload)
		} else if !pgconn.Timeout(err) || db.ctx.Err() != nil {
			return err
		}
	}
	return nil
}

// queueDigests gives each queue in $1 a text that changes with its newest message and its consumers.
// The text of $2 changes with the next row that is pending.
const queueDigests = `SELECT q, concat_ws(' ',
		(SELECT max((SELECT seq FROM {messages} WHERE queue = q AND lane = l ORDER BY seq DESC LIMIT 1))
			FROM generate_series(0, (SELECT partitions - 1 FROM {queues} WHERE id = q)) l),
		(SELECT string_agg(concat(id, ':', held), ' ' ORDER BY id) FROM {consumers} WHERE queue = q))
	FROM unnest($1::bigint[]) q
	UNION ALL SELECT $2::bigint, concat((SELECT min(due) FROM {pending}))`

// pollPostgres wakes the queues that a consumer waits for, unless their digests are as before.
func pollPostgres(db *DB, current func() bool) error {
	var last map[int64]string
	for current() {
		now, err := digests(db, db.local.awaited())
		if err != nil {
			return err
		}
		for id, digest := range now {
			if before, known := last[id]; !known || digest != before {
				db.local.wake(id)
			}
		}
		last = now
		if err := db.wait(db.ctx, nil, poolerPoll); err != nil {
			return err
		}
	}
	return nil
}

// digests asks about all the queues in one query, and about none in none.
func digests(db *DB, queues []int64) (map[int64]string, error) {
	all := make(map[int64]string)
	if len(queues) == 0 {
		return all, nil
	}
	var id int64
	var digest string
	err := db.reads.query(db.ctx, queueDigests, queues, pendingID).each(func() error { all[id] = digest; return nil }, &id, &digest)
	return all, err
}

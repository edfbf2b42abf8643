package sqldb

import (
	"cmp"
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

// postgresEpoch tells servers apart, and each server's runs.
const postgresEpoch = `(extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint`

var errReadOnly = errors.New("the server is read-only, as a standby is")

// A postgresConnector connects only to a primary. When that is another than before, it retires the
// connections to the last, which may still answer with rows that the new one never had.
type postgresConnector struct {
	sqldriver.Connector
	config      *pgx.ConnConfig
	idleTimeout time.Duration
	epoch       atomic.Int64 // of the server that the newest connection has reached
}

func newPostgresConnector(config *pgx.ConnConfig, idleTimeout time.Duration) *postgresConnector {
	c := &postgresConnector{config: config, idleTimeout: idleTimeout}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 10*time.Second)
	config.ValidateConnect = c.inspect // of a URL's several hosts, pgx takes the first that passes
	// In this mode pgx prepares no statement by name unless it is asked to.
	config.DefaultQueryExecMode, config.DescriptionCacheCapacity = pgx.QueryExecModeCacheDescribe, 512
	c.Connector = stdlib.GetConnector(*config)
	return c
}

// A peer is what a connection has found at its other end.
type peer struct {
	epoch  int64
	pooler bool // the server's session is not the connection's own
	lz4    bool
}

const peerKey = "mq"

func peerOf(conn *pgx.Conn) peer { return conn.PgConn().CustomData()[peerKey].(peer) }

// inspect refuses a read-only server, and notes the peer of any other. It refuses from within a
// transaction, since a pooler then closes its own connection to that server too.
func (c *postgresConnector) inspect(ctx context.Context, conn *pgconn.PgConn) error {
	results, err := conn.Exec(ctx, `BEGIN; SELECT current_setting('transaction_read_only'), pg_backend_pid(), `+postgresEpoch+`,
		EXISTS (SELECT FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals))`).ReadAll()
	if err != nil {
		return err
	}
	row := results[1].Rows[0]
	readOnly, pid, epoch, lz4 := string(row[0]), string(row[1]), string(row[2]), string(row[3])
	if readOnly == "on" {
		return errReadOnly
	}
	// A pooler makes up the process id that it greets a client with.
	p := peer{pooler: pid != fmt.Sprint(conn.PID()), lz4: lz4 == "t"}
	if p.epoch, err = strconv.ParseInt(epoch, 10, 64); err != nil {
		return err
	}
	conn.CustomData()[peerKey] = p
	c.epoch.Store(p.epoch)
	return conn.Exec(ctx, `COMMIT`).Close()
}

// isCurrent reports whether no newer connection has reached another server.
func (c *postgresConnector) isCurrent(p peer) bool { return p.epoch == c.epoch.Load() }

// settings returns the statement that sets up the server's session or, behind a pooler, one transaction.
//
// A queue's table swings between empty and huge faster than its statistics follow, so the planner
// is held to the indexes. The timeout frees the namespace's lock of a process that has frozen.
// The default compression is so slow that it would set the rate of large messages.
func (c *postgresConnector) settings(p peer) string {
	set := func(name string, value any) string {
		return fmt.Sprintf(`set_config('%s', '%v', %t)`, name, value, p.pooler)
	}
	text := `SELECT ` + set("enable_seqscan", "off") + `, ` + set("enable_bitmapscan", "off") + `, ` + set("jit", "off") +
		`, ` + set("plan_cache_mode", "force_generic_plan") + `, ` + set("default_transaction_isolation", "read committed") +
		`, ` + set("idle_in_transaction_session_timeout", c.idleTimeout.Milliseconds()) +
		`, CASE current_setting('synchronous_commit') WHEN 'off' THEN ` + set("synchronous_commit", "on") + ` END`
	if p.lz4 {
		text += `, ` + set("default_toast_compression", "lz4")
	}
	return text
}

func (c *postgresConnector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	opened, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	std := opened.(*stdlib.Conn)
	conn := &postgresConn{std, c, peerOf(std.Conn())}
	if conn.peer.pooler {
		return &pooledConn{conn, c.settings(conn.peer)}, nil
	}
	if _, err := std.Conn().Exec(ctx, c.settings(conn.peer)); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// A postgresConn is pgx's connection, which database/sql discards once it is no longer current.
type postgresConn struct {
	*stdlib.Conn
	connector *postgresConnector
	peer      peer
}

func (c *postgresConn) IsValid() bool { return c.connector.isCurrent(c.peer) }

func (c *postgresConn) ResetSession(ctx context.Context) error {
	if !c.IsValid() {
		return sqldriver.ErrBadConn
	}
	return c.Conn.ResetSession(ctx)
}

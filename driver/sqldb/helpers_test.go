package sqldb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/drivertest"
	"github.com/mq/mq/internal/testenv"
)

const testLease = 3 * time.Second

func harness(start func(*testing.T) drivertest.Broker) drivertest.Harness {
	return drivertest.Harness{
		Start: start, Lease: testLease, Mandatory: true,
		Open: func(ctx context.Context, url, namespace string) (driver.Driver, error) {
			return Open(ctx, url, WithNamespace(namespace), WithLease(testLease))
		},
	}
}

func sqliteURL(t testing.TB) string { return "sqlite:" + filepath.Join(t.TempDir(), "mq.db") }

// connectTo opens a database as an application would, beside the driver.
func connectTo(url string) (*sql.DB, error) {
	if path, ok := strings.CutPrefix(url, "sqlite:"); ok {
		return sql.Open("sqlite", path+"?_pragma=busy_timeout(30000)")
	}
	return sql.Open("pgx", url)
}

func dropNamespace(url, namespace string) error {
	pool, err := connectTo(url)
	if err != nil {
		return err
	}
	defer pool.Close()
	prefix := (&settings{namespace: namespace}).prefix()
	_, err = pool.Exec("DROP TABLE IF EXISTS " + prefix + strings.Join(tables, ", "+prefix) + "; DROP FUNCTION IF EXISTS " + prefix + "commit_order")
	return err
}

// A sandbox is one test's namespace in one database.
type sandbox struct {
	*testing.T
	ctx            context.Context
	url, namespace string
}

func newSandbox(t *testing.T, url string) *sandbox {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	s := &sandbox{t, ctx, url, strings.ToLower(rand.Text()[:16])}
	if strings.HasPrefix(url, "postgres") {
		t.Cleanup(func() { assert.NoError(t, dropNamespace(url, s.namespace)) })
	}
	return s
}

func onBoth(t *testing.T, test func(*sandbox)) {
	t.Run("sqlite", func(t *testing.T) { test(newSandbox(t, sqliteURL(t))) })
	t.Run("postgres", func(t *testing.T) { test(newSandbox(t, testenv.Postgres(t))) })
}

func (s *sandbox) open() *DB {
	s.Helper()
	db, err := Open(s.ctx, s.url, WithNamespace(s.namespace), WithLease(time.Hour))
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, db.Close()) })
	return db
}

func (s *sandbox) begin() *sql.Tx {
	s.Helper()
	pool, err := connectTo(s.url)
	require.NoError(s, err)
	tx, err := pool.Begin()
	require.NoError(s, err)
	s.Cleanup(func() {
		_ = tx.Rollback() // it may have ended
		pool.Close()
	})
	return tx
}

// exec changes the tables behind the driver's back.
func (s *sandbox) exec(db *DB, query string) {
	s.Helper()
	require.NoError(s, db.retry(s.ctx, func() error { _, err := db.reads.exec(s.ctx, query); return err }))
}

func (s *sandbox) rows(db *DB, table string) (n int) {
	s.Helper()
	require.NoError(s, db.reads.query(s.ctx, `SELECT count(*) FROM `+table).into(&n))
	return n
}

var plainQueue = driver.Queue{Name: "q", Patterns: []string{"t"}, Partitions: 1}

func (s *sandbox) consumer(db *DB, q driver.Queue) driver.Consumer {
	s.Helper()
	c, err := db.Open(s.ctx, q)
	require.NoError(s, err)
	return c
}

func messages(ids ...string) []driver.Message {
	msgs := make([]driver.Message, len(ids))
	for i, id := range ids {
		msgs[i] = driver.Message{ID: id, Topic: "t"}
	}
	return msgs
}

func numbered(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	return ids
}

func (s *sandbox) publish(ctx context.Context, db *DB, ids ...string) {
	s.Helper()
	require.NoError(s, db.Publish(ctx, messages(ids...)))
}

func (s *sandbox) receive(c driver.Consumer, n int) (ids []string, receipts []driver.Receipt) {
	s.Helper()
	for len(ids) < n {
		got, err := c.Receive(s.ctx, n-len(ids))
		require.NoError(s, err)
		for _, d := range got {
			ids, receipts = append(ids, d.ID), append(receipts, d.Receipt)
		}
	}
	return ids, receipts
}

func (s *sandbox) expect(c driver.Consumer, want ...string) []driver.Receipt {
	s.Helper()
	ids, receipts := s.receive(c, len(want))
	require.Equal(s, want, ids)
	return receipts
}

package sqldb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/drivertest"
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

func postgresURL(t testing.TB) string {
	url := os.Getenv("POSTGRES_URL")
	if url == "" && os.Getenv("CI") == "true" {
		t.Fatal("POSTGRES_URL is not set")
	}
	if url == "" {
		t.Skip("set POSTGRES_URL, as scripts/postgres shows")
	}
	return url
}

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

// A site is one test's namespace in one database.
type site struct {
	*testing.T
	ctx            context.Context
	url, namespace string
}

func newSite(t *testing.T, url string) *site {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	s := &site{t, ctx, url, strings.ToLower(rand.Text()[:16])}
	if strings.HasPrefix(url, "postgres") {
		t.Cleanup(func() { assert.NoError(t, dropNamespace(url, s.namespace)) })
	}
	return s
}

func onBoth(t *testing.T, test func(*site)) {
	t.Run("sqlite", func(t *testing.T) { test(newSite(t, sqliteURL(t))) })
	t.Run("postgres", func(t *testing.T) { test(newSite(t, postgresURL(t))) })
}

func (s *site) open() *DB {
	s.Helper()
	db, err := Open(s.ctx, s.url, WithNamespace(s.namespace), WithLease(time.Hour))
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, db.Close()) })
	return db
}

func (s *site) begin() *sql.Tx {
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
func (s *site) exec(db *DB, query string) {
	s.Helper()
	require.NoError(s, db.persist(s.ctx, func() error { _, err := db.reads.exec(s.ctx, query); return err }))
}

func (s *site) rows(db *DB, table string) (n int) {
	s.Helper()
	require.NoError(s, db.reads.query(s.ctx, `SELECT count(*) FROM `+table).into(&n))
	return n
}

var plainQueue = driver.Queue{Name: "q", Patterns: []string{"t"}, Partitions: 1}

func (s *site) consumer(db *DB, q driver.Queue) driver.Consumer {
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

func (s *site) publish(ctx context.Context, db *DB, ids ...string) {
	s.Helper()
	require.NoError(s, db.Publish(ctx, messages(ids...)))
}

func (s *site) receive(c driver.Consumer, n int) (ids []string, receipts []driver.Receipt) {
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

func (s *site) expect(c driver.Consumer, want ...string) []driver.Receipt {
	s.Helper()
	ids, receipts := s.receive(c, len(want))
	require.Equal(s, want, ids)
	return receipts
}

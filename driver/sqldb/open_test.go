package sqldb

import (
	"cmp"
	"database/sql"
	"flag"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/testenv"
)

func TestOpenNamesWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "notes"), []byte(strings.Repeat("no database\n", 100)), 0o600))
	for address, want := range map[string]string{
		"mq.db":                           `must begin with "sqlite:"`,
		"sqlite:":                         "the path of a file",
		"sqlite::memory:":                 "no database in memory: leave out WithDriver, or use a temporary file",
		"sqlite://:memory:?cache=shared":  "no database in memory",
		"sqlite:file::memory:":            "no database in memory",
		"sqlite:" + dir + "/a.db?mode=ro": "no parameters",
		"sqlite:" + dir + "/100%.db":      "%25",
		"sqlite:" + dir + "/missing/a.db": "no such file or directory",
		"sqlite:" + dir + "/notes":        "not a database",
	} {
		_, err := Open(t.Context(), address)
		assert.ErrorContains(t, err, want, address)
	}
	for want, opt := range map[string]Option{"WithNamespace": WithNamespace(`a"; --`), "WithLease": WithLease(time.Millisecond)} {
		_, err := Open(t.Context(), sqliteURL(t), opt)
		assert.ErrorContains(t, err, want)
	}
}

func TestOpenSQLiteNamesWhatIsWrong(t *testing.T) {
	refusal := func(driver, name string) error {
		pool, err := sql.Open(driver, name)
		require.NoError(t, err)
		defer pool.Close()
		_, err = OpenSQLite(t.Context(), pool)
		return err
	}
	_, err := OpenSQLite(t.Context(), nil)
	assert.ErrorContains(t, err, "nil *sql.DB")
	assert.ErrorContains(t, refusal("sqlite", ":memory:"), "no database in memory")
	assert.ErrorContains(t, refusal("sqlite", filepath.Join(t.TempDir(), "a.db?_pragma=locking_mode(EXCLUSIVE)")), "locking_mode")
	assert.ErrorContains(t, refusal("pgx", testenv.Postgres(t)), "works on SQLite")
}

func TestAMalformedURLShowsNoPassword(t *testing.T) {
	for _, address := range []string{
		"postgres://u:secret@127.0.0.1:port/db", "postgres://u:12/secret@127.0.0.1/db", "postgres://u:12?secret@127.0.0.1/db",
		"postgres://u:12#secret@127.0.0.1/db", "postgres://u:a@secret@127.0.0.1/db", "postgres://u:%secret@127.0.0.1/db",
		"postgres://u:secret@127.0.0.1/db?sslmode=odd", "postgres://127.0.0.1/db?password=secret&sslpassword=secret&connect_timeout=x",
	} {
		_, err := parsePostgres(address)
		require.Error(t, err, address)
		assert.NotContains(t, err.Error(), "secret", address)
	}
	_, err := Open(t.Context(), "mysql://u:secret@127.0.0.1/db")
	assert.NotContains(t, err.Error(), "secret")
}

func TestAWrongPasswordFailsAtOnceAndIsNotShown(t *testing.T) {
	u, err := url.Parse(testenv.Postgres(t))
	require.NoError(t, err)
	u.User = url.UserPassword("nobody", "secret")
	_, err = Open(t.Context(), u.String())
	require.ErrorContains(t, err, "nobody")
	assert.ErrorIs(t, err, driver.ErrRefused)
	assert.NotContains(t, err.Error(), "secret")
}

func TestAnyFileNameIsCreatedForItsOwnerAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a b?c#d%e&.db")
	for _, address := range []string{"sqlite:" + url.PathEscape(path), "sqlite://" + strings.ReplaceAll(url.PathEscape(path), "%2F", "/")} {
		newSandbox(t, address).open()
	}
	for _, suffix := range []string{"", "-wal"} {
		info, err := os.Stat(path + suffix)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode())
	}
}

func TestCommitsAreSynced(t *testing.T) {
	setting := func(s *sandbox, query string) (value string) {
		require.NoError(s, s.open().writer.use(s.ctx, func(on *statements) error { return on.query(s.ctx, query).into(&value) }))
		return value
	}
	assert.Equal(t, "2", setting(newSandbox(t, sqliteURL(t)), `PRAGMA synchronous`), "FULL")

	u, err := url.Parse(testenv.Postgres(t))
	require.NoError(t, err)
	u.RawQuery += "&synchronous_commit=off"
	assert.Equal(t, "on", setting(newSandbox(t, u.String()), `SHOW synchronous_commit`))
}

func TestManyMayOpenAnEmptyDatabaseAtOnce(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		var all errgroup.Group
		for range 8 {
			all.Go(func() error {
				db, err := Open(s.ctx, s.url, WithNamespace(s.namespace))
				if err != nil {
					return err
				}
				return cmp.Or(db.Ping(s.ctx), db.Close())
			})
		}
		require.NoError(s, all.Wait())
		assert.Equal(s, 1, s.rows(s.open(), `{state}`))
	})
}

func TestANewerVersionIsRefused(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		running := s.open()
		s.exec(running, `UPDATE {state} SET version = version + 1`)
		_, err := Open(s.ctx, s.url, WithNamespace(s.namespace))
		for _, err := range []error{err, running.Ping(s.ctx), running.Publish(s.ctx, messages("a"))} {
			assert.ErrorContains(s, err, "version 2")
		}
	})
}

func TestALostFileFailsPublishAndPing(t *testing.T) {
	s := newSandbox(t, sqliteURL(t))
	db, path := s.open(), strings.TrimPrefix(s.url, "sqlite:")
	require.NoError(t, db.Ping(s.ctx))
	require.NoError(t, os.Remove(path))
	assert.ErrorIs(t, db.Publish(s.ctx, messages("a")), os.ErrNotExist)
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	assert.ErrorContains(t, db.Ping(s.ctx), "replaced")
}

func TestOnlyALoneProcessEndsOthersLeases(t *testing.T) {
	s := newSandbox(t, sqliteURL(t))
	first := s.open()
	c := s.consumer(first, plainQueue)
	s.publish(s.ctx, first, "a")
	s.expect(c, "a")

	second := s.open()
	s.publish(s.ctx, second, "b")
	_, err := c.Renew(s.ctx)
	require.NoError(t, err, "the holder is alive")

	require.NoError(t, cmp.Or(first.Close(), second.Close())) // and the consumer is left with an hour's lease
	s.expect(s.consumer(s.open(), plainQueue), "a", "b")
}

func TestCallsFailAfterClose(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		db := s.open()
		c := s.consumer(db, plainQueue)
		var waiting errgroup.Group
		waiting.Go(func() error { _, err := c.Receive(s.ctx, 1); return err })
		require.NoError(s, db.Close())
		assert.ErrorContains(s, waiting.Wait(), "closed")
		assert.ErrorContains(s, db.Publish(s.ctx, messages("a")), "closed")
		assert.ErrorContains(s, db.Ping(s.ctx), "closed")
	})
}

var record = flag.String("record", "", "write a database of this version to the `file`, to be kept in testdata")

// TestVersion1 opens a file that an earlier build wrote. That file must never be written again.
func TestVersion1(t *testing.T) {
	queue := driver.Queue{Name: "billing", Patterns: []string{"orders.#", "refunds.*"}, Partitions: 4}
	full := driver.Message{
		ID: "1", Topic: "orders.eu", Key: "k", Type: "shop.Order", ContentType: "text/plain",
		Headers: map[string]string{"a": "\x00\xff", "b": ""}, Body: []byte("first"),
	}
	fromOutbox := driver.Message{ID: "2", Topic: "refunds.eu", Key: "k", Body: []byte("second")}
	delayed := driver.Message{ID: "3", Topic: "orders", Due: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
	letter := driver.Letter{Message: full, Ref: "R", Subscription: "billing", Reason: "rejected", Error: "no", Attempts: 2, At: time.UnixMilli(1e12)}

	if *record != "" {
		s := &sandbox{T: t, ctx: t.Context(), url: "sqlite:" + *record}
		db := s.open()
		c := s.consumer(db, queue)
		require.NoError(t, db.Publish(s.ctx, []driver.Message{full, delayed}))
		require.NoError(t, db.Bury(s.ctx, letter))
		require.NoError(t, cmp.Or(db.SetEntry(s.ctx, "name", "value"), c.Close(s.ctx)))
		tx := s.begin()
		require.NoError(t, cmp.Or(db.Publish(InTx(s.ctx, tx), []driver.Message{fromOutbox}), tx.Commit()))
		return
	}

	s := newSandbox(t, sqliteURL(t))
	kept, err := os.ReadFile("testdata/v1.db")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(strings.TrimPrefix(s.url, "sqlite:"), kept, 0o600))
	s.namespace = ""
	db := s.open()

	queues, err := db.Queues(s.ctx)
	require.NoError(t, err)
	assert.Equal(t, []QueueInfo{{Name: queue.Name, Patterns: queue.Patterns, Partitions: 4, Messages: 3}}, queues)
	letters, err := db.Letters(s.ctx, "billing", 0)
	require.NoError(t, err)
	assert.Equal(t, []driver.Letter{letter}, letters)
	entries, err := db.Entries(s.ctx)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"name": "value"}, entries)

	c := s.consumer(db, queue)
	added := driver.Message{ID: "4", Topic: "orders", Key: "k", Body: []byte("new")}
	require.NoError(t, db.Publish(s.ctx, []driver.Message{added}))
	for _, want := range []driver.Message{full, fromOutbox, added} {
		got, err := c.Receive(s.ctx, 1)
		require.NoError(t, err)
		assert.Equal(t, want, got[0].Message)
	}
}

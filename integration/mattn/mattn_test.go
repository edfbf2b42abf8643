package mattn

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	_ "github.com/mattn/go-sqlite3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/drivertest"
	"github.com/mq/mq/driver/sqldb"
	"github.com/mq/mq/internal/testenv"
)

const (
	mattn, builtIn = "sqlite3", "sqlite"
	advice         = "sqldb.OpenSQLite"
)

// newFile returns a path, unless the library is a stub for want of cgo.
func newFile(t *testing.T) string {
	pool, err := sql.Open(mattn, ":memory:")
	require.NoError(t, err)
	defer pool.Close()
	if err := pool.Ping(); err != nil {
		testenv.Lacks(t, err)
	}
	return filepath.Join(t.TempDir(), "shop.db")
}

// openShop opens the application's database, and gives it its table.
func openShop(t *testing.T, library, path string) *sql.DB {
	parameters := map[string]string{mattn: "?_busy_timeout=60000&_journal_mode=WAL", builtIn: "?_pragma=busy_timeout(60000)"}
	shop, err := sql.Open(library, "file:"+path+parameters[library])
	require.NoError(t, err)
	t.Cleanup(func() { shop.Close() })
	_, err = shop.Exec(`CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY)`)
	require.NoError(t, err)
	return shop
}

func openByURL(t *testing.T, path string) *sqldb.DB {
	db, err := sqldb.Open(t.Context(), "sqlite:"+path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db
}

// place commits an order, with what publish adds to its transaction.
func place(ctx context.Context, shop *sql.DB, id int, publish func(context.Context) error) error {
	tx, err := shop.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails after a commit
	if _, err := tx.Exec(`INSERT INTO orders VALUES (?)`, id); err != nil {
		return err
	}
	if err := publish(sqldb.InTx(ctx, tx)); err != nil {
		return err
	}
	return tx.Commit()
}

func nothing(context.Context) error { return nil }

func publishTo(db *sqldb.DB) func(context.Context) error {
	return func(ctx context.Context) error { return db.Publish(ctx, []driver.Message{{Topic: "t"}}) }
}

// assertWhole reads a copy of the files as they are, like a process that starts after a crash.
func assertWhole(t *testing.T, path string, orders int) {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Dir(path))))
	var integrity string
	var got int
	err := openShop(t, mattn, filepath.Join(dir, filepath.Base(path))).
		QueryRow(`SELECT (SELECT * FROM pragma_integrity_check), count(*) FROM orders`).Scan(&integrity, &got)
	require.NoError(t, err)
	assert.Equal(t, []any{"ok", orders}, []any{integrity, got})
}

// assertOutboxWorks places orders while a consumer's acknowledgements compete for the file.
func assertOutboxWorks(t *testing.T, db *sqldb.DB, shop *sql.DB, path string) {
	const orders = 200
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	m, got := mq.NewMQ(mq.WithDriver(db)), make(chan int, orders)
	defer m.Close()
	_, err := m.Subscribe("orders", func(id int) { got <- id }, mq.WithGroup("shipping"))
	require.NoError(t, err)
	for id := range orders {
		require.NoError(t, place(ctx, shop, id, func(ctx context.Context) error { return m.PublishContext(ctx, "orders", id) }))
	}
	require.Eventually(t, func() bool { return len(got) == orders }, time.Minute, time.Millisecond)
	for id := range orders {
		require.Equal(t, id, <-got)
	}
	require.NoError(t, m.Close())
	assertWhole(t, path, orders)
}

func TestTheOutboxWorksOnTheProgramsOwnPool(t *testing.T) {
	for _, library := range []string{mattn, builtIn} {
		t.Run(library, func(t *testing.T) {
			path := newFile(t)
			shop := openShop(t, library, path)
			shop.SetMaxOpenConns(1)
			db, err := sqldb.OpenSQLite(t.Context(), shop)
			require.NoError(t, err)
			assertOutboxWorks(t, db, shop, path)

			var timeout int
			require.NoError(t, shop.QueryRow(`PRAGMA busy_timeout`).Scan(&timeout))
			assert.Equal(t, 60000, timeout, "the pool is open, and as it was")
		})
	}
}

func TestConformance(t *testing.T) {
	const lease = 3 * time.Second
	var pools sync.Map
	t.Cleanup(func() {
		for pool := range pools.Range {
			pool.(*sql.DB).Close()
		}
	})
	drivertest.Run(t, drivertest.Harness{
		Lease: lease, Mandatory: true,
		Start: func(t *testing.T) drivertest.Broker { return drivertest.Broker{URL: "file:" + newFile(t)} },
		Open: func(ctx context.Context, url, namespace string) (driver.Driver, error) {
			pool, err := sql.Open(mattn, url+"."+namespace[:12]) // a file for each case
			if err != nil {
				return nil, err
			}
			pools.Store(pool, true)
			return sqldb.OpenSQLite(ctx, pool, sqldb.WithNamespace(namespace), sqldb.WithLease(lease))
		},
	})
}

func TestAURLIsRefusedForAFileThatTheOtherLibraryHasOpen(t *testing.T) {
	path := newFile(t)
	shop := openShop(t, mattn, path)
	require.NoError(t, place(t.Context(), shop, 1, nothing))
	_, err := sqldb.Open(t.Context(), "sqlite:"+path)
	require.ErrorContains(t, err, advice)
	require.NoError(t, place(t.Context(), shop, 2, nothing))
	assertWhole(t, path, 2)
}

func TestAURLIsRefusedForAFileThatHoldsTheProgramsTables(t *testing.T) {
	path := newFile(t)
	require.NoError(t, openShop(t, mattn, path).Close())
	_, err := sqldb.Open(t.Context(), "sqlite:"+path)
	require.ErrorContains(t, err, advice)
	assert.ErrorContains(t, err, `"orders"`)

	db, err := sqldb.OpenSQLite(t.Context(), openShop(t, mattn, path))
	require.NoError(t, err, "the advice works")
	assert.NoError(t, db.Close())
}

func TestTheDriverStopsWhenTheOtherLibraryMovesIn(t *testing.T) {
	for name, notice := range map[string]func(*testing.T, *sqldb.DB, *sql.DB){
		"at a publish": func(t *testing.T, db *sqldb.DB, _ *sql.DB) {
			err := publishTo(db)(t.Context())
			assert.ErrorContains(t, err, advice)
			assert.ErrorIs(t, err, driver.ErrRefused)
		},
		"in the outbox": func(t *testing.T, db *sqldb.DB, shop *sql.DB) {
			assert.ErrorContains(t, place(t.Context(), shop, 0, publishTo(db)), advice)
		},
		"as it closes": func(*testing.T, *sqldb.DB, *sql.DB) {},
	} {
		t.Run(name, func(t *testing.T) {
			path := newFile(t)
			db := openByURL(t, path)
			shop := openShop(t, mattn, path)
			notice(t, db, shop)
			require.NoError(t, place(t.Context(), shop, 1, nothing))
			require.NoError(t, db.Close())
			require.NoError(t, place(t.Context(), shop, 2, nothing))
			assertWhole(t, path, 2)
		})
	}
}

func TestTwoDriversOfOneFileMustShareALibrary(t *testing.T) {
	path := newFile(t)
	db, err := sqldb.OpenSQLite(t.Context(), openShop(t, mattn, path))
	require.NoError(t, err)
	defer db.Close()
	_, err = sqldb.Open(t.Context(), "sqlite:"+path)
	assert.ErrorContains(t, err, advice)
}

func TestATransactionOfAnotherLibraryIsRefused(t *testing.T) {
	path := newFile(t)
	db, err := sqldb.OpenSQLite(t.Context(), openShop(t, builtIn, path))
	require.NoError(t, err)
	defer db.Close()
	assert.ErrorContains(t, place(t.Context(), openShop(t, mattn, path), 1, publishTo(db)), advice)
}

func TestAFileOfTheDriversOwnWorksBesideTheOtherLibrary(t *testing.T) {
	shop, path := openShop(t, mattn, newFile(t)), newFile(t)
	first, second := openByURL(t, path), openByURL(t, path)
	assert.ErrorContains(t, place(t.Context(), shop, 1, publishTo(first)), "must be on the driver's database")
	assert.NoError(t, publishTo(first)(t.Context()))
	assert.NoError(t, publishTo(second)(t.Context()))
}

func TestAURLWorksWithTheBuiltInLibrary(t *testing.T) {
	t.Run("the driver first", func(t *testing.T) {
		path := newFile(t)
		db := openByURL(t, path)
		assertOutboxWorks(t, db, openShop(t, builtIn, path), path)
	})
	t.Run("the program first", func(t *testing.T) {
		path := newFile(t)
		shop := openShop(t, builtIn, path)
		assertOutboxWorks(t, openByURL(t, path), shop, path)
	})
}

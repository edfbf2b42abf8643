package sqldb

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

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
	_, err = pool.Exec("DROP TABLE IF EXISTS " + prefix + strings.Join(tables, ", "+prefix))
	return err
}

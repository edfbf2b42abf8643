package sqldb

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/drivertest"
	"github.com/mq/mq/internal/testenv"
)

func oneSQLiteFile(t *testing.T) drivertest.Broker { return drivertest.Broker{URL: sqliteURL(t)} }

// sqliteFiles gives each case a file, which the namespaces that begin alike share. In one file for
// all, every connection would parse all the cases' tables again whenever another case began.
func sqliteFiles() drivertest.Harness {
	h := harness(oneSQLiteFile)
	open := h.Open
	h.Open = func(ctx context.Context, url, namespace string) (driver.Driver, error) {
		return open(ctx, url+"."+namespace[:12], namespace)
	}
	return h
}

func sharedPostgres(t *testing.T) drivertest.Broker {
	url := testenv.Postgres(t)
	return drivertest.Broker{URL: url, Remove: func(namespace string) error { return dropNamespace(url, namespace) }}
}

// ownPostgres starts a server that the test may crash.
func ownPostgres(t *testing.T) drivertest.Broker {
	s := newPostgres(t)
	require.NoError(t, s.run("start"))
	return drivertest.Broker{URL: s.url, Restart: func() error { return s.run("restart") }}
}

func TestConformanceOnSQLite(t *testing.T)   { drivertest.Run(t, sqliteFiles()) }
func TestConformanceOnPostgres(t *testing.T) { drivertest.Run(t, harness(sharedPostgres)) }
func TestFaultsOnSQLite(t *testing.T)        { t.Parallel(); drivertest.RunFaults(t, harness(oneSQLiteFile)) }
func TestFaultsOnPostgres(t *testing.T)      { t.Parallel(); drivertest.RunFaults(t, harness(ownPostgres)) }

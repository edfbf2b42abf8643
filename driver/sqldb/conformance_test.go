package sqldb

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/drivertest"
)

func sqliteFile(t *testing.T) drivertest.Broker { return drivertest.Broker{URL: sqliteURL(t)} }

// sqliteFiles gives each case a file, which the namespaces that begin alike share. In one file for
// all, every connection would parse all the cases' tables again whenever another case began.
func sqliteFiles() drivertest.Harness {
	h := harness(sqliteFile)
	open := h.Open
	h.Open = func(ctx context.Context, url, namespace string) (driver.Driver, error) {
		return open(ctx, url+"."+namespace[:12], namespace)
	}
	return h
}

func sharedPostgres(t *testing.T) drivertest.Broker {
	url := postgresURL(t)
	return drivertest.Broker{URL: url, Remove: func(namespace string) error { return dropNamespace(url, namespace) }}
}

// ownPostgres starts a server that the test may crash, where PostgreSQL is tested at all.
func ownPostgres(t *testing.T) drivertest.Broker {
	postgresURL(t)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	script := func(command string) (string, error) {
		cmd := exec.Command("../../scripts/postgres", command)
		cmd.Env, cmd.Stderr = append(os.Environ(), fmt.Sprint("PG_PORT=", free.Addr().(*net.TCPAddr).Port)), t.Output()
		out, err := cmd.Output()
		return strings.TrimSpace(string(out)), err
	}
	t.Cleanup(func() {
		_, err := script("stop")
		assert.NoError(t, err)
	})
	url, err := script("start")
	require.NoError(t, err)
	return drivertest.Broker{URL: url, Restart: func() error { _, err := script("restart"); return err }}
}

func TestConformanceOnSQLite(t *testing.T)   { drivertest.Run(t, sqliteFiles()) }
func TestConformanceOnPostgres(t *testing.T) { drivertest.Run(t, harness(sharedPostgres)) }
func TestFaultsOnSQLite(t *testing.T)        { t.Parallel(); drivertest.RunFaults(t, harness(sqliteFile)) }
func TestFaultsOnPostgres(t *testing.T)      { t.Parallel(); drivertest.RunFaults(t, harness(ownPostgres)) }

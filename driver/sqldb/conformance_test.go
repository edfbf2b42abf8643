package sqldb

import (
	"testing"

	"github.com/mq/mq/driver/drivertest"
)

func sqliteFile(t *testing.T) drivertest.Broker { return drivertest.Broker{URL: sqliteURL(t)} }

func sharedPostgres(t *testing.T) drivertest.Broker {
	url := postgresURL(t)
	return drivertest.Broker{URL: url, Remove: func(namespace string) error { return dropNamespace(url, namespace) }}
}

func TestConformanceOnSQLite(t *testing.T)   { drivertest.Run(t, harness(sqliteFile)) }
func TestConformanceOnPostgres(t *testing.T) { drivertest.Run(t, harness(sharedPostgres)) }

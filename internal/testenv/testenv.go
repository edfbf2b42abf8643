// Package testenv finds the servers that tests need. Without one a test skips, but in CI it fails.
package testenv

import (
	"os"
	"testing"
)

// RabbitMQ returns the URL of a broker that other tests may be using too.
func RabbitMQ(t testing.TB) string { return url(t, "AMQP_URL", "rabbitmq") }

// Postgres returns the URL of a database that other tests may be using too.
func Postgres(t testing.TB) string { return url(t, "POSTGRES_URL", "postgres") }

func url(t testing.TB, variable, script string) string {
	url := os.Getenv(variable)
	if url == "" {
		Lacks(t, "needs a server: export "+variable+"=$(scripts/"+script+" start)")
	}
	return url
}

// Lacks ends a test that needs something which the machine does not have.
func Lacks(t testing.TB, reason any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

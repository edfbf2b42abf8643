package memdriver_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/drivertest"
	"github.com/mq/mq/internal/memdriver"
)

func harness(cfg memdriver.Config) drivertest.Harness {
	var namespaces sync.Map
	broker := func(namespace string) *memdriver.Broker {
		b, _ := namespaces.LoadOrStore(namespace, memdriver.New(cfg))
		return b.(*memdriver.Broker)
	}
	return drivertest.Harness{
		Start: func(*testing.T) drivertest.Broker {
			return drivertest.Broker{Cut: func(namespace string) { broker(namespace).Cut() }}
		},
		Open: func(_ context.Context, _, namespace string) (driver.Driver, error) {
			return broker(namespace).Connect(), nil
		},
		Lease: cfg.Lease, MaxBody: cfg.MaxBody, Mandatory: true,
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	drivertest.Run(t, harness(memdriver.Config{Lease: 2 * time.Second, MaxBody: 1 << 20}))
}

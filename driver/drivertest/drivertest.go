// Package drivertest checks that a driver keeps the contract of package driver, and that the bus
// behaves on it as it does in memory.
//
//	var harness = drivertest.Harness{Start: startBroker, Open: open, Lease: 2 * time.Second}
//
//	func TestConformance(t *testing.T) { drivertest.Run(t, harness) }
//	func TestFaults(t *testing.T)      { drivertest.RunFaults(t, harness) }
package drivertest

import (
	"context"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
)

// A Harness says how to reach a driver, and what applies to it.
type Harness struct {
	// Start starts or finds the broker, once for each Run or RunFaults, and registers its cleanup.
	Start func(t *testing.T) Broker

	// Open connects to a namespace, whose name is up to 24 lower-case letters and digits. The url is
	// the broker's, perhaps with a proxy as its host. RunFaults also calls Open in other processes,
	// where Start has not run. If Open is nil, Run checks the in-memory bus.
	Open func(ctx context.Context, url, namespace string) (driver.Driver, error)

	// Options are given to every bus.
	Options []mq.Option

	// Lease is how long the broker keeps the messages and partitions of a consumer that has gone
	// silent, as Open sets it. Cases outlast it, so keep it to a few seconds. It is 0 if a session lasts
	// as long as its connection.
	Lease time.Duration
	// Mandatory is set if the driver honours Message.Mandatory. If not, it must refuse it.
	Mandatory bool
	// MaxBody is a size such that a larger body is refused and one of half the size is taken, or 0 if
	// the driver takes all that the bus does.
	MaxBody int
	// MaxUnacknowledged is the driver's documented limit on a consumer's unacknowledged messages of
	// one partition, or 0 if that is Queue.Capacity.
	MaxUnacknowledged int
}

// A Broker is a running broker or database.
type Broker struct {
	// URL is handed to Open. If it has a host and a port, connections are cut through a proxy.
	URL string

	// Cut, for a broker that is not reached by TCP, breaks the connections to a namespace. If there
	// is no way to cut, the cases that need one are skipped.
	Cut func(namespace string)
	// Restart stops the broker, and returns once it serves its stored data at the same URL again.
	// Only RunFaults calls it. It is nil if there is no server to restart.
	Restart func() error
	// Remove, unless nil, deletes what a namespace has left on the broker, after its case.
	Remove func(namespace string) error
}

// Run runs the conformance suite, each case as a subtest in a namespace of its own. The cases run
// side by side, whatever -parallel says, since they mostly wait.
func Run(t *testing.T, h Harness) {
	broker := h.start(t)
	var running errgroup.Group
	running.SetLimit(casesAtOnce)
	for _, c := range cases() {
		running.Go(func() error {
			t.Run(c.name, func(t *testing.T) { c.run(newWorld(t, h, broker)) })
			return nil
		})
	}
	_ = running.Wait() // failures go to t
}

const casesAtOnce = 6

func (h *Harness) start(t *testing.T) Broker {
	if h.Start == nil {
		return Broker{}
	}
	return h.Start(t)
}

type testCase struct {
	name string
	run  func(*world)
}

func cases() []testCase {
	return slices.Concat(recoveryCases, routingCases, orderCases, messageCases, letterCases, seamCases)
}

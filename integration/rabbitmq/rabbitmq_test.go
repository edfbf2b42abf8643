// Package rabbitmq_test tests the RabbitMQ driver on amqptest and, if AMQP_URL is set, on RabbitMQ.
package rabbitmq_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/amqptest"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/drivertest"
	"github.com/mq/mq/driver/rabbitmq"
	"github.com/mq/mq/internal/testenv"
)

// The driver's own figures, which these tests hold it to.
const (
	renewEvery   = 250 * time.Millisecond
	ackAfter     = 10 * time.Millisecond
	drainTimeout = 5 * time.Second
	checkEvery   = time.Second
	noticeWithin = 3 * checkEvery
	rebindEvery  = 15 * time.Second
	maxNacks     = 2
	trustedBody  = 64 << 10
	bufferBytes  = 64 << 20
)

func onBothBrokers(t *testing.T, test func(t *testing.T, url string)) {
	t.Run("amqptest", func(t *testing.T) { test(t, amqptest.NewServer(t).URL) })
	t.Run("RabbitMQ", func(t *testing.T) { test(t, testenv.RabbitMQ(t)) })
}

func onAllBrokers(t *testing.T, test func(t *testing.T, url string)) {
	onBothBrokers(t, test)
	t.Run("amqptest as 4.3", func(t *testing.T) { test(t, amqptest.NewServer(t, amqptest.AsRabbitMQ43()).URL) })
}

// groupsOpened maps a namespace to the set of its groups, which AMQP cannot list.
var groupsOpened sync.Map

type recording struct {
	driver.Driver
	driver.Redriver
	groups *sync.Map
}

func (r recording) Open(ctx context.Context, q driver.Queue) (driver.Consumer, error) {
	if !q.Private {
		r.groups.Store(q.Name, nil)
	}
	return r.Driver.Open(ctx, q)
}

func openRecording(ctx context.Context, url, name string, opts ...rabbitmq.Option) (driver.Driver, error) {
	d, err := rabbitmq.Open(ctx, url, append(opts, rabbitmq.WithNamespace(name))...)
	if err != nil {
		return nil, err
	}
	groups, _ := groupsOpened.LoadOrStore(name, new(sync.Map))
	return recording{d, d.(driver.Redriver), groups.(*sync.Map)}, nil
}

func removeNamespace(url, name string) error {
	groups, used := groupsOpened.Load(name)
	if !used {
		return nil
	}
	d, err := rabbitmq.Open(context.Background(), url, rabbitmq.WithNamespace(name))
	if err != nil {
		return err
	}
	defer d.Close()
	for group := range groups.(*sync.Map).Range {
		if err := d.Delete(context.Background(), group.(string)); err != nil && !errors.Is(err, driver.ErrNoQueue) {
			return err
		}
	}
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	_, err = ch.QueueDelete(name+":letters", false, false, false)
	for _, exchange := range []string{":topics", ":direct", ":backup"} {
		err = errors.Join(err, ch.ExchangeDelete(name+exchange, false, false))
	}
	return err
}

func harness(start func(*testing.T) drivertest.Broker) drivertest.Harness {
	open := func(ctx context.Context, url, name string) (driver.Driver, error) {
		return openRecording(ctx, url, name)
	}
	return drivertest.Harness{Start: start, Open: open, Mandatory: true, MaxBody: 16 << 20}
}

func TestConformance(t *testing.T) {
	onAllBrokers(t, func(t *testing.T, url string) {
		drivertest.Run(t, harness(func(*testing.T) drivertest.Broker {
			return drivertest.Broker{URL: url, Remove: func(name string) error { return removeNamespace(url, name) }}
		}))
	})
}

func TestFaultsOnAmqptest(t *testing.T) {
	drivertest.RunFaults(t, harness(func(t *testing.T) drivertest.Broker {
		server := amqptest.NewServer(t)
		return drivertest.Broker{URL: server.URL, Restart: func() error { server.Restart(); return nil }}
	}))
}

// TestFaultsOnRabbitMQ restarts its broker, and so runs one of its own, 20 ports above the shared one.
func TestFaultsOnRabbitMQ(t *testing.T) {
	shared, err := amqp.ParseURI(testenv.RabbitMQ(t))
	require.NoError(t, err)
	script := func(verb string) (url string, err error) {
		cmd := exec.Command("../../scripts/rabbitmq", verb)
		cmd.Env, cmd.Stderr = append(os.Environ(), fmt.Sprint("RMQ_PORT=", shared.Port+20)), os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("scripts/rabbitmq %s: %w", verb, err)
		}
		return strings.TrimSpace(string(out)), nil
	}
	drivertest.RunFaults(t, harness(func(t *testing.T) drivertest.Broker {
		url, err := script("start")
		require.NoError(t, err)
		t.Cleanup(func() {
			_, err := script("stop")
			assert.NoError(t, err)
		})
		return drivertest.Broker{URL: url, Restart: func() error { _, err := script("restart"); return err }}
	}))
}

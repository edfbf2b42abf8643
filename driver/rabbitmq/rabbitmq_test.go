package rabbitmq

import (
	"context"
	"crypto/rand"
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
)

// realBroker returns the URL of a RabbitMQ that other tests may be using too.
func realBroker(t *testing.T) string {
	url := os.Getenv("AMQP_URL")
	if url == "" {
		require.NotEqual(t, "true", os.Getenv("CI"), "CI must set AMQP_URL")
		t.Skip("needs RabbitMQ: export AMQP_URL=$(scripts/rabbitmq start)")
	}
	return url
}

func onBothBrokers(t *testing.T, test func(t *testing.T, url string)) {
	t.Run("amqptest", func(t *testing.T) { test(t, amqptest.NewServer(t).URL) })
	t.Run("RabbitMQ", func(t *testing.T) { test(t, realBroker(t)) })
}

// groupsOpened maps a namespace to the set of its groups, which AMQP cannot list.
var groupsOpened sync.Map

type recording struct {
	driver.Driver
	groups *sync.Map
}

func (r recording) Open(ctx context.Context, q driver.Queue) (driver.Consumer, error) {
	if !q.Private {
		r.groups.Store(q.Name, nil)
	}
	return r.Driver.Open(ctx, q)
}

func openRecording(ctx context.Context, url, name string) (driver.Driver, error) {
	d, err := Open(ctx, url, WithNamespace(name))
	groups, _ := groupsOpened.LoadOrStore(name, new(sync.Map))
	return recording{d, groups.(*sync.Map)}, err
}

func removeNamespace(url, name string) error {
	groups, used := groupsOpened.Load(name)
	if !used {
		return nil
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
	n := namespace(name)
	_, err = ch.QueueDelete(n.letters(), false, false, false)
	for queue := range groups.(*sync.Map).Range {
		err = errors.Join(err, n.group(queue.(string)).delete(ch))
	}
	return errors.Join(err, ch.ExchangeDelete(n.topics(), false, false), ch.ExchangeDelete(n.direct(), false, false))
}

func harness(start func(*testing.T) drivertest.Broker) drivertest.Harness {
	return drivertest.Harness{Start: start, Open: openRecording, Mandatory: true, MaxBody: 16 << 20}
}

func TestConformance(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, url string) {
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

// TestFaultsOnRabbitMQ restarts its broker, and so runs one of its own.
func TestFaultsOnRabbitMQ(t *testing.T) {
	script := func(verb string) (url string, err error) {
		cmd := exec.Command("../../scripts/rabbitmq", verb)
		cmd.Env, cmd.Stderr = append(os.Environ(), "RMQ_PORT=5695"), os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("scripts/rabbitmq %s: %w", verb, err)
		}
		return strings.TrimSpace(string(out)), nil
	}
	drivertest.RunFaults(t, harness(func(t *testing.T) drivertest.Broker {
		realBroker(t)
		url, err := script("start")
		require.NoError(t, err)
		t.Cleanup(func() {
			_, err := script("stop")
			assert.NoError(t, err)
		})
		return drivertest.Broker{URL: url, Restart: func() error { _, err := script("restart"); return err }}
	}))
}

// A site is a namespace for one test.
type site struct {
	*testing.T
	ctx       context.Context
	url, name string
}

func newSite(t *testing.T, url string) site {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	s := site{t, ctx, url, "t" + rand.Text()}
	t.Cleanup(func() {
		cancel()
		assert.NoError(t, removeNamespace(url, s.name))
	})
	return s
}

func (s site) driver() driver.Driver {
	d, err := openRecording(s.ctx, s.url, s.name)
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, d.Close()) })
	return d
}

// consumer opens the group g, which takes all topics.
func (s site) consumer(d driver.Driver, partitions, window int) driver.Consumer {
	c, err := d.Open(s.ctx, driver.Queue{Name: "g", Patterns: []string{"#"}, Partitions: partitions, Window: window, Capacity: 1 << 16})
	require.NoError(s, err)
	return c
}

func (s site) receive(c driver.Consumer, n int) (got []driver.Delivery) {
	for len(got) < n {
		more, err := c.Receive(s.ctx, n-len(got))
		require.NoError(s, err, "after %d of %d messages", len(got), n)
		got = append(got, more...)
	}
	return got
}

// bareChannel is what a program that knows nothing of mq would use.
func (s site) bareChannel() *amqp.Channel {
	conn, err := amqp.Dial(s.url)
	require.NoError(s, err)
	s.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	require.NoError(s, err)
	return ch
}

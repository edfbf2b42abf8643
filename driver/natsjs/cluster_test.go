package natsjs_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver/natsjs"
)

func startCluster(t *testing.T) (brokers []*broker, url string) {
	var ports []int
	var routes, urls []string
	for range 3 {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		ports, routes = append(ports, l.Addr().(*net.TCPAddr).Port), append(routes, "nats://"+l.Addr().String())
		require.NoError(t, l.Close())
	}
	for i, port := range ports {
		b := startBroker(t, server.Options{
			ServerName: fmt.Sprint("n", i), Routes: server.RoutesFromStr(strings.Join(routes, ",")),
			Cluster: server.ClusterOpts{Name: "c", Host: "127.0.0.1", Port: port},
		})
		brokers, urls = append(brokers, b), append(urls, b.ClientURL())
	}
	require.Eventually(t, func() bool {
		return slices.ContainsFunc(brokers, func(b *broker) bool { return b.JetStreamIsLeader() && len(b.JetStreamClusterPeers()) == 3 })
	}, patience, poll)
	return brokers, strings.Join(urls, ",")
}

func TestAClusterKeepsOrderThroughAHandoverAndTheLossOfItsLeader(t *testing.T) {
	t.Parallel()
	brokers, url := startCluster(t)
	got, publisher := make(chan int, 1<<12), bus(t, url, natsjs.WithReplicas(3))
	join := func(limit int) *mq.MQ {
		m := bus(t, url)
		_, err := m.Subscribe("t", func(n int) error {
			if n >= limit {
				return mq.Defer(patience)
			}
			got <- n
			return nil
		}, mq.WithGroup("g"))
		require.NoError(t, err)
		return m
	}
	published, handled := 0, 0
	publishUpTo := func(n int) {
		for ; published < n; published++ {
			require.NoError(t, publisher.Publish("t", published, mq.WithKey("k")))
		}
	}
	handleUpTo := func(n int) {
		for handled < n {
			v := next(t, got)
			require.LessOrEqual(t, v, handled, "it overtook another")
			handled = max(handled, v+1)
		}
	}

	first := join(20)
	publishUpTo(50)
	handleUpTo(20)
	require.NoError(t, first.Close())
	second := join(100)
	handleUpTo(50)
	assert.Empty(t, got)

	leader := slices.IndexFunc(brokers, func(b *broker) bool { return b.JetStreamIsConsumerLeader("$G", "mq_messages", "g_0") })
	require.GreaterOrEqual(t, leader, 0)
	brokers[leader].stop()
	publishUpTo(100)
	handleUpTo(100)
	require.NoError(t, second.Close())
}

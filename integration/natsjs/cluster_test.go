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

func startCluster(t *testing.T, size int, config string) (brokers []*broker, url string) {
	var ports []int
	var routes, urls []string
	for range size {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		ports, routes = append(ports, l.Addr().(*net.TCPAddr).Port), append(routes, "nats://"+l.Addr().String())
		require.NoError(t, l.Close())
	}
	for i, port := range ports {
		options := parseConfig(t, config)
		options.ServerName, options.Routes = fmt.Sprint("n", i), server.RoutesFromStr(strings.Join(routes, ","))
		options.Cluster = server.ClusterOpts{Name: "c", Host: "127.0.0.1", Port: port}
		b := startBroker(t, options)
		brokers, urls = append(brokers, b), append(urls, b.ClientURL())
	}
	require.Eventually(t, func() bool {
		return slices.ContainsFunc(brokers, func(b *broker) bool { return b.JetStreamIsLeader() && len(b.JetStreamClusterPeers()) == size })
	}, patience, poll)
	return brokers, strings.Join(urls, ",")
}

func TestAClusterKeepsOrderThroughAHandoverAndTheLossOfItsLeader(t *testing.T) {
	t.Parallel()
	brokers, url := startCluster(t, 3, "")
	got, publisher := make(chan int, 1<<12), bus(t, url)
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

func TestAPrivateQueueOutlastsItsLeader(t *testing.T) {
	t.Parallel()
	brokers, _ := startCluster(t, 3, "")
	// The client's server must stay up, so it has to be one that does not lead the queue.
	q, js := queue("q"), brokers[0].client(t)
	q.Private = true
	openConsumer(t, open(t, brokers[0].ClientURL(), natsjs.WithLease(patience)), q)
	info, err := js.Consumer(soon(t), "mq_messages", "q_0")
	require.NoError(t, err)
	leader := slices.IndexFunc(brokers, func(b *broker) bool { return b.Name() == info.CachedInfo().Cluster.Leader })
	d := open(t, brokers[(leader+1)%3].ClientURL())
	c := openConsumer(t, d, q)
	require.NoError(t, d.Publish(soon(t), numbered(2000, 0)))

	got := receive(t, c, 1000)
	brokers[leader].stop()
	for i, id := range ids(append(got, receive(t, c, 1000)...)) {
		require.Equal(t, fmt.Sprint(i), id)
	}
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	replicas := func(b *broker, namespace string) (counts []int) {
		for _, name := range streamNames {
			counts = append(counts, streamInfo(t, b.client(t), strings.Replace(name, "mq", namespace, 1)).Config.Replicas)
		}
		return counts
	}
	brokers, url := startCluster(t, 3, account("max_file: 64MB, max_bytes_required: true"))
	open(t, brokers[0].ClientURL())
	assert.Equal(t, []int{3, 3, 3}, replicas(brokers[0], "mq"), "although the URL names one server")

	open(t, url, natsjs.WithNamespace("single"), natsjs.WithReplicas(1))
	require.NoError(t, brokers[0].client(t).DeleteStream(soon(t), "single_letters"))
	works(t, bus(t, url, natsjs.WithNamespace("single")))
	assert.Equal(t, []int{1, 1, 1}, replicas(brokers[0], "single"), "a namespace keeps its number")

	brokers, url = startCluster(t, 2, "")
	works(t, bus(t, url))
	assert.Equal(t, []int{1, 1, 1}, replicas(brokers[0], "mq"))
}

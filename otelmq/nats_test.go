package otelmq_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver/natsjs"
)

func TestJourneyOverNATS(t *testing.T) {
	broker, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoLog: true, NoSigs: true,
	})
	require.NoError(t, err)
	broker.Start()
	t.Cleanup(func() { broker.Shutdown(); broker.WaitForShutdown() })
	require.True(t, broker.ReadyForConnections(time.Minute))

	b := newBackend(t)
	connect := func() *mq.MQ {
		d, err := natsjs.Open(t.Context(), broker.ClientURL())
		require.NoError(t, err)
		return b.newBus(mq.WithDriver(d))
	}
	journey(t, b, connect(), connect())
}

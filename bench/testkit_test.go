package bench_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/mq/mq/mqtest"
)

type kitOrder struct{ ID int }

// BenchmarkTestKit times a whole small test: make a bus, subscribe, publish, wait for the message,
// and clean up.
func BenchmarkTestKit(b *testing.B) {
	run := func(name string, test func(*testing.B) kitOrder) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if got := test(b); got.ID != 7 {
					b.Fatalf("got order %d", got.ID)
				}
			}
		})
	}
	run("mqtest", testOnKit)
	run("nats-loopback", func(b *testing.B) kitOrder {
		return testOnNATS(b, &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT})
	})
	run("nats-in-process", func(b *testing.B) kitOrder {
		return testOnNATS(b, &server.Options{DontListen: true, NoSystemAccount: true})
	})
	store := b.TempDir()
	run("nats-jetstream", func(b *testing.B) kitOrder {
		return testOnNATS(b, &server.Options{DontListen: true, JetStream: true, StoreDir: store})
	})
}

func testOnKit(b *testing.B) (got kitOrder) {
	t := &oneTest{TB: b}
	bus := mqtest.New(t)
	defer t.cleanUp()

	_, err := bus.Subscribe("orders.*", func(o kitOrder) { got = o })
	succeed(b, err)
	succeed(b, bus.Publish("orders.paid", kitOrder{7}))
	bus.Settle()
	return got
}

func testOnNATS(b *testing.B, opts *server.Options) (got kitOrder) {
	opts.NoLog, opts.NoSigs = true, true
	s, err := server.NewServer(opts)
	succeed(b, err)
	s.Start()
	defer s.WaitForShutdown()
	defer s.Shutdown()
	if !s.ReadyForConnections(time.Minute) {
		b.Fatal("NATS did not start")
	}
	url, way := "", nats.InProcessServer(s)
	if !opts.DontListen {
		url, way = s.ClientURL(), nil
	}
	conn, err := nats.Connect(url, way, nats.NoReconnect())
	succeed(b, err)
	defer conn.Close()

	sub, err := subscribeOnNATS(conn, opts.JetStream)
	succeed(b, err)
	data, err := json.Marshal(kitOrder{7})
	succeed(b, err)
	succeed(b, conn.Publish("orders.paid", data))
	msg, err := sub.NextMsg(time.Minute)
	succeed(b, err)
	succeed(b, json.Unmarshal(msg.Data, &got))
	if opts.JetStream {
		succeed(b, msg.AckSync())
	}
	return got
}

// subscribeOnNATS may go through a stream in memory, which acknowledgements and retries need.
func subscribeOnNATS(conn *nats.Conn, stream bool) (*nats.Subscription, error) {
	if !stream {
		return conn.SubscribeSync("orders.*")
	}
	js, err := conn.JetStream()
	if err != nil {
		return nil, err
	}
	if _, err := js.AddStream(&nats.StreamConfig{Name: "orders", Subjects: []string{"orders.*"}, Storage: nats.MemoryStorage}); err != nil {
		return nil, err
	}
	return js.SubscribeSync("orders.*")
}

// succeed is require.NoError without its call of Helper, which would be timed.
func succeed(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}

// oneTest keeps the cleanup that would otherwise wait for the end of the benchmark.
type oneTest struct {
	testing.TB
	cleanUp func()
}

func (t *oneTest) Cleanup(f func()) { t.cleanUp = f }

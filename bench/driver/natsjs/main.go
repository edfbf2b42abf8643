// Bench times the bus on JetStream beside a hand-tuned loop on the bare client and Watermill's
// adapter, and prints a Markdown table of medians. It is a module of its own, so that the peers stay
// out of users' builds.
//
//	go run ./bench/driver/natsjs -rows 'publish|consume' -rounds 9
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/mq/mq/bench/internal/driverbench"
	"github.com/mq/mq/driver/natsjs"
)

type (
	row    = driverbench.Row
	order  = driverbench.Order
	client = driverbench.Client
)

const (
	topic, group = driverbench.Topic, driverbench.Group
	streamName   = "mq_messages"
	// In this row a batch need not be stored all or none, as Watermill's never is.
	partialBatches = "publish, partial batches of 256"
)

func main() { table().Main() }

func table() driverbench.Table {
	rows := []row{
		{Name: "publish, 1 publisher", Messages: 4000, Publishers: 1, Batch: 1},
		{Name: "publish, 64 publishers", Messages: 30000, Publishers: 64, Batch: 1},
		{Name: "publish, batches of 256", Messages: 2560, Publishers: 1, Batch: 256},
		{Name: partialBatches, Messages: 5120, Publishers: 1, Batch: 256},
		{Name: "consume a backlog", Messages: 50000, Batch: 256, Handlers: 1},
		{Name: "end to end, 64 publishers", Messages: 20000, Publishers: 64, Batch: 1, Handlers: 1},
		{Name: "end to end, batches of 256", Messages: 2560, Publishers: 1, Batch: 256, Handlers: 1},
	}
	for _, n := range []int{1, 20, 160, 1280} {
		name := fmt.Sprint("1-5 ms handlers, concurrency ", n)
		rows = append(rows, row{Name: name, Messages: min(120*n, 15000), Batch: 256, Handlers: n, Slow: true})
	}
	return driverbench.Table{
		Subject: contender("mq", openMQ),
		Peers:   []driverbench.Contender{contender("bare client", openBare), contender("Watermill", openWatermill)},
		Rows:    append(rows, driverbench.SizeRows()...), Rounds: 5,
	}
}

// contender gives each run a server of its own. A client has a stream on disk that keeps messages
// until they are acknowledged, and a durable consumer.
func contender(name string, open func(url string, partial bool) (client, error)) driverbench.Contender {
	return driverbench.Contender{Name: name, Run: func(ctx context.Context, r row) (time.Duration, error) {
		dir, err := os.MkdirTemp("", "natsjs-bench")
		if err != nil {
			return 0, err
		}
		defer os.RemoveAll(dir)
		s, err := server.NewServer(&server.Options{
			Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoLog: true, NoSigs: true, MaxPayload: 8 << 20,
		})
		if err != nil {
			return 0, err
		}
		s.Start()
		defer s.WaitForShutdown()
		defer s.Shutdown()
		if !s.ReadyForConnections(time.Minute) {
			return 0, errors.New("NATS did not start")
		}
		c, err := open(s.ClientURL(), r.Name == partialBatches || r.Publishers == 0)
		if err != nil {
			return 0, err
		}
		return r.Time(ctx, c, func() (bool, error) { return isEmpty(s) })
	}}
}

func openMQ(url string, partial bool) (client, error) {
	var opts []natsjs.Option
	if partial {
		opts = append(opts, natsjs.WithPartialBatches())
	}
	d, err := natsjs.Open(context.Background(), url, opts...)
	if err != nil {
		return nil, err
	}
	return driverbench.OpenBus(context.Background(), d)
}

// isEmpty reports whether the stream of orders holds none.
func isEmpty(s *server.Server) (bool, error) {
	info, err := s.Jsz(&server.JSzOptions{Accounts: true, Streams: true})
	if err != nil {
		return false, err
	}
	for _, account := range info.AccountDetails {
		for _, stream := range account.Streams {
			if stream.Name == streamName {
				return stream.State.Msgs == 0, nil
			}
		}
	}
	return false, errors.New("there is no stream")
}

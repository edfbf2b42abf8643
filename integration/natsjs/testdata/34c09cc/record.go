// Record prints layout.json: what the driver leaves on a server, as the plain client sees it. Build it
// against commit 34c09cc. The file stands for released data, so never record it with later code.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/natsjs"
)

type placed struct {
	Item string `json:"item"`
}

func (placed) MessageType() string { return "shop.Placed" }

var ctx = context.Background()

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func main() {
	dir := must(os.MkdirTemp("", "record"))
	defer os.RemoveAll(dir)
	s := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, MaxPayload: 4096}))
	s.Start()
	defer s.Shutdown()
	s.ReadyForConnections(time.Minute)
	use(s.ClientURL())
	dump(must(jetstream.New(must(nats.Connect(s.ClientURL())))))
}

func use(url string) {
	open := func() driver.Driver { return must(natsjs.Open(ctx, url, natsjs.WithLease(time.Second))) }
	m, inJSON := mq.NewMQ(mq.WithDriver(open())), mq.NewMQ(mq.WithDriver(open()), mq.WithCodec(mq.JSON))

	failing := mq.NewMQ(mq.WithDriver(open()))
	must(failing.Subscribe("refunds", func(placed) error { return mq.Reject(errors.New("no such order")) }, mq.WithGroup("Refunds EU")))
	for _, id := range []string{"redriven", "small"} {
		check(m.Publish("refunds", placed{id}, mq.WithID(id), mq.WithKey("k"), mq.WithHeader("note", "two\nlines")))
	}
	check(m.Publish("refunds", placed{strings.Repeat("x", 3850)}, mq.WithID("large"), mq.WithKey("k")))
	for len(must(m.ListDeadLetters(ctx, "", 0))) < 3 {
		time.Sleep(10 * time.Millisecond)
	}
	check(failing.Close())
	check(m.Redrive(ctx, must(m.ListDeadLetters(ctx, "", 1))...))

	check(m.DeclareGroup(ctx, "billing", "orders.#", mq.WithPartitions(2)))
	check(m.DeclareGroup(ctx, "mail", "orders.*", mq.WithPatterns("raw.#.end"), mq.WithUnordered()))
	check(m.DeclareGroup(ctx, "reminders", "remind"))
	crashing := open()
	must(crashing.Open(ctx, driver.Queue{Name: "private-A", Patterns: []string{"remind"}, Partitions: 1, Private: true}))
	check(m.Publish("orders.eu", placed{"tea"}, mq.WithID("1"), mq.WithKey("a"), mq.WithHeader("Nats-Rollup", "100%")))
	check(inJSON.Publish("orders.eu", placed{"pot"}, mq.WithID("2"), mq.WithKey("a")))
	check(m.Publish("orders..new york", placed{"cup"}, mq.WithID("3"), mq.WithKey("d")))
	check(m.Publish("raw.a.end", []byte{0, 255}, mq.WithID("4")))
	check(m.Publish("raw.end", "café", mq.WithID("5")))
	check(m.Publish("remind", "far off", mq.WithID("6"), mq.WithDelay(100*365*24*time.Hour)))
	check(m.Publish("remind", "overdue", mq.WithID("7"), mq.WithDelay(time.Second)))

	// A member dies with its seat in the roster and three messages unacknowledged.
	c := must(crashing.Open(ctx, driver.Queue{Name: "billing", Patterns: []string{"orders.#"}, Partitions: 2, Window: 16}))
	for received := 0; received < 3; {
		received += len(must(c.Receive(ctx, 3)))
	}
	check(errors.Join(crashing.Close(), m.Close(), inJSON.Close()))
}

func dump(js jetstream.JetStream) {
	type consumer struct {
		Config         jetstream.ConsumerConfig
		Unacknowledged int
	}
	type message struct {
		Subject string
		Header  nats.Header
		Data    []byte
	}
	var layout [3]struct {
		Config    jetstream.StreamConfig
		Consumers []consumer
		Messages  []message
	}
	for i, name := range []string{"mq_messages", "mq_letters", "KV_mq_rosters"} {
		stream, out := must(js.Stream(ctx, name)), &layout[i]
		out.Config = stream.CachedInfo().Config
		for info := range stream.ListConsumers(ctx).Info() {
			out.Consumers = append(out.Consumers, consumer{info.Config, info.NumAckPending})
		}
		for sequence := range stream.CachedInfo().State.LastSeq {
			if msg, err := stream.GetMsg(ctx, sequence+1); !errors.Is(err, jetstream.ErrMsgNotFound) {
				check(err)
				for _, added := range []string{"Nats-Stream", "Nats-Subject", "Nats-Sequence", "Nats-Time-Stamp"} { // by a direct get
					msg.Header.Del(added)
				}
				out.Messages = append(out.Messages, message{msg.Subject, msg.Header, msg.Data})
			}
		}
	}
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "\t")
	out.SetEscapeHTML(false)
	check(out.Encode(layout))
}

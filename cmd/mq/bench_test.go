package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq/internal/rounds"
)

// Each benchmark measures both sides of its ratio in turn, once per iteration, and reports medians:
//
//	go test -run '^$' -bench . -benchtime 7x

const (
	connections = 100
	perRound    = 20_000 // messages
)

var payload = strings.Repeat("x", 100)

// serveNothing is the baseline: a net/http handler that does nothing.
func serveNothing() {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		fmt.Printf("http://%s\n", l.Addr())
		err = http.Serve(l, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	}
	fmt.Fprintln(os.Stderr, err)
}

func (p *process) dialAll(b *testing.B) []*client {
	clients := make([]*client, connections)
	for i := range clients {
		clients[i] = p.dial(b)
	}
	return clients
}

// rate has the clients repeat step until it has moved perRound messages, and returns how many that is a second.
func rate(b *testing.B, clients []*client, step func(*client) (moved int, err error)) float64 {
	var total atomic.Int64
	var all errgroup.Group
	start := time.Now()
	for _, c := range clients {
		all.Go(func() error {
			for total.Load() < perRound {
				moved, err := step(c)
				if err != nil {
					return err
				}
				total.Add(int64(moved))
			}
			return nil
		})
	}
	require.NoError(b, all.Wait())
	return float64(total.Load()) / time.Since(start).Seconds()
}

func publishOne(c *client) (int, error) { return 1, c.publish(payload) }

// roundTrip publishes ten messages, and reads and acknowledges as many, each in a request of its own
// but for the read.
func roundTrip(c *client) (int, error) {
	const n = 10
	for range n {
		if err := c.publish(payload); err != nil {
			return 0, err
		}
	}
	for left := n; left > 0; {
		msgs, err := c.read(fmt.Sprint("timeout=5s&limit=", left))
		if err != nil {
			return 0, err
		}
		for _, m := range msgs {
			if err := c.ack(m); err != nil {
				return 0, err
			}
		}
		left -= len(msgs)
	}
	return n, nil
}

// compare reports the medians of two measures, and of the first over the second.
func compare(b *testing.B, unit, baseUnit string, measure, base func() float64) {
	samples := rounds.Measure(b.Loop, base, measure)
	bases, values := samples[0], samples[1]
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rounds.Median(values), unit)
	b.ReportMetric(rounds.Median(bases), baseUnit)
	b.ReportMetric(rounds.MedianRatio(values, bases), "ratio")
}

func benchmarkRate(b *testing.B, step func(*client) (int, error)) {
	idle, clients := launch(b, "idle", "").dialAll(b), startService(b, b.TempDir()).dialAll(b)
	clients[0].createTopic(b)
	compare(b, "msgs/s", "idle-requests/s",
		func() float64 { return rate(b, clients, step) },
		func() float64 { return rate(b, idle, publishOne) })
}

func BenchmarkPublish(b *testing.B)        { benchmarkRate(b, publishOne) }
func BenchmarkPublishReadAck(b *testing.B) { benchmarkRate(b, roundTrip) }

// medianTime returns the median of the microseconds that f reports.
func medianTime(b *testing.B, n int, f func() (time.Duration, error)) float64 {
	times := make([]float64, n)
	for i := range times {
		took, err := f()
		require.NoError(b, err)
		times[i] = float64(took) / float64(time.Microsecond)
	}
	return rounds.Median(times)
}

// BenchmarkWake times from the start of a publish to the reply of a waiting read. A commit's time
// is that of a lone publish, less that of a request that does nothing.
func BenchmarkWake(b *testing.B) {
	p := startService(b, b.TempDir())
	reader, publisher, idle := p.dial(b), p.dial(b), launch(b, "idle", "").dial(b)
	publisher.createTopic(b)
	publisher.must(b, "POST /topics", `{"name":"unread","subscribers":[{"name":"s"}]}`)

	const pause = time.Millisecond // for the read to arrive and wait
	request := func(c *client) func() (time.Duration, error) {
		return func() (time.Duration, error) {
			time.Sleep(pause)
			start := time.Now()
			_, err := c.do("POST /topics/unread/messages", `{"message":"`+payload+`"}`)
			return time.Since(start), err
		}
	}
	wake := func() (time.Duration, error) {
		_, err := reader.conn.Write(reader.format("GET "+subscriber+"?timeout=5s", ""))
		require.NoError(b, err)
		time.Sleep(pause)
		start := time.Now()
		require.NoError(b, publisher.publish(payload))
		msgs, err := dataOf[message](reader.reply())
		took := time.Since(start)
		require.NoError(b, err)
		require.Len(b, msgs, 1)
		return took, reader.ack(msgs[0])
	}
	compare(b, "wake-µs", "commit-µs",
		func() float64 { return medianTime(b, 100, wake) },
		func() float64 { return medianTime(b, 100, request(publisher)) - medianTime(b, 100, request(idle)) })
}

// BenchmarkReadWithABacklog compares the mean time of a read, which includes the fetches that some
// reads wait for. Each thousand that is read is acknowledged and replaced, off the clock.
func BenchmarkReadWithABacklog(b *testing.B) {
	const thousand = 1000
	batch := "[" + strings.Repeat(`{"message":"`+payload+`"},`, thousand-1) + `{"message":"` + payload + `"}]`
	withBacklog := func(thousands int) func() float64 {
		clients := startService(b, b.TempDir()).dialAll(b)
		c := clients[0]
		c.createTopic(b)
		for range thousands {
			c.must(b, "POST "+messages+"/batch", batch)
		}
		return func() float64 {
			const passes = 5
			var took time.Duration
			for range passes {
				var leased []message
				start := time.Now()
				for len(leased) < thousand {
					msgs, err := c.read(fmt.Sprint("timeout=5s&limit=", min(10, thousand-len(leased))))
					require.NoError(b, err)
					leased = append(leased, msgs...)
				}
				took += time.Since(start)
				c.must(b, "POST "+messages+"/batch", batch)
				ackAll(b, clients, leased)
			}
			return float64(took.Microseconds()) / (passes * thousand / 10)
		}
	}
	compare(b, "million-µs", "thousand-µs", withBacklog(thousand), withBacklog(1))
}

func ackAll(b *testing.B, clients []*client, msgs []message) {
	var all errgroup.Group
	for i, c := range clients {
		all.Go(func() (err error) {
			for j := i; j < len(msgs) && err == nil; j += len(clients) {
				err = c.ack(msgs[j])
			}
			return err
		})
	}
	require.NoError(b, all.Wait())
}

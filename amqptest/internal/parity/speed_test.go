package parity

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/amqptest"
	"github.com/mq/mq/internal/rounds"
)

// BenchmarkBesideRabbitMQ reports medians for both servers. To time RabbitMQ's start it runs one
// of its own, on RMQ_PORT. Each iteration moves messages through both, in turn.
func BenchmarkBesideRabbitMQ(b *testing.B) {
	if os.Getenv("RMQ_PORT") == "" {
		b.Skip("set RMQ_PORT to a free port, for scripts/rabbitmq")
	}
	var url string
	var ourStarts []float64
	theirStart := timeToConnect(b, func() string {
		url = rabbitScript(b, "start")
		b.Cleanup(func() { rabbitScript(b, "stop") })
		return url
	})
	for range 101 {
		ourStarts = append(ourStarts, timeToConnect(b, func() string { return amqptest.NewServer(b).URL }))
	}
	rates := rounds.Measure(b.Loop,
		func() float64 { return messagesPerSecond(b, amqptest.NewServer(b).URL) },
		func() float64 { return messagesPerSecond(b, url) })
	ourStart, ourRate, theirRate := rounds.Median(ourStarts), rounds.Median(rates[0]), rounds.Median(rates[1])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ourStarts[0]*1e3, "first-start-ms")
	b.ReportMetric(ourStart*1e3, "start-ms")
	b.ReportMetric(theirStart*1e3, "rabbitmq-start-ms")
	b.ReportMetric(theirStart/ourStart, "start-ratio")
	b.ReportMetric(ourRate, "msgs/s")
	b.ReportMetric(theirRate, "rabbitmq-msgs/s")
	b.ReportMetric(ourRate/theirRate, "rate-ratio")
}

func rabbitScript(b *testing.B, command string) string {
	cmd := exec.Command("../../../scripts/rabbitmq", command)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	require.NoError(b, err)
	return strings.TrimSpace(string(output))
}

// timeToConnect returns the seconds from starting a server to the end of a client's handshake.
func timeToConnect(b *testing.B, start func() (url string)) float64 {
	begun := time.Now()
	conn, err := amqp.Dial(start())
	require.NoError(b, err)
	defer conn.Close()
	return time.Since(begun).Seconds()
}

// messagesPerSecond sends 100-byte messages from one connection to another, through a transient
// queue. The consumer acknowledges each one.
func messagesPerSecond(b *testing.B, url string) float64 {
	const messages = 50_000
	var channels [2]*amqp.Channel
	for i := range channels {
		conn, err := amqp.Dial(url)
		require.NoError(b, err)
		defer conn.Close()
		channels[i], err = conn.Channel()
		require.NoError(b, err)
	}
	publisher, consumer := channels[0], channels[1]
	q, err := consumer.QueueDeclare("", false, false, true, false, nil)
	require.NoError(b, err)
	require.NoError(b, consumer.Qos(1000, 0, false))
	deliveries, err := consumer.Consume(q.Name, "", false, false, false, false, nil)
	require.NoError(b, err)

	begun, published := time.Now(), make(chan error, 1)
	go func() {
		var err error
		message := amqp.Publishing{Body: make([]byte, 100)}
		for i := 0; i < messages && err == nil; i++ {
			err = publisher.Publish("", q.Name, false, false, message)
		}
		published <- err
	}()
	for range messages {
		if err := (<-deliveries).Ack(false); err != nil {
			b.Fatal(err)
		}
	}
	require.NoError(b, <-published)
	return messages / time.Since(begun).Seconds()
}

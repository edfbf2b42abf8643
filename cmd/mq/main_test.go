package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/anydriver"
)

type result struct {
	code           int
	stdout, stderr string
}

func execute(t *testing.T, stdin string, args ...string) result {
	return executeOn(t, strings.NewReader(stdin), args...)
}

func executeOn(t *testing.T, stdin io.Reader, args ...string) result {
	var stdout, stderr strings.Builder
	code := run(t.Context(), append([]string{"mq"}, args...), stdin, &stdout, &stderr)
	return result{code, stdout.String(), stderr.String()}
}

func succeed(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	r := execute(t, stdin, args...)
	require.Zero(t, r.code, r.stderr)
	return r.stdout
}

// background starts a command, and returns the lines of both its outputs, and a way to interrupt it.
func background(t *testing.T, args ...string) (lines *bufio.Scanner, interrupt func()) {
	ctx, interrupt := context.WithCancel(t.Context())
	output, input := io.Pipe()
	code := make(chan int)
	go func() {
		ended := run(ctx, append([]string{"mq"}, args...), nil, input, input)
		input.Close()
		code <- ended
	}()
	t.Cleanup(func() {
		output.Close()
		assert.Zero(t, <-code, args)
	})
	return bufio.NewScanner(output), interrupt
}

func nextLine(t *testing.T, lines *bufio.Scanner) string {
	t.Helper()
	require.True(t, lines.Scan())
	return lines.Text()
}

func decodeLines[T any](t *testing.T, text string) (all []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var v T
		require.NoError(t, json.Unmarshal([]byte(line), &v), line)
		all = append(all, v)
	}
	return all
}

func newDatabase(t *testing.T) string { return "sqlite:" + filepath.Join(t.TempDir(), "mq.db") }

func newNATS(t *testing.T) string {
	broker, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoLog: true, NoSigs: true,
	})
	require.NoError(t, err)
	broker.Start()
	t.Cleanup(func() { broker.Shutdown(); broker.WaitForShutdown() })
	require.True(t, broker.ReadyForConnections(time.Minute))
	return broker.ClientURL()
}

// onEachDriver runs a test on each driver, with a server in this process where it needs one.
func onEachDriver(t *testing.T, test func(t *testing.T, url string)) {
	t.Run("sqlite", func(t *testing.T) { test(t, newDatabase(t)) })
	t.Run("nats", func(t *testing.T) { test(t, newNATS(t)) })
	t.Run("mq amqp", func(t *testing.T) {
		lines, _ := background(t, "amqp", "-listen", "127.0.0.1:0")
		test(t, decodeLines[urlLine](t, nextLine(t, lines))[0].URL)
	})
}

func busOn(t *testing.T, url string, opts ...mq.Option) *mq.MQ {
	d, err := anydriver.Open(t.Context(), url)
	require.NoError(t, err)
	bus := mq.NewMQ(append(opts, mq.WithDriver(d), mq.WithLogger(slog.New(slog.DiscardHandler)))...)
	t.Cleanup(func() { assert.NoError(t, bus.Close()) })
	return bus
}

func TestHelp(t *testing.T) {
	for _, command := range []string{"", "serve", "publish", "tail", "amqp", "dead", "dead list", "dead redrive", "dead discard"} {
		help := succeed(t, "", append(strings.Fields(command), "-h")...)
		assert.Contains(t, help, strings.TrimSpace("mq "+command)+" - ")
		assert.NotContains(t, help, `\u00`)
	}
}

func TestExitCodes(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		args  string
		code  int
		cause string
	}{
		{"", 2, "give a command: serve"},
		{"sreve", 2, `no command "sreve"`},
		{"serve -port 1", 2, "not defined: -port"},
		{"serve now", 2, `unexpected argument "now"`},
		{"serve -listen 8080", 2, "missing port"},
		{"serve -listen :0", 2, "needs a token"},
		{"serve -config absent.yaml", 2, "absent.yaml"},
		{"serve -token-file /dev/null", 2, "16 or more"},
		{"serve -listen 127.0.0.1:0 -url mq.db", 2, `begins with "sqlite:"`},
		{"serve -listen 127.0.0.1:0 -url sqlite:absent/mq.db", 1, "no such file"},
		{"publish", 2, "give a topic"},
		{"publish -header a t x", 2, "NAME=VALUE"},
		{"publish -as-json t {", 2, "message 1: not JSON"},
		{"publish t a caf\xe9", 2, "message 2: not UTF-8"},
		{"publish -url mq.db t x", 2, "the URL must begin"},
		{"publish -mandatory t x", 1, "no such queue"},
		{"amqp -listen :0", 1, "loopback"},
		{"tail a b", 2, "one pattern"},
		{"dead", 2, "give a command: list"},
		{"dead list -url sqlite:typo%20.db", 1, `no database "typo .db"`},
		{"dead redrive -all -url sqlite:typo.db", 1, `no database "typo.db"`},
		{"dead discard", 2, "ids or -all"},
		{"dead discard -all -subscription=", 2, "empty"},
		{"dead redrive \x1b[2J", 1, `not found: "\x1b[2J"`},
	} {
		r := execute(t, "", strings.Fields(c.args)...)
		assert.Equal(t, c.code, r.code, c.args)
		assert.Contains(t, r.stderr, c.cause, c.args)
		assert.Empty(t, r.stdout, c.args)
	}
}

func TestPublishAndTail(t *testing.T) {
	onEachDriver(t, func(t *testing.T, url string) {
		lines, _ := background(t, "tail", "-url", url, "-n", "4", "a.*")
		require.Contains(t, nextLine(t, lines), "watching")

		succeed(t, "", "publish", "-url", url, "help", "unseen")
		ids := decodeLines[publishedLine](t, succeed(t, "", "publish", "-url", url, "-key", "k", "-header", "h=1,2", "a.b", "\x1b[2J\u009b"))
		assert.Equal(t, `{"id":"`+ids[0].ID+`","topic":"a.b","key":"k","headers":{"h":"1,2"},"value":"\u001b[2J\u009b"}`, nextLine(t, lines))

		ids = decodeLines[publishedLine](t, succeed(t, "\ufeffone\r\n\n \nthree\nfour", "publish", "-url", url, "a.c"))
		require.Len(t, ids, 4)
		for i, body := range []string{`"value":"one"`, `"value":" "`, `"value":"three"`} {
			assert.Equal(t, `{"id":"`+ids[i].ID+`","topic":"a.c",`+body+`}`, nextLine(t, lines))
		}
		assert.False(t, lines.Scan(), lines.Text())
	})
}

func TestTailReadsEachEncoding(t *testing.T) {
	onEachDriver(t, func(t *testing.T, url string) {
		lines, _ := background(t, "tail", "-url", url, "-n", "3", "#")
		nextLine(t, lines)
		d, err := anydriver.Open(t.Context(), url)
		require.NoError(t, err)
		defer d.Close()
		for contentType, value := range map[string]string{"": `"7"`, "application/json": `7`, "application/msgpack": `55`} {
			require.NoError(t, d.Publish(t.Context(), []driver.Message{{ID: "1", Topic: "t", ContentType: contentType, Body: []byte("7")}}))
			assert.Equal(t, `{"id":"1","topic":"t","value":`+value+`}`, nextLine(t, lines))
		}
	})
}

func TestAnInterruptEndsTail(t *testing.T) {
	lines, interrupt := background(t, "tail", "-url", newDatabase(t), "#")
	nextLine(t, lines)
	interrupt()
	assert.False(t, lines.Scan(), lines.Text())
}

type order struct{ ID int }

func TestDeadLetters(t *testing.T) {
	onEachDriver(t, func(t *testing.T, url string) {
		bus := busOn(t, url)
		died := make(chan struct{}, 3)
		orders, err := mq.Topic[order]("orders").Pull(bus, mq.WithGroup("g"), mq.WithObserver(func(e mq.Event) {
			if e.Kind == mq.EventDeadLettered {
				died <- struct{}{}
			}
		}))
		require.NoError(t, err)
		next := func() *mq.Delivery[order] {
			got, err := orders.Receive(t.Context(), 1)
			require.NoError(t, err)
			return got[0]
		}
		for i, id := range []string{"a", "b", "c"} {
			require.NoError(t, bus.Publish("orders", order{i}, mq.WithID(id)))
			require.NoError(t, next().Nack(mq.Reject(errors.New("no address"))))
			<-died
		}
		dead := func(args ...string) string {
			return succeed(t, "", append([]string{"dead", args[0], "-url", url}, args[1:]...)...)
		}

		listed := decodeLines[letterLine](t, dead("list"))
		require.Len(t, listed, 3)
		assert.Equal(t, letterLine{
			messageLine{ID: "b", Topic: "orders", Type: "main.order", Value: []byte(`{"ID":1}`)}, "g", mq.ReasonRejected, "no address", 1, listed[1].At,
		}, listed[1])

		assert.JSONEq(t, `{"count":1}`, dead("redrive", "b"))
		assert.Equal(t, order{1}, next().Value)
		assert.JSONEq(t, `{"count":0}`, dead("discard", "-all", "-subscription", "another"))
		assert.JSONEq(t, `{"count":2}`, dead("discard", "-all"))
		assert.Empty(t, dead("list"))
	})
}

func TestRedriveSkipsTheLettersOfAnEndedSubscription(t *testing.T) {
	onEachDriver(t, func(t *testing.T, url string) {
		bus := busOn(t, url)
		live, err := mq.Topic[string]("t").Pull(bus, mq.WithGroup("live"))
		require.NoError(t, err)
		d, err := anydriver.Open(t.Context(), url)
		require.NoError(t, err)
		defer d.Close()
		for i, group := range []string{"live", "ended", "live", "ended"} {
			id := strconv.Itoa(i)
			require.NoError(t, d.Bury(t.Context(), driver.Letter{
				Message: driver.Message{ID: id, Topic: "t", Queue: group, ContentType: textContent, Body: []byte(id)},
				Ref:     id, Subscription: group, At: time.Now().Add(time.Duration(i-9) * time.Minute),
			}))
		}

		r := execute(t, "", "dead", "redrive", "-url", url, "-all")
		assert.Zero(t, r.code)
		assert.JSONEq(t, `{"count":2,"skipped":2}`, r.stdout)
		assert.Contains(t, r.stderr, `skipped 2 of the letters of "ended"`)
		assert.Len(t, decodeLines[letterLine](t, succeed(t, "", "dead", "list", "-url", url)), 2)
		assert.Equal(t, exitFailure, execute(t, "", "dead", "redrive", "-url", url, "1").code)

		require.NoError(t, bus.Publish("t", "last"))
		assert.Equal(t, []string{"0", "2"}, receiveUntil(t, live, "last"))
	})
}

// receiveUntil returns the values that come before last.
func receiveUntil[T comparable](t *testing.T, puller *mq.Puller[T], last T) (values []T) {
	for d := range puller.All(t.Context()) {
		require.NoError(t, d.Ack())
		if d.Value == last {
			break
		}
		values = append(values, d.Value)
	}
	return values
}

func TestALineForATerminal(t *testing.T) {
	meta := mq.Meta{Topic: "a\nb", Key: "k"}
	assert.Equal(t, `"a\nb" key="k" {"ID":7}`, lineOf(mq.Message[any]{Meta: meta, Value: order{7}}).String())
	assert.Equal(t, `"a\nb" key="k" "\xff"`, lineOf(mq.Message[any]{Meta: meta, Value: []byte{0xff}}).String())
	assert.Equal(t, []byte{0xff}, lineOf(mq.Message[any]{Value: []byte{0xff}}).Base64)
	assert.Equal(t, `"a\nb" key="k" "NaN"`, lineOf(mq.Message[any]{Meta: meta, Value: math.NaN()}).String())
}

package main

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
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

func newDatabase(t *testing.T) string { return "sqlite:" + filepath.Join(t.TempDir(), "mq.db") }

func busOn(t *testing.T, url string) *mq.MQ {
	d, err := anydriver.Open(t.Context(), url)
	require.NoError(t, err)
	bus := mq.NewMQ(mq.WithDriver(d), mq.WithLogger(slog.New(slog.DiscardHandler)))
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

func TestAnInterruptEndsTail(t *testing.T) {
	lines, interrupt := background(t, "tail", "-url", newDatabase(t), "#")
	nextLine(t, lines)
	interrupt()
	assert.False(t, lines.Scan(), lines.Text())
}

type order struct{ ID int }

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

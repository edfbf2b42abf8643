// Package command_test runs the mq binary on each driver, and checks the service's replies against
// its OpenAPI file.
package command_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver/anydriver"
	"github.com/mq/mq/integration/internal/natstest"
	"github.com/mq/mq/integration/internal/repo"
)

var (
	binary   string
	building sync.Once
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "mq-command")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "mq.exe") // the ending does no harm where it is not needed
	m.Run()
}

// command returns a call of mq, which it builds first, with the race detector if this test has that.
func command(t *testing.T, args ...string) *exec.Cmd {
	building.Do(func() {
		race := "-race=false"
		if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			race = "-race"
		}
		require.NoError(t, repo.Go(t, "build", race, "-o", binary, "./cmd/mq").Run())
	})
	cmd := exec.Command(binary, args...)
	cmd.Env = append(os.Environ(), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	return cmd
}

type result struct {
	code           int
	stdout, stderr string
}

func execute(t *testing.T, stdin string, args ...string) result {
	var stdout, stderr strings.Builder
	cmd := command(t, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		require.ErrorAs(t, err, new(*exec.ExitError))
	}
	return result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func succeed(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	r := execute(t, stdin, args...)
	require.Zero(t, r.code, r.stderr)
	return r.stdout
}

// background starts a command, and returns the lines of both its outputs. If the command is still
// running when the test ends, it is interrupted. Either way it must succeed.
func background(t *testing.T, args ...string) *bufio.Scanner {
	output, input := io.Pipe()
	cmd := command(t, args...)
	cmd.Stdout, cmd.Stderr = input, input
	require.NoError(t, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- errors.Join(cmd.Wait(), input.Close()) }()
	t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt) // it may have ended
		_, _ = io.Copy(t.Output(), output)
		assert.NoError(t, <-ended, args)
	})
	return bufio.NewScanner(output)
}

func nextLine(t *testing.T, lines *bufio.Scanner) string {
	t.Helper()
	require.True(t, lines.Scan())
	return lines.Text()
}

// A line has the fields of all the JSON lines that docs/command.md describes.
type line struct {
	URL, ID, Topic, Key, Type   string
	Headers                     map[string]string
	Value                       json.RawMessage
	Unrouted                    bool
	Subscription, Reason, Error string
	Attempts                    int
	At                          time.Time
}

func decodeLines(t *testing.T, text string) (all []line) {
	t.Helper()
	for one := range strings.Lines(text) {
		var l line
		decoder := json.NewDecoder(strings.NewReader(one))
		decoder.DisallowUnknownFields()
		require.NoError(t, decoder.Decode(&l), one)
		all = append(all, l)
	}
	return all
}

// onEachDriver runs a test on each driver, with a server of its own where it needs one.
func onEachDriver(t *testing.T, test func(t *testing.T, url string)) {
	t.Run("sqlite", func(t *testing.T) { test(t, "sqlite:"+filepath.Join(t.TempDir(), "mq.db")) })
	t.Run("nats", func(t *testing.T) { test(t, natstest.URL(t)) })
	t.Run("mq amqp", func(t *testing.T) {
		test(t, decodeLines(t, nextLine(t, background(t, "amqp", "-listen", "127.0.0.1:0")))[0].URL)
	})
}

func busOn(t *testing.T, url string, opts ...mq.Option) *mq.MQ {
	d, err := anydriver.Open(t.Context(), url)
	require.NoError(t, err)
	bus := mq.NewMQ(append(opts, mq.WithDriver(d), mq.WithLogger(slog.New(slog.DiscardHandler)))...)
	t.Cleanup(func() { assert.NoError(t, bus.Close()) })
	return bus
}

// beforeLast returns the texts that come before "last".
func beforeLast(t *testing.T, puller *mq.Puller[string]) (texts []string) {
	for !slices.Contains(texts, "last") {
		got, err := puller.Receive(t.Context(), 1)
		require.NoError(t, err)
		require.NoError(t, got[0].Ack())
		texts = append(texts, got[0].Value)
	}
	return texts[:len(texts)-1]
}

type order struct{ ID int }

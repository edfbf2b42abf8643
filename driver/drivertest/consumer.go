package drivertest

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
)

// roleVariable holds, in a consumer process, its role as JSON.
const roleVariable = "MQ_DRIVERTEST_CONSUMER"

type role struct {
	URL, Namespace, Journal string
	Number                  int
}

// A process is a consumer, as the fault test sees it.
type process struct {
	role  role
	cmd   *exec.Cmd
	stdin io.Closer
	wait  func() error
}

func startConsumer(t *testing.T, r role) *process {
	binary, err := os.Executable()
	require.NoError(t, err)
	encoded, err := json.Marshal(r)
	require.NoError(t, err)
	cmd := exec.Command(binary, "-test.run=^"+strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^")+"$")
	cmd.Env = append(os.Environ(), roleVariable+"="+string(encoded))
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	p := &process{r, cmd, stdin, sync.OnceValue(cmd.Wait)}
	t.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	_ = p.wait()
}

// stop has the consumer shut down, and returns an error if its test has failed.
func (p *process) stop() error {
	p.stdin.Close()
	defer time.AfterFunc(patience, p.kill).Stop()
	return p.wait()
}

func isPoison(s step) bool { return s.N%8 == 3 && strings.HasSuffix(s.Key, "13") }

// consume is a consumer process. It runs until its input ends, and so never outlives its parent.
func consume(t *testing.T, h Harness, encoded string) {
	var r role
	require.NoError(t, json.Unmarshal([]byte(encoded), &r))
	journal, err := os.OpenFile(r.Journal, os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	defer journal.Close()

	w := &world{T: t, Harness: h}
	handle := func(msg mq.Message[step]) error {
		time.Sleep(2 * time.Millisecond) // so that faults find work in flight
		if msg.Value.N%5 == 1 && msg.Attempt == 1 {
			return errAgain
		}
		assert.NoError(t, json.NewEncoder(journal).Encode(entry{msg.Value, r.Number}))
		if isPoison(msg.Value) {
			return mq.Reject(nil)
		}
		return nil
	}
	// The process may start in the middle of the next fault.
	var d driver.Driver
	w.until("the driver opens", func() bool {
		d, err = h.Open(w.ctx(), r.URL, r.Namespace)
		return err == nil
	})
	m := w.newBus(mq.WithDriver(d))
	w.until("the group is joined", func() bool {
		_, err := m.Subscribe(string(steps), handle, faultOptions...)
		return err == nil
	})
	_, _ = io.Copy(io.Discard, os.Stdin)
	assert.NoError(t, m.Close())
}

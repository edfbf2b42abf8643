package sqldb

import (
	"context"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/internal/testenv"
)

// A server is one that a script runs for a test, on a port of its own.
type server struct {
	t            *testing.T
	script, port string
	env          []string
	url          string
}

func newServer(t *testing.T, script, portVariable string, env ...string) *server {
	testenv.Postgres(t) // only where PostgreSQL is tested at all
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	_, port, _ := strings.Cut(free.Addr().String(), ":")
	s := &server{t: t, script: script, port: port, env: append(env, portVariable+"="+port)}
	t.Cleanup(func() { assert.NoError(t, s.run("stop")) })
	return s
}

// run keeps the URL that a command prints.
func (s *server) run(args ...string) error {
	cmd := exec.Command("../../scripts/"+s.script, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), s.env...), s.t.Output()
	out, err := cmd.Output()
	if len(out) > 0 {
		s.url = strings.TrimSpace(string(out))
	}
	return err
}

func newPostgres(t *testing.T) *server { return newServer(t, "postgres", "PG_PORT") }

// startPooler returns the URL of a PgBouncer that has so many connections to the server at target.
func startPooler(t *testing.T, target, connections string) string {
	_, onPath := exec.LookPath("pgbouncer")
	if _, debians := os.Stat("/usr/sbin/pgbouncer"); onPath != nil && debians != nil {
		testenv.Lacks(t, "install PgBouncer, as scripts/pgbouncer does")
	}
	s := newServer(t, "pgbouncer", "PGBOUNCER_PORT", "POSTGRES_URL="+target, "PGBOUNCER_POOL="+connections)
	require.NoError(t, s.run("start"))
	return s.url
}

// An endpoint is a cluster's address, which leads to one of its servers at a time.
type endpoint struct {
	url string

	mu   sync.Mutex
	to   *server
	live context.Context // of the connections since the last cut
	stop context.CancelFunc
}

func newEndpoint(t *testing.T, to *server) *endpoint {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	u, err := url.Parse(to.url)
	require.NoError(t, err)
	u.Host = listener.Addr().String()
	e := &endpoint{url: u.String(), to: to}
	e.live, e.stop = context.WithCancel(context.Background())
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go e.forward(client)
		}
	}()
	t.Cleanup(func() {
		listener.Close()
		e.cut()
	})
	return e
}

// point leaves the connections that are open as they are.
func (e *endpoint) point(to *server) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.to = to
}

func (e *endpoint) cut() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stop()
	e.live, e.stop = context.WithCancel(context.Background())
}

func (e *endpoint) forward(client net.Conn) {
	defer client.Close()
	e.mu.Lock()
	port, live := e.to.port, e.live
	e.mu.Unlock()
	server, err := net.Dial("tcp", "127.0.0.1:"+port)
	if err != nil {
		return
	}
	defer server.Close()
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(untilCut{to, live}, from) // however it ends, so does the connection
		to.Close()
	}
	defer context.AfterFunc(live, func() { client.Close() })()
	go pass(client, server)
	pass(server, client)
}

// untilCut passes nothing on once cut has returned.
type untilCut struct {
	io.Writer
	live context.Context
}

func (w untilCut) Write(p []byte) (int, error) {
	if err := w.live.Err(); err != nil {
		return 0, err
	}
	return w.Writer.Write(p)
}

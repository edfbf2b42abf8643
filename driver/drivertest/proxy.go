package drivertest

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// A proxy forwards TCP connections from a loopback port to a server, and can cut them.
type proxy struct {
	listener net.Listener
	target   string
	served   atomic.Int64 // bytes that the server has sent

	mu   sync.Mutex
	live context.Context // of the connections accepted since the last cut
	cut  context.CancelFunc
}

// newProxy starts a proxy to target, a host and port, which runs until the test ends.
func newProxy(t testing.TB, target string) *proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &proxy{listener: listener, target: target}
	p.live, p.cut = context.WithCancel(context.Background())

	var running sync.WaitGroup
	running.Go(func() {
		defer p.Cut()
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.mu.Lock()
			live := p.live
			p.mu.Unlock()
			running.Go(func() { p.forward(live, client) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return p
}

// Addr returns the host and port to connect to.
func (p *proxy) Addr() string { return p.listener.Addr().String() }

// Cut closes every open connection. New ones are forwarded as before.
func (p *proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	p.live, p.cut = context.WithCancel(context.Background())
}

func (p *proxy) forward(live context.Context, client net.Conn) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(live, "tcp", p.target)
	if err != nil {
		return
	}
	hangUp := func() {
		client.Close()
		server.Close()
	}
	defer context.AfterFunc(live, hangUp)()
	var directions sync.WaitGroup
	for to, from := range map[net.Conn]io.Reader{client: metered{server, &p.served}, server: client} {
		directions.Go(func() {
			_, _ = io.Copy(to, from) // however it ends, so does the connection
			hangUp()
		})
	}
	directions.Wait()
}

// metered adds up what is read.
type metered struct {
	io.Reader
	total *atomic.Int64
}

func (m metered) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.total.Add(int64(n))
	return n, err
}

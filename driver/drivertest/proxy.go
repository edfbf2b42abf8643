package drivertest

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Proxy forwards TCP connections from a loopback port to a server, and can cut them.
type Proxy struct {
	listener net.Listener
	target   string

	mu   sync.Mutex
	live context.Context // of the connections accepted since the last cut
	cut  context.CancelFunc
}

// NewProxy starts a proxy to target, a host and port, which runs until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &Proxy{listener: listener, target: target}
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
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut closes every open connection. New ones are forwarded as before.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	p.live, p.cut = context.WithCancel(context.Background())
}

func (p *Proxy) forward(live context.Context, client net.Conn) {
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
	for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
		directions.Go(func() {
			_, _ = io.Copy(ends[0], ends[1]) // however it ends, so does the connection
			hangUp()
		})
	}
	directions.Wait()
}

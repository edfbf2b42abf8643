package amqptest

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"sync"
)

// Dial connects to the server in memory, whatever network and address it is given. It fits
// the hook that clients offer:
//
//	amqp.DialConfig(srv.URL, amqp.Config{Dial: srv.Dial})
func (s *Server) Dial(_, _ string) (net.Conn, error) {
	client, server := net.Pipe()
	buffered := &readAhead{Conn: server, chunks: make(chan []byte, readAheadChunks), closed: make(chan struct{})}
	if !s.host.Serve(buffered) {
		return nil, fmt.Errorf("amqptest: dial: %w", net.ErrClosed)
	}
	go buffered.fill()
	return client, nil
}

const (
	readAheadChunks = 4096
	chunkSize       = 4096
)

// readAhead gives a pipe a receive buffer, as a socket has. Without one, a blocked publisher
// would stall in a write with its client's mutex held, and so freeze a synctest clock.
type readAhead struct {
	net.Conn
	chunks    chan []byte
	unread    []byte
	closed    chan struct{}
	closeOnce sync.Once
}

func (r *readAhead) fill() {
	defer close(r.chunks)
	buffer := make([]byte, chunkSize)
	for {
		n, err := r.Conn.Read(buffer)
		if err != nil {
			return
		}
		select {
		case r.chunks <- bytes.Clone(buffer[:n]):
		case <-r.closed:
			return
		}
	}
}

func (r *readAhead) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		chunk, open := <-r.chunks
		if !open {
			return 0, io.EOF
		}
		r.unread = chunk
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *readAhead) Close() error {
	r.closeOnce.Do(func() { close(r.closed) })
	return r.Conn.Close()
}

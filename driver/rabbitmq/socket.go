package rabbitmq

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"sync"
)

const (
	readBuffer = 64 << 10
	// writeBacklog is how many unsent bytes make publishers wait.
	writeBacklog = 256 << 10
	chunkSize    = 128 << 10
)

// chunks hold unsent bytes. One buffer would be copied again and again as a large message grew it.
var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// A socket writes in the background. The client flushes after every message, under a lock and with
// no way to give up; here that neither blocks nor costs a system call each time.
type socket struct {
	net.Conn
	reader *bufio.Reader
	paused sync.RWMutex // has a reader for each who wants nothing read

	mu     sync.Mutex // guards the rest, and is never held across a write to the network
	work   sync.Cond
	unsent [][]byte      // all but the last are full
	room   chan struct{} // made by those who wait for it, and closed once there is
	closed bool
}

// newSocket returns a socket whose flush must be run.
func newSocket(conn net.Conn) *socket {
	s := &socket{Conn: conn, reader: bufio.NewReaderSize(conn, readBuffer)}
	s.work.L = &s.mu
	return s
}

func (s *socket) Read(p []byte) (int, error) {
	s.paused.Lock()
	s.paused.Unlock() //nolint:staticcheck // taking the lock is the wait
	return s.reader.Read(p)
}

// pauseReading holds up the whole connection, so it must be brief.
func (s *socket) pauseReading() (resume func()) {
	s.paused.RLock()
	return s.paused.RUnlock
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, net.ErrClosed
	}
	for rest := p; len(rest) > 0; {
		if n := len(s.unsent); n == 0 || len(s.unsent[n-1]) == chunkSize {
			s.unsent = append(s.unsent, chunks.Get().(*[chunkSize]byte)[:0])
		}
		last := &s.unsent[len(s.unsent)-1]
		n := min(len(rest), chunkSize-len(*last))
		*last, rest = append(*last, rest[:n]...), rest[n:]
	}
	s.work.Signal()
	return len(p), nil
}

func (s *socket) Close() error {
	s.mu.Lock()
	s.closed = true
	s.work.Signal()
	s.mu.Unlock()
	return s.Conn.Close()
}

// awaitRoom waits while the broker is far behind in reading.
func (s *socket) awaitRoom(ctx context.Context) error {
	for {
		s.mu.Lock()
		if len(s.unsent)*chunkSize <= writeBacklog {
			s.mu.Unlock()
			return ctx.Err()
		}
		if s.room == nil {
			s.room = make(chan struct{})
		}
		room := s.room
		s.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
			return fmt.Errorf("waiting for the broker to read: %w", ctx.Err())
		}
	}
}

// flush sends what is written, until the socket closes.
func (s *socket) flush() {
	for batch, open := s.take(nil); open; batch, open = s.take(batch) {
		for _, chunk := range batch {
			if _, err := s.Conn.Write(chunk); err != nil {
				s.Close() // the client learns of it by reading
			}
			chunks.Put((*[chunkSize]byte)(chunk[:chunkSize]))
		}
		clear(batch)
	}
}

// take waits for unsent bytes, and leaves spare in their place.
func (s *socket) take(spare [][]byte) (batch [][]byte, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.unsent) == 0 && !s.closed {
		s.work.Wait()
	}
	batch, s.unsent = s.unsent, spare[:0]
	if s.room != nil {
		close(s.room)
		s.room = nil
	}
	return batch, !s.closed
}

package rabbitmq

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"fmt"
	"os"
	"sync"

	"github.com/mq/mq/driver"
)

// stashBytes is how many bytes of bodies a consumer keeps in memory for the bus to take.
const stashBytes = 64 << 20

// A stash bounds the memory of the deliveries that the bus has yet to take, by keeping the excess in
// files. Prefetch alone cannot: it counts messages, and what it has allowed for small ones may be
// spent on large ones. Giving those back would upset their order.
type stash struct {
	limit  int
	socket *socket // reads nothing while a file is written, or the client would pile up what comes

	mu       sync.Mutex
	inMemory int
	spilled  map[driver.Receipt]extent
	current  *spillFile // nil unless it takes more
}

// An extent is where a body is.
type extent struct {
	file         *spillFile
	offset, size int
}

func newStash(limit int, s *socket) *stash {
	return &stash{limit: limit, socket: s, spilled: make(map[driver.Receipt]extent)}
}

// put may take d's body away, until take.
func (s *stash) put(d *driver.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Without a disk, memory is the only place that loses nothing.
	if s.inMemory+len(d.Body) <= s.limit || len(d.Body) == 0 || s.spill(d) != nil {
		s.inMemory += len(d.Body)
	}
}

func (s *stash) spill(d *driver.Delivery) (err error) {
	defer s.socket.pauseReading()()
	if s.current == nil {
		if s.current, err = newSpillFile(); err != nil {
			return err
		}
	}
	at, err := s.current.add(d.Body)
	if err != nil {
		s.release(at)
		return err
	}
	s.spilled[d.Receipt], d.Body = at, nil
	if s.current.size >= s.limit { // so that the disk is freed as the bus goes on
		s.current = nil
	}
	return nil
}

// take undoes put.
func (s *stash) take(d *driver.Delivery) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at, spilled := s.remove(d); spilled {
		defer s.release(at)
		d.Body, err = at.read()
	}
	return err
}

// drop forgets deliveries that will not be taken.
func (s *stash) drop(deliveries ...driver.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range deliveries {
		if at, spilled := s.remove(&deliveries[i]); spilled {
			s.release(at)
		}
	}
}

// close removes all files.
func (s *stash) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, at := range s.spilled {
		s.release(at)
	}
	clear(s.spilled)
}

func (s *stash) remove(d *driver.Delivery) (at extent, spilled bool) {
	s.inMemory -= len(d.Body)
	at, spilled = s.spilled[d.Receipt]
	delete(s.spilled, d.Receipt)
	return at, spilled
}

func (s *stash) release(at extent) {
	if at.file.bodies--; at.file.bodies > 0 {
		return
	}
	at.file.close()
	if at.file == s.current {
		s.current = nil
	}
}

// A spillFile is a temporary file, under a key that never leaves the process.
type spillFile struct {
	file         *os.File
	named        bool // the system removes no open file
	cipher       cipher.AEAD
	size, bodies int
}

func newSpillFile() (*spillFile, error) {
	var key [16]byte
	rand.Read(key[:])
	block, err := aes.NewCipher(key[:])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp("", "mq-rabbitmq-")
	if err != nil {
		return nil, err
	}
	return &spillFile{file: file, named: os.Remove(file.Name()) != nil, cipher: aead}, nil
}

// add returns an extent that must be released, even with an error.
func (f *spillFile) add(body []byte) (extent, error) {
	sealed := f.cipher.Seal(nil, nil, body, nil)
	at := extent{f, f.size, len(sealed)}
	f.bodies++
	_, err := f.file.WriteAt(sealed, int64(at.offset))
	if err == nil {
		f.size += at.size
	}
	return at, err
}

func (at extent) read() (body []byte, err error) {
	body = make([]byte, at.size)
	if _, err = at.file.file.ReadAt(body, int64(at.offset)); err == nil {
		body, err = at.file.cipher.Open(body[:0], nil, body, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("reading a body back from its temporary file: %w", err)
	}
	return body, nil
}

func (f *spillFile) close() {
	f.file.Close()
	if f.named {
		os.Remove(f.file.Name())
	}
}

package rabbitmq

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/gob"
	"fmt"
	"os"
	"sync"

	"github.com/mq/mq/driver"
)

// bufferBytes is how many bytes of messages a consumer keeps in memory for the bus to take.
const bufferBytes = 64 << 20

// A spillBuffer bounds the memory of the deliveries that the bus has yet to take, by keeping the excess in
// files. Prefetch alone cannot: it counts messages, and what it has allowed for small ones may be
// spent on large ones. Giving those back would upset their order.
type spillBuffer struct {
	limit  int
	socket *socket // reads nothing while a file is written, or the client would buffer what comes

	mu       sync.Mutex // guards the rest, which all partitions of a consumer share
	inMemory int
	spilled  map[driver.Receipt]extent
	current  *spillFile // nil unless it takes more
}

// An extent is where a message is.
type extent struct {
	file         *spillFile
	offset, size int
}

func newSpillBuffer(limit int, s *socket) *spillBuffer {
	return &spillBuffer{limit: limit, socket: s, spilled: make(map[driver.Receipt]extent)}
}

// put may take d's message away, until take.
func (s *spillBuffer) put(d *driver.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Without a disk, memory is the only place that loses nothing.
	if size := d.Size(); s.inMemory+size <= s.limit || s.spill(d) != nil {
		s.inMemory += size
	}
}

func (s *spillBuffer) spill(d *driver.Delivery) (err error) {
	defer s.socket.pauseReading()()
	if s.current == nil {
		if s.current, err = newSpillFile(); err != nil {
			return err
		}
	}
	at, err := s.current.add(d.Message)
	if err != nil {
		s.release(at)
		return err
	}
	s.spilled[d.Receipt], d.Message = at, driver.Message{}
	if s.current.size >= s.limit { // so that the disk is freed as the bus goes on
		s.current = nil
	}
	return nil
}

// take undoes put.
func (s *spillBuffer) take(d *driver.Delivery) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at, spilled := s.remove(d); spilled {
		defer s.release(at)
		d.Message, err = at.read()
	}
	return err
}

// drop forgets deliveries that will not be taken.
func (s *spillBuffer) drop(deliveries ...driver.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range deliveries {
		if at, spilled := s.remove(&deliveries[i]); spilled {
			s.release(at)
		}
	}
}

// close removes all files.
func (s *spillBuffer) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, at := range s.spilled {
		s.release(at)
	}
	clear(s.spilled)
}

func (s *spillBuffer) remove(d *driver.Delivery) (at extent, spilled bool) {
	s.inMemory -= d.Size()
	at, spilled = s.spilled[d.Receipt]
	delete(s.spilled, d.Receipt)
	return at, spilled
}

func (s *spillBuffer) release(at extent) {
	if at.file.messages--; at.file.messages > 0 {
		return
	}
	at.file.close()
	if at.file == s.current {
		s.current = nil
	}
}

// A spillFile is a temporary file, under a key that never leaves the process.
type spillFile struct {
	file           *os.File
	named          bool // the system removes no open file
	cipher         cipher.AEAD
	size, messages int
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
func (f *spillFile) add(m driver.Message) (extent, error) {
	f.messages++
	at := extent{file: f, offset: f.size}
	// The body follows as it is, since gob would copy it twice more.
	var plain bytes.Buffer
	body := m.Body
	m.Body = nil
	if err := gob.NewEncoder(&plain).Encode(m); err != nil {
		return at, err
	}
	plain.Grow(len(body) + f.cipher.Overhead())
	plain.Write(body)
	sealed := f.cipher.Seal(plain.Bytes()[:0], nil, plain.Bytes(), nil)
	at.size = len(sealed)
	_, err := f.file.WriteAt(sealed, int64(at.offset))
	if err == nil {
		f.size += at.size
	}
	return at, err
}

func (at extent) read() (m driver.Message, err error) {
	stored := make([]byte, at.size)
	if _, err = at.file.file.ReadAt(stored, int64(at.offset)); err == nil {
		stored, err = at.file.cipher.Open(stored[:0], nil, stored, nil)
	}
	plain := bytes.NewBuffer(stored)
	if err == nil {
		err = gob.NewDecoder(plain).Decode(&m)
	}
	if err != nil {
		return m, fmt.Errorf("reading a message back from its temporary file: %w", err)
	}
	m.Body = plain.Bytes()
	return m, nil
}

func (f *spillFile) close() {
	f.file.Close()
	if f.named {
		os.Remove(f.file.Name())
	}
}

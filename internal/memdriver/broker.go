// Package memdriver is a broker in memory that keeps the contract of package driver, and fails on
// demand. It starts no goroutine, and runs inside testing/synctest.
package memdriver

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mq/mq/driver"
)

// Errors that end a hold or a connection.
var (
	ErrCut     = errors.New("memdriver: the connection was cut")
	ErrExpired = errors.New("memdriver: the lease has expired")
	ErrClosed  = errors.New("memdriver: closed")
)

// Config describes a broker.
type Config struct {
	Lease   time.Duration // of a hold that is not renewed; 30 s if 0
	MaxBody int           // 0 for no limit
	Sloppy  bool          // every queue takes every message, whatever its patterns
}

// An Op is a method of the seam.
type Op string

// The methods that can be intercepted.
const (
	Publish Op = "Publish"
	Open    Op = "Open"
	Delete  Op = "Delete"
	Bury    Op = "Bury"
	Letters Op = "Letters"
	Forget  Op = "Forget"
	Redrive Op = "Redrive"
	Receive Op = "Receive"
	Ack     Op = "Ack"
	Renew   Op = "Renew"
	Leave   Op = "Consumer.Close"
)

// A Hook runs ahead of a call. It may block, and the call fails with its error.
type Hook func(context.Context) error

// A Broker is one namespace.
type Broker struct {
	cfg Config

	mu        sync.Mutex
	changed   chan struct{} // closed and replaced by every change
	queues    map[string]*queue
	consumers map[*consumer]bool // those that have not been closed
	letters   []driver.Letter
	hooks     map[Op]Hook
	serial    driver.Receipt
	down      bool
}

// New returns an empty broker.
func New(cfg Config) *Broker {
	cfg.Lease = cmp.Or(cfg.Lease, 30*time.Second)
	return &Broker{
		cfg: cfg, changed: make(chan struct{}),
		queues: make(map[string]*queue), consumers: make(map[*consumer]bool), hooks: make(map[Op]Hook),
	}
}

// change makes a change, and has all waiting calls look again.
func (b *Broker) change(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
	b.announce()
}

func (b *Broker) announce() {
	close(b.changed)
	b.changed = make(chan struct{})
}

// Intercept sets the hook of a method, or removes it if hook is nil.
func (b *Broker) Intercept(op Op, hook Hook) { b.change(func() { b.hooks[op] = hook }) }

// Inject puts a message into a queue whatever its topic, as an operator may.
func (b *Broker) Inject(queue string, msg driver.Message) {
	b.change(func() {
		b.serial++
		b.queues[queue].add(driver.Delivery{Message: msg, Receipt: b.serial, Routed: true})
	})
}

// Cut ends every hold, as a broken connection would.
func (b *Broker) Cut() { b.change(b.cut) }

func (b *Broker) cut() {
	for c := range b.consumers {
		c.release(ErrCut)
	}
}

// Stop ends every hold, and makes all calls wait until Start.
func (b *Broker) Stop() {
	b.change(func() {
		b.down = true
		b.cut()
	})
}

// Start undoes Stop.
func (b *Broker) Start() { b.change(func() { b.down = false }) }

// Queues describes the queues as they were created, sorted by name.
func (b *Broker) Queues() []driver.Queue {
	b.mu.Lock()
	defer b.mu.Unlock()
	var all []driver.Queue
	for _, name := range slices.Sorted(maps.Keys(b.queues)) {
		all = append(all, b.queues[name].Queue)
	}
	return all
}

// Load is what a broker holds, over all its queues.
type Load struct {
	Waiting, Unacknowledged int // messages
	Consumers               int // opened and not closed
}

// Load returns the present load.
func (b *Broker) Load() Load {
	b.mu.Lock()
	defer b.mu.Unlock()
	load := Load{Consumers: len(b.consumers)}
	for _, q := range b.queues {
		for _, p := range q.partitions {
			load.Waiting += len(p.waiting)
			load.Unacknowledged += p.out
		}
	}
	return load
}

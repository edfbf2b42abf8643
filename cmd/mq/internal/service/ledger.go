package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
)

// A ledger stands between the bus and the store, and knows by id each message that the bus has
// fetched. That gives HTTP clients two things that a Delivery's Ack does not: an acknowledgement that
// is on disk before its reply, and one that still works when the lease is over.
type ledger struct {
	Store          // embedded whole, so that the bus finds its Redrive
	holds sync.Map // *hold by the name of its queue
}

type delivery = mq.Delivery[any]

var errNoHold = errors.New("the subscriber has lost its queue in the database, and is opening it again")

// Open implements driver.Driver.
func (l *ledger) Open(ctx context.Context, q driver.Queue) (driver.Consumer, error) {
	consumer, err := l.Store.Open(ctx, q)
	if err != nil {
		return nil, err
	}
	h := &hold{Consumer: consumer, byID: make(map[string]*entry), byReceipt: make(map[driver.Receipt]*entry)}
	h.live, h.lose = context.WithCancelCause(context.Background())
	h.unlist = func() { l.holds.CompareAndDelete(q.Name, h) }
	l.holds.Store(q.Name, h)
	return h, nil
}

func (l *ledger) holdOn(queue string) (*hold, error) {
	if h, ok := l.holds.Load(queue); ok {
		return h.(*hold), nil
	}
	return nil, errNoHold
}

// A hold is a consumer, and the messages that it has received and the bus has not acknowledged.
type hold struct {
	driver.Consumer
	live   context.Context // ends when it is closed, or an acknowledgement fails
	lose   context.CancelCauseFunc
	unlist func()

	acking sync.Mutex // a consumer takes one Ack at a time

	mu        sync.Mutex // never held across a call to the bus, which may be waiting for Ack
	byID      map[string]*entry
	byReceipt map[driver.Receipt]*entry
	unpassed  []driver.Delivery // fetched, and not yet passed to the bus
	removed   int               // entries that have a removal
	gathering *removal          // the next to be sent
	changed   chan struct{}     // closed when entries come or go; nil if nobody waits
}

type entry struct {
	id      string
	receipt driver.Receipt
	lease   *lease   // the latest, which may be over
	lapsed  bool     // an earlier lease has run out, and its reader may not know
	removal *removal // set once a client has acknowledged it
}

// Receive implements driver.Consumer. It passes on one message at a time, since the bus keeps
// messages that came together in memory until all of them are settled.
func (h *hold) Receive(ctx context.Context, limit int) ([]driver.Delivery, error) {
	for {
		if lost := context.Cause(h.live); lost != nil {
			return nil, lost
		}
		if d, ok := h.pass(); ok {
			return []driver.Delivery{d}, nil
		}
		if err := h.fetch(ctx, limit); err != nil {
			return nil, cmp.Or(context.Cause(h.live), err)
		}
	}
}

func (h *hold) fetch(ctx context.Context, limit int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.live, cancel)()
	deliveries, err := h.Consumer.Receive(ctx, limit)
	h.mu.Lock()
	defer h.mu.Unlock()
	if err = cmp.Or(err, h.live.Err()); err != nil {
		return err
	}
	for i := range deliveries {
		d := &deliveries[i]
		for d.ID == "" || h.byID[d.ID] != nil { // other publishers may repeat an id
			d.ID = fmt.Sprintf("%s~%d", d.ID, d.Receipt)
		}
		e := &entry{id: d.ID, receipt: d.Receipt}
		h.byID[e.id], h.byReceipt[e.receipt] = e, e
	}
	h.unpassed = deliveries
	h.announce()
	return nil
}

// pass takes the oldest message that the bus does not have yet.
func (h *hold) pass() (d driver.Delivery, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.unpassed) == 0 {
		return d, false
	}
	d, h.unpassed[0] = h.unpassed[0], driver.Delivery{}
	if h.unpassed = h.unpassed[1:]; len(h.unpassed) == 0 {
		h.unpassed = nil
	}
	return d, true
}

func (h *hold) hasUnpassed() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.unpassed) > 0
}

// Renew implements driver.Consumer. It tells a bus that is not receiving of a failed acknowledgement.
func (h *hold) Renew(ctx context.Context) (time.Duration, error) {
	again, err := h.Consumer.Renew(ctx)
	return again, cmp.Or(context.Cause(h.live), err)
}

// Ack implements driver.Consumer. It passes on what no client has acknowledged: dead letters.
func (h *hold) Ack(ctx context.Context, receipts []driver.Receipt) error {
	var unsent []driver.Receipt
	h.mu.Lock()
	for _, receipt := range receipts {
		if e := h.byReceipt[receipt]; e.removal == nil {
			e.removal = removedByBus
			h.removed++
			unsent = append(unsent, receipt)
		}
	}
	h.mu.Unlock()
	if len(unsent) > 0 {
		h.acking.Lock()
		err := h.send(ctx, unsent)
		h.acking.Unlock()
		if err != nil {
			return err
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, receipt := range receipts {
		delete(h.byID, h.byReceipt[receipt].id)
		delete(h.byReceipt, receipt)
	}
	h.removed -= len(receipts)
	h.announce()
	return nil
}

// Close implements driver.Consumer.
func (h *hold) Close(ctx context.Context) error {
	h.unlist()
	h.lose(errNoHold)
	h.mu.Lock()
	h.byID, h.byReceipt, h.unpassed, h.removed = nil, nil, nil, 0
	h.mu.Unlock()

	h.acking.Lock()
	defer h.acking.Unlock()
	return h.Consumer.Close(ctx)
}

func (h *hold) has(id string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byID[id] != nil
}

// size returns how many messages the bus has, and how many of those the store still has.
func (h *hold) size() (fetched, unacknowledged int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.byID), len(h.byID) - h.removed
}

// await asks done, now and after each change, until it says yes or fails, or the hold or ctx ends.
func (h *hold) await(ctx context.Context, done func() (bool, error)) error {
	for {
		h.mu.Lock()
		if h.changed == nil {
			h.changed = make(chan struct{})
		}
		changed := h.changed
		h.mu.Unlock()
		if yes, err := done(); yes || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-h.live.Done():
			return context.Cause(h.live)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (h *hold) announce() {
	if h.changed != nil {
		close(h.changed)
		h.changed = nil
	}
}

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

// An ackIndex stands between the bus and the store, and knows by id each message that the bus has
// fetched. That gives HTTP clients two things that a Delivery's Ack does not: an acknowledgement that
// is on disk before its reply, and one that still works when the lease is over.
type ackIndex struct {
	Store             // embedded whole, so that the bus finds its Redrive
	sessions sync.Map // *session by the name of its queue
}

type delivery = mq.Delivery[any]

var errNoSession = errors.New("the subscriber has lost its queue in the database, and is opening it again")

// Open implements driver.Driver.
func (index *ackIndex) Open(ctx context.Context, q driver.Queue) (driver.Consumer, error) {
	consumer, err := index.Store.Open(ctx, q)
	if err != nil {
		return nil, err
	}
	sess := &session{Consumer: consumer, byID: make(map[string]*entry), byReceipt: make(map[driver.Receipt]*entry)}
	sess.live, sess.lose = context.WithCancelCause(context.Background())
	sess.unlist = func() { index.sessions.CompareAndDelete(q.Name, sess) }
	index.sessions.Store(q.Name, sess)
	return sess, nil
}

func (index *ackIndex) sessionOn(queue string) (*session, error) {
	if sess, ok := index.sessions.Load(queue); ok {
		return sess.(*session), nil
	}
	return nil, errNoSession
}

// A session is a consumer, and the messages that it has received and the bus has not acknowledged.
type session struct {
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
func (sess *session) Receive(ctx context.Context, limit int) ([]driver.Delivery, error) {
	for {
		if lost := context.Cause(sess.live); lost != nil {
			return nil, lost
		}
		if d, ok := sess.pass(); ok {
			return []driver.Delivery{d}, nil
		}
		if err := sess.fetch(ctx, limit); err != nil {
			return nil, cmp.Or(context.Cause(sess.live), err)
		}
	}
}

func (sess *session) fetch(ctx context.Context, limit int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(sess.live, cancel)()
	deliveries, err := sess.Consumer.Receive(ctx, limit)
	sess.mu.Lock()
	defer sess.mu.Unlock()
	if err = cmp.Or(err, sess.live.Err()); err != nil {
		return err
	}
	for i := range deliveries {
		d := &deliveries[i]
		for d.ID == "" || sess.byID[d.ID] != nil { // other publishers may repeat an id
			d.ID = fmt.Sprintf("%s~%d", d.ID, d.Receipt)
		}
		e := &entry{id: d.ID, receipt: d.Receipt}
		sess.byID[e.id], sess.byReceipt[e.receipt] = e, e
	}
	sess.unpassed = deliveries
	sess.announce()
	return nil
}

// pass takes the oldest message that the bus does not have yet.
func (sess *session) pass() (d driver.Delivery, ok bool) {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	if len(sess.unpassed) == 0 {
		return d, false
	}
	d, sess.unpassed[0] = sess.unpassed[0], driver.Delivery{}
	if sess.unpassed = sess.unpassed[1:]; len(sess.unpassed) == 0 {
		sess.unpassed = nil
	}
	return d, true
}

func (sess *session) hasUnpassed() bool {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	return len(sess.unpassed) > 0
}

// Renew implements driver.Consumer. It tells a bus that is not receiving of a failed acknowledgement.
func (sess *session) Renew(ctx context.Context) (time.Duration, error) {
	again, err := sess.Consumer.Renew(ctx)
	return again, cmp.Or(context.Cause(sess.live), err)
}

// Ack implements driver.Consumer. It passes on what no client has acknowledged: dead letters.
func (sess *session) Ack(ctx context.Context, receipts []driver.Receipt) error {
	var unsent []driver.Receipt
	sess.mu.Lock()
	for _, receipt := range receipts {
		if e := sess.byReceipt[receipt]; e.removal == nil {
			e.removal = removedByBus
			sess.removed++
			unsent = append(unsent, receipt)
		}
	}
	sess.mu.Unlock()
	if len(unsent) > 0 {
		sess.acking.Lock()
		err := sess.send(ctx, unsent)
		sess.acking.Unlock()
		if err != nil {
			return err
		}
	}
	sess.mu.Lock()
	defer sess.mu.Unlock()
	for _, receipt := range receipts {
		delete(sess.byID, sess.byReceipt[receipt].id)
		delete(sess.byReceipt, receipt)
	}
	sess.removed -= len(receipts)
	sess.announce()
	return nil
}

// Close implements driver.Consumer.
func (sess *session) Close(ctx context.Context) error {
	sess.unlist()
	sess.lose(errNoSession)
	sess.mu.Lock()
	sess.byID, sess.byReceipt, sess.unpassed, sess.removed = nil, nil, nil, 0
	sess.mu.Unlock()

	sess.acking.Lock()
	defer sess.acking.Unlock()
	return sess.Consumer.Close(ctx)
}

func (sess *session) has(id string) bool {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	return sess.byID[id] != nil
}

// size returns how many messages the bus has, and how many of those the store still has.
func (sess *session) size() (fetched, unacknowledged int) {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	return len(sess.byID), len(sess.byID) - sess.removed
}

// await asks done, now and after each change, until it says yes or fails, or the session or ctx ends.
func (sess *session) await(ctx context.Context, done func() (bool, error)) error {
	for {
		sess.mu.Lock()
		if sess.changed == nil {
			sess.changed = make(chan struct{})
		}
		changed := sess.changed
		sess.mu.Unlock()
		if yes, err := done(); yes || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-sess.live.Done():
			return context.Cause(sess.live)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (sess *session) announce() {
	if sess.changed != nil {
		close(sess.changed)
		sess.changed = nil
	}
}

package service

import (
	"cmp"
	"context"
	"fmt"

	"github.com/mq/mq/driver"
)

// A removal is clients' acknowledgements that share a commit. While one is under way, the next gathers.
type removal struct {
	receipts []driver.Receipt
	leases   []*delivery
	done     chan struct{}
	err      error
}

// removedByBus marks an entry that has become a dead letter, and is no longer a client's to acknowledge.
var removedByBus = new(removal)

// remove takes a message out of the store, and then out of the bus.
func (sess *session) remove(ctx context.Context, ref LeaseRef) error {
	r, first, err := sess.joinRemoval(ref)
	if err != nil {
		return cmp.Or(context.Cause(sess.live), err)
	}
	select {
	case <-r.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	if !first {
		return cmp.Or(r.err, ErrNoMessage)
	}
	return r.err
}

// joinRemoval returns the removal of a message, and whether the caller is the first to ask for it.
func (sess *session) joinRemoval(ref LeaseRef) (r *removal, first bool, err error) {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	e := sess.byID[ref.ID]
	switch {
	case e == nil || e.removal == removedByBus:
		return nil, false, ErrNoMessage
	case e.removal != nil:
		return e.removal, false, nil
	case e.outdates(ref):
		return nil, false, ErrStaleReceipt
	case sess.gathering == nil:
		sess.gathering = &removal{done: make(chan struct{})}
		go sess.commit(sess.gathering)
	}
	r = sess.gathering
	e.removal, r.receipts = r, append(r.receipts, e.receipt)
	if e.lease != nil {
		r.leases = append(r.leases, e.lease.delivery)
	}
	sess.removed++
	return r, true, nil
}

func (sess *session) commit(r *removal) {
	defer close(r.done)
	sess.acking.Lock()
	sess.mu.Lock()
	sess.gathering = nil
	sess.mu.Unlock()
	r.err = sess.send(sess.live, r.receipts)
	sess.acking.Unlock()
	if r.err != nil {
		return
	}
	for _, d := range r.leases {
		_ = d.Ack() // if the lease is over, startLease keeps the message from its next reader
	}
}

// send acknowledges messages in the store. A failure ends the session. The caller holds sess.acking.
func (sess *session) send(ctx context.Context, receipts []driver.Receipt) error {
	if err := context.Cause(sess.live); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := sess.Consumer.Ack(ctx, receipts); err != nil {
		sess.lose(fmt.Errorf("storing an acknowledgement: %w", err))
		return context.Cause(sess.live)
	}
	return nil
}

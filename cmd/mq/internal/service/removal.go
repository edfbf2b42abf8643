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
func (h *hold) remove(ctx context.Context, ref LeaseRef) error {
	r, first, err := h.enlist(ref)
	if err != nil {
		return cmp.Or(context.Cause(h.live), err)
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

// enlist returns the removal of a message, and whether the caller is the first to ask for it.
func (h *hold) enlist(ref LeaseRef) (r *removal, first bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e := h.byID[ref.ID]
	switch {
	case e == nil || e.removal == removedByBus:
		return nil, false, ErrNoMessage
	case e.removal != nil:
		return e.removal, false, nil
	case e.outdates(ref):
		return nil, false, ErrStaleReceipt
	case h.gathering == nil:
		h.gathering = &removal{done: make(chan struct{})}
		go h.commit(h.gathering)
	}
	r = h.gathering
	e.removal, r.receipts = r, append(r.receipts, e.receipt)
	if e.lease != nil {
		r.leases = append(r.leases, e.lease.delivery)
	}
	h.removed++
	return r, true, nil
}

func (h *hold) commit(r *removal) {
	defer close(r.done)
	h.acking.Lock()
	h.mu.Lock()
	h.gathering = nil
	h.mu.Unlock()
	r.err = h.send(h.live, r.receipts)
	h.acking.Unlock()
	if r.err != nil {
		return
	}
	for _, d := range r.leases {
		_ = d.Ack() // if the lease is over, lend keeps the message from its next reader
	}
}

// send acknowledges messages in the store. A failure ends the hold. The caller holds h.acking.
func (h *hold) send(ctx context.Context, receipts []driver.Receipt) error {
	if err := context.Cause(h.live); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := h.Consumer.Ack(ctx, receipts); err != nil {
		h.lose(fmt.Errorf("storing an acknowledgement: %w", err))
		return context.Cause(h.live)
	}
	return nil
}

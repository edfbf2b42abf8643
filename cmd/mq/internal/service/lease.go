package service

import (
	"math/rand/v2"
	"strconv"
	"sync"

	"github.com/mq/mq"
)

// A LeaseRef is how a request names a lease: by the message's id and, unless it is "", the receipt.
type LeaseRef struct{ ID, Receipt string }

// A lease is one delivery of a message to a reader.
type lease struct {
	*delivery
	receipt string // random, so that none of an earlier run can match

	mu       sync.Mutex // held across a nack, so that the next lease learns how this one ended
	returned bool       // its reader has ended it
}

func (l *lease) nack(outcome error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.Nack(outcome)
	l.returned = l.returned || err == nil
	return err
}

func (l *lease) wasReturned() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.returned
}

// giveBack ends a lease without using an attempt. It does not matter if it has ended.
func (l *lease) giveBack() { _ = l.nack(mq.Defer(0)) }

// giveBack does the same for a delivery that has not been leased.
func giveBack(d *delivery) { _ = d.Nack(mq.Defer(0)) }

// startLease records a lease. It returns nil, and settles d, if a client has acknowledged the message
// already or it is from an earlier session.
func (sess *session) startLease(d *delivery) *lease {
	previous := sess.latest(d.ID())
	lapsed := previous != nil && !previous.wasReturned()
	l := &lease{delivery: d, receipt: strconv.FormatUint(rand.Uint64(), 36)}
	sess.mu.Lock()
	e := sess.byID[d.ID()]
	wanted := e != nil && e.removal == nil
	if wanted {
		e.lease, e.lapsed = l, e.lapsed || lapsed
	}
	sess.mu.Unlock()
	switch {
	case wanted:
		return l
	case e == nil:
		giveBack(d)
	default:
		_ = d.Ack() // if the lease is over already, the next read does this
	}
	return nil
}

// latest returns a message's latest lease, which may be over, or nil.
func (sess *session) latest(id string) *lease {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	if e := sess.byID[id]; e != nil {
		return e.lease
	}
	return nil
}

// leaseOf returns the lease that ref names, if that is the latest. An id alone names it only while
// no other reader can think that it holds the message.
func (sess *session) leaseOf(ref LeaseRef) (*lease, error) {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	switch e := sess.byID[ref.ID]; {
	case e == nil || e.lease == nil:
		return nil, ErrNotLeased
	case e.outdates(ref):
		return nil, ErrStaleReceipt
	case ref.Receipt == "" && e.lapsed:
		return nil, ErrNeedsReceipt
	default:
		return e.lease, nil
	}
}

// outdates reports whether ref has a receipt, and the message has a later lease.
func (e *entry) outdates(ref LeaseRef) bool {
	return ref.Receipt != "" && e.lease != nil && e.lease.receipt != ref.Receipt
}

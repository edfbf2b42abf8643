// Package backdoor gives the test kit and the debug page what users of the bus do not need.
package backdoor

import (
	"context"
	"iter"
	"reflect"
	"time"
)

// Of returns the backdoor of an *mq.MQ. Package mq sets it; the types that it stands on cannot be
// named here, since mq imports this package.
var Of func(m any) Bus

// SerialOf returns the number of the publish that an mq.Meta describes, which unlike its id is unique.
var SerialOf func(meta any) uint64

// Bus is the inside of a bus.
type Bus interface {
	// OnSubscribe has f called within each later Subscribe, Pull or DeclareGroup that succeeds.
	OnSubscribe(f func(subscription string))
	// AcceptTransactions lets publishes under sqldb.InTx through on any bus. It must precede them.
	AcceptTransactions()
	// Shuffle makes handlers run only within Wait or a shutdown, one call at a time, in an order
	// that the seed decides and that keeps only key order. With fakeTime, the clock is one that gives the
	// same readings in every run.
	Shuffle(seed uint64, fakeTime bool)
	// CancelledBy returns the context of WithContext whose end caused an mq.Event's drop, or nil.
	CancelledBy(event any) context.Context
	// Pending returns up to limit unsettled messages of each subscription.
	Pending(limit int) []Pending
	// PendingOf is Pending with a limit for each subscription. It leaves alone those whose limit is 0.
	PendingOf(limit func(subscription string) int) []Pending
	// Complete gives an *mq.Message[any] the id, key and type name with which it will be published.
	Complete(msg any) error
	// Pinned reports whether an *mq.DeadLetter has to stay stored until its key is resumed.
	Pinned(letter any) bool
	// Takers returns up to limit of the subscriptions whose patterns match a topic, oldest first,
	// and how many there are.
	Takers(topic string, limit int) (first []Taker, total int, err error)
	// Matches returns a test of topics against a pattern, in the bus's syntax.
	Matches(pattern string) func(topic string) bool
	// HasDriver reports whether the bus runs on a broker or database.
	HasDriver() bool
	// SetPaused pauses or resumes every member of a subscription, and reports whether it has any.
	SetPaused(subscription string, paused bool) bool
	// Letters returns up to limit stored dead letters, oldest first, without copying or decoding
	// their values. The name "" stands for all subscriptions. In memory it looks only at the bus's
	// oldest MaxLetterScan letters.
	Letters(ctx context.Context, subscription string, limit int) ([]Letter, error)
}

const (
	// MaxLetterScan bounds how long Letters holds the lock of the store.
	MaxLetterScan = 1 << 17
	// MaxDecodedBody is the largest body that a Letter's Value decodes.
	MaxDecodedBody = 64 << 10
)

// Taker is a subscription whose patterns match a topic.
type Taker struct {
	Subscription string
	Patterns     []string
	Type         string // that its handler takes; "" for a group that has had no member
	Filtered     bool
}

// Letter is a stored dead letter.
type Letter struct {
	Ref                  string // tells it from all others, as its ID need not
	Subscription, Reason string
	ID, Topic, Key, Type string
	Headers              iter.Seq2[string, string]
	Attempts             int
	Err                  error
	At                   time.Time

	Value     func() reflect.Value // the bus's own, only to be read; the bytes of a body too large to decode
	Open      func() any           // returns it as an *mq.DeadLetter
	ResumeKey func() error         // nil unless its key has failed, and only this can put it back
}

// Pending is a message that is not settled.
type Pending struct {
	Subscription   string
	ID, Topic, Key string
	Value          func() any // returns a copy
	Attempts       int        // used so far
	Err            error      // of the last of them
	InFlight       bool
	Due            time.Time // of its retry or delay, if it waits for one
}

// Package backdoor gives the test kit and the debug page what users of the bus do not need.
package backdoor

import "time"

// Of returns the backdoor of an *mq.MQ. Package mq sets it; the types that it stands on cannot be
// named here, since mq imports this package.
var Of func(m any) Bus

// Bus is the inside of a bus.
type Bus interface {
	// OnSubscribe has f called within each later Subscribe, Pull or DeclareGroup that succeeds.
	OnSubscribe(f func(subscription string))
	// Shuffle makes handlers run only within Wait or a shutdown, one call at a time, in an order
	// that the seed decides and that keeps only key order.
	Shuffle(seed uint64)
	// Pending returns up to limit unsettled messages of each subscription.
	Pending(limit int) []Pending
	// Complete gives an *mq.Message[any] the id, key and type name with which it will be published.
	Complete(msg any) error
	// Pinned reports whether an *mq.DeadLetter has to stay stored until its key is resumed.
	Pinned(letter any) bool
	// Takers returns the names of the subscriptions whose patterns match a topic, oldest first.
	Takers(topic string) []string
	// Matches returns a test of topics against a pattern, in the bus's syntax.
	Matches(pattern string) func(topic string) bool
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

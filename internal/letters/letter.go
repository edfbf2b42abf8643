// Package letters has dead letters as users get them, and their JSON. Its [Store] indexes the ones that
// a bus's queues keep, and moves them into channels.
package letters

import (
	"reflect"
	"sync/atomic"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/body"
	"github.com/mq/mq/internal/message"
)

// A Letter is an mq.DeadLetter: a user's own copy of a message that was not delivered.
type Letter struct {
	message.Message[any]
	Subscription string
	Reason       string
	Err          error
	At, Due      time.Time
	Origin
}

// Origin says where a letter came from. A shutdown may make millions of letters, so each field is one word.
type Origin struct {
	Source  *backlog.DeadLetter // nil unless this process made the letter
	Encoded *Encoded            // nil unless Value was decoded
}

// Encoded is what a letter's Value was read from, and as which type.
type Encoded struct {
	body.Body
	ReadAs reflect.Type
	Ref    *StoreRef // nil unless the letter comes from a driver
}

// A StoreRef says where a driver keeps a dead letter, and which queue it came from. Copies of a letter
// share it.
type StoreRef struct {
	Queue, ID string
	// Listed is set if the store had the letter, and this copy has not discarded it. If the store then
	// lacks it, somebody else has dealt with it.
	Listed atomic.Bool
	// Sent is set once this copy has been redriven.
	Sent atomic.Bool
}

// NewStoreRef returns the reference to a letter that the store is known to have, if listed.
func NewStoreRef(queue, id string, listed bool) *StoreRef {
	ref := &StoreRef{Queue: queue, ID: id}
	ref.Listed.Store(listed)
	return ref
}

// Ref returns where a driver keeps the letter, or nil.
func (l *Letter) Ref() *StoreRef {
	if l.Encoded == nil {
		return nil
	}
	return l.Encoded.Ref
}

// Decode sets Value from a body, as the likely type if it can. That and ref may be nil.
func (l *Letter) Decode(from body.Body, likely reflect.Type, ref *StoreRef) {
	from.Receipt = body.Receipt{} // It would keep its session alive.
	l.Value = from.DecodeBestEffort(likely)
	l.Encoded = &Encoded{from, reflect.TypeOf(l.Value), ref}
}

// ExactBody returns the bytes that Value was read from, unless Value has been changed since.
func (l *Letter) ExactBody() (body.Body, bool) {
	if l.Encoded == nil {
		return body.Body{}, false
	}
	return l.Encoded.Body, reflect.DeepEqual(l.Value, l.Encoded.DecodeBestEffort(l.Encoded.ReadAs))
}

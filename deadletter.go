package mq

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/letters"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/sealed"
)

// Reason says why a message was not delivered.
type Reason string

// The reasons.
const (
	ReasonExhausted     Reason = "attempts exhausted"
	ReasonRejected      Reason = "rejected"
	ReasonUnconvertible Reason = "unconvertible"
	ReasonFilterPanic   Reason = "filter panicked"
	ReasonKeyFailed     Reason = "key failed" // an earlier message of its key did, under WithFailKey
	ReasonShutdown      Reason = "shutdown"
)

// A DeadLetter is a message that a subscription has given up on. Its Value is a copy of what was
// published, and Attempt counts the attempts that it had.
//
// It survives JSON. Its Value is then made of maps, slices and int64s, since the Go type is
// unknown, but [MQ.Redrive] still delivers the exact value.
type DeadLetter struct {
	Message[any]
	Subscription string
	Reason       Reason
	Err          error // of the last attempt
	At           time.Time
	// Due is set if a shutdown came before the end of the message's WithDelay. Redrive keeps to it.
	Due time.Time

	origin `yaml:"-"`
}

type origin = sealed.Field[letters.Origin]

func publicLetter(from letters.Letter) *DeadLetter { return new(DeadLetter).fill(&from) }

func (l *DeadLetter) fill(from *letters.Letter) *DeadLetter {
	l.load(&from.Message)
	l.Subscription, l.Reason, l.Err, l.At, l.Due = from.Subscription, Reason(from.Reason), publicError(from.Err), from.At, from.Due
	l.origin = sealed.New(from.Origin)
	return l
}

// internalLetter accepts nil.
func internalLetter(l *DeadLetter) *letters.Letter {
	if l == nil {
		return nil
	}
	return &letters.Letter{
		Message: message.Message[any]{Meta: l.internal(), Value: l.Value}, Origin: *sealed.Get(&l.origin),
		Subscription: l.Subscription, Reason: string(l.Reason), Err: l.Err, At: l.At, Due: l.Due,
	}
}

// MarshalJSON writes the letter with its value encoded as for a broker. It fails where a broker
// would refuse the value.
func (l DeadLetter) MarshalJSON() ([]byte, error) { return internalLetter(&l).MarshalJSON() }

// UnmarshalJSON reads what MarshalJSON wrote. Err keeps only its text.
func (l *DeadLetter) UnmarshalJSON(data []byte) error {
	var read letters.Letter
	if err := read.UnmarshalJSON(data); err != nil {
		return err
	}
	l.fill(&read)
	return nil
}

// DeadLetters returns the channel into which dead letters move, those stored so far included. It
// buffers 1,024; more stay stored until there is room. A shutdown closes it.
func (m *MQ) DeadLetters() <-chan *DeadLetter {
	return letters.Channel(&m.bus().Letters, nil, publicLetter)
}

// DeadLetters is [MQ.DeadLetters] for this subscription or its group, whose letters then no longer
// go to the bus's channel. It is also closed after the last letter of a subscription that has ended.
func (s *Subscription) DeadLetters() <-chan *DeadLetter {
	return letters.Channel(&s.sub.Bus().Letters, &s.sub.Binding.Queue, publicLetter)
}

// ListDeadLetters returns up to limit stored dead letters of the named subscription, oldest first.
// The name "" and the limit 0 stand for all. Without a driver it still works after a shutdown.
func (m *MQ) ListDeadLetters(ctx context.Context, subscription string, limit int) ([]*DeadLetter, error) {
	if limit < 0 {
		return nil, fmt.Errorf("mq: ListDeadLetters: the limit %d is negative; give 0 for all", limit)
	}
	stored, err := m.bus().ListDeadLetters(ctx, subscription, limit, math.MaxInt)
	return convert(stored, func(l bus.StoredLetter) *DeadLetter { return publicLetter(l.Open()) }), err
}

// Redrive puts dead letters back, in the order given, each at the end of its own subscription's
// backlog and with its attempts reset. Value may have been changed. A letter of this bus goes back
// only once, however often it is given.
//
// A letter from another bus, or of a subscription that has ended, goes to the subscription or group
// of the same name. If any letter has none, Redrive does nothing and returns [ErrNoRoute].
//
// On a driver, a listed letter is left out if another call has redriven or discarded it since, and
// an error leaves stored those not yet sent.
func (m *MQ) Redrive(ctx context.Context, letters ...*DeadLetter) error {
	return m.bus().Redrive(ctx, convert(letters, internalLetter))
}

// Discard removes dead letters from the store. It ignores those that are not there.
func (m *MQ) Discard(ctx context.Context, letters ...*DeadLetter) error {
	return m.bus().Discard(ctx, convert(letters, internalLetter))
}

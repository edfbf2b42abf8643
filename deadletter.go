package mq

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/letters"
	"github.com/mq/mq/internal/relay"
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

	// A shutdown may make millions of letters, so each of these takes one word.
	source *backlog.Letter // nil unless this process made the letter
	body   *letterBody     // nil unless Value was decoded
}

// A letterBody is what a letter's Value was read from, and as which type.
type letterBody struct {
	encoded
	readAs reflect.Type
	filed  *filing // nil unless the letter comes from a driver
}

func (l *DeadLetter) filing() *filing {
	if l.body == nil {
		return nil
	}
	return l.body.filed
}

func reasonOf(l *backlog.Letter) Reason {
	if l.Reason == "" {
		return ReasonKeyFailed
	}
	return Reason(l.Reason)
}

// letterFor returns users' own view of a message that has left the backlog.
func (in *inbox) letterFor(it backlog.Item, reason Reason, at time.Time) *DeadLetter {
	l := &DeadLetter{Subscription: in.Name(), Reason: reason, Err: it.Err, At: at, Due: it.Due}
	in.fillLetter(l, positionOf(it))
	return l
}

// fillLetter gives l a copy of a message.
func (in *inbox) fillLetter(l *DeadLetter, p position) {
	l.Meta = *p.payload.meta(p.index)
	l.Attempt = p.attempt
	stored := p.stored()
	if e, ok := stored.(encoded); ok {
		l.read(e, in.likelyType(l.Type()))
	} else {
		l.Value = in.reveal(stored, &l.Meta)
	}
}

// read sets Value from an encoded body, as the likely type if it can. That may be nil.
func (l *DeadLetter) read(body encoded, likely reflect.Type) {
	body.receipt = relay.Receipt{}
	l.Value = body.show(likely)
	l.body = &letterBody{body, reflect.TypeOf(l.Value), l.filing()}
}

func showLetter(source *backlog.Letter) *DeadLetter {
	l := inboxOf(source.Queue).letterFor(source.Item, reasonOf(source), source.At)
	l.source = source
	return l
}

// exactBody returns the bytes that Value was read from, unless Value has been changed since.
func (l *DeadLetter) exactBody() (encoded, bool) {
	if l.body == nil {
		return encoded{}, false
	}
	return l.body.encoded, reflect.DeepEqual(l.Value, l.body.show(l.body.readAs))
}

// DeadLetters returns the channel into which dead letters move, those stored so far included. It
// buffers 1,024; more stay stored until there is room. A shutdown closes it.
func (m *MQ) DeadLetters() <-chan *DeadLetter { return m.letters.Channel(nil) }

// DeadLetters is [MQ.DeadLetters] for this subscription or its group, whose letters then no longer
// go to the bus's channel. It is also closed after the last letter of a subscription that has ended.
func (s *Subscription) DeadLetters() <-chan *DeadLetter { return s.in.m.letters.Channel(&s.in.Queue) }

// ListDeadLetters returns up to limit stored dead letters of the named subscription, oldest first.
// The name "" and the limit 0 stand for all. Without a driver it still works after a shutdown.
func (m *MQ) ListDeadLetters(ctx context.Context, subscription string, limit int) ([]*DeadLetter, error) {
	if limit < 0 {
		return nil, fmt.Errorf("mq: ListDeadLetters: the limit %d is negative; give 0 for all", limit)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if m.remote != nil {
		return m.remote.listLetters(ctx, subscription, limit)
	}
	var letters []*DeadLetter
	for _, source := range m.storedLetters(subscription, cmp.Or(limit, math.MaxInt), math.MaxInt) {
		letters = append(letters, showLetter(source))
	}
	return letters, nil
}

// storedLetters returns up to limit letters of the named subscription, or for "" of all,
// and looks at no more than scan.
func (m *MQ) storedLetters(subscription string, limit, scan int) (found []*backlog.Letter) {
	wanted := make(map[*backlog.Queue]bool) // spares making a name for each letter
	for l := range m.letters.All {
		if scan--; scan < 0 || len(found) >= limit {
			break
		}
		want, known := wanted[l.Queue]
		if !known {
			want = subscription == "" || inboxOf(l.Queue).Name() == subscription
			wanted[l.Queue] = want
		}
		if want {
			found = append(found, l)
		}
	}
	return found
}

// Discard removes dead letters from the store. It ignores those that are not there.
func (m *MQ) Discard(ctx context.Context, letters ...*DeadLetter) error {
	sources, err := m.sourcesOf(ctx, letters)
	if err == nil && m.remote != nil {
		return m.remote.discard(ctx, letters)
	}
	for _, source := range sources {
		if source != nil {
			source.Release()
		}
	}
	return err
}

// sourcesOf returns this bus's own record of each letter, or nil where it has none.
func (m *MQ) sourcesOf(ctx context.Context, given []*DeadLetter) ([]*backlog.Letter, error) {
	sources := make([]*backlog.Letter, len(given))
	find := m.letters.Finder() // for letters that have been through JSON
	for i, l := range given {
		switch {
		case l == nil:
			return nil, fmt.Errorf("%w: dead letter %d is nil", ErrBadValue, i)
		case l.source == nil:
			sources[i] = find(letters.Identity{Subscription: l.Subscription, ID: l.ID()})
		case inboxOf(l.source.Queue).m == m:
			sources[i] = l.source
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return sources, nil
}

func identifyLetter(l *backlog.Letter) letters.Identity {
	return letters.Identity{Subscription: inboxOf(l.Queue).Name(), ID: payloadOf(l.Payload).meta(l.Index).ID()}
}

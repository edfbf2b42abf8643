package bus

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"math"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/body"
	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/letters"
)

// The values of mq.Reason.
const (
	ReasonExhausted     = "attempts exhausted"
	ReasonRejected      = "rejected"
	ReasonUnconvertible = "unconvertible"
	ReasonFilterPanic   = "filter panicked"
	ReasonKeyFailed     = "key failed"
	ReasonShutdown      = "shutdown"
)

// Stored implements backlog.Owner.
func (b *Binding) Stored(l *backlog.DeadLetter) { b.bus.Letters.Add(l) }

// Removed implements backlog.Owner.
func (b *Binding) Removed(l *backlog.DeadLetter) { b.bus.Letters.Remove(l) }

// Releasing implements backlog.Owner.
func (b *Binding) Releasing() bool { return b.bus.Letters.HasRoom(&b.Queue) }

// LetterState implements letters.Owner.
func (b *Binding) LetterState() *letters.QueueState { return &b.letters }

// Identify implements letters.Owner.
func (b *Binding) Identify(l *backlog.DeadLetter) letters.Identity {
	return letters.Identity{Subscription: b.Name(), ID: dataOf(l.Data).meta(l.Index).ID()}
}

// Open implements letters.Owner.
func (b *Binding) Open(source *backlog.DeadLetter) letters.Letter {
	l := b.Head(source)
	b.copyValue(&l, lastAttempt(source.Entry))
	l.Source = source
	return l
}

// Head returns the letter for a queue's record, without its value.
func (b *Binding) Head(source *backlog.DeadLetter) letters.Letter {
	return letterFor(source.Entry, b.Name(), reasonOf(source), source.At)
}

// BodyOf returns the value of a letter on a bus with a codec.
func BodyOf(source *backlog.DeadLetter) body.Body {
	return lastAttempt(source.Entry).stored().(body.Body)
}

func reasonOf(l *backlog.DeadLetter) string { return cmp.Or(l.Reason, ReasonKeyFailed) }

func letterFor(e backlog.Entry, subscription, reason string, at time.Time) letters.Letter {
	l := letters.Letter{Subscription: subscription, Reason: reason, Err: e.Err, At: at, Due: e.Due}
	l.Meta = *dataOf(e.Data).meta(e.Index)
	l.Attempt = e.Attempts
	return l
}

// copyValue gives a letter a user's own copy of its message's value.
func (b *Binding) copyValue(l *letters.Letter, of attempt) {
	stored := of.stored()
	if encoded, ok := stored.(body.Body); ok {
		l.Decode(encoded, b.LikelyType(l.Type()), nil)
	} else {
		l.Value = b.copyOut(stored, &l.Meta)
	}
}

// ReportDeadLetter tells the log and the observers of a letter that has been stored.
func (b *Binding) ReportDeadLetter(l *backlog.DeadLetter, open func() letters.Letter) {
	at, reason := lastAttempt(l.Entry), reasonOf(l)
	b.logDeadLetter(at, reason, l.Err)
	if b.Settings.Observers != nil {
		b.emit(b.Settings.Observers, at, &Event{Kind: EventDeadLettered, Reason: reason, Err: l.Err, Source: EventSource{Letter: open}})
	}
}

// ListDeadLetters is Backend.ListLetters for a caller from outside.
func (b *Bus) ListDeadLetters(ctx context.Context, subscription string, limit, scan int) ([]StoredLetter, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return b.backend.ListLetters(ctx, subscription, limit, scan)
}

// Discard removes dead letters from the backend.
func (b *Bus) Discard(ctx context.Context, given []*letters.Letter) error {
	if err := checkLetters(ctx, given); err != nil {
		return err
	}
	return b.backend.Discard(ctx, given)
}

func checkLetters(ctx context.Context, given []*letters.Letter) error {
	if i := slices.Index(given, nil); i >= 0 {
		return fmt.Errorf("%w: dead letter %d is nil", errs.ErrBadValue, i)
	}
	return ctx.Err()
}

// checkOrphans bounds the dead letters of ended subscriptions. None may be evicted, so at twice a
// default backlog the bus takes no further subscription that could leave more.
func (b *Bus) checkOrphans() error {
	usual, own := defaultSettings.Queue, b.Defaults.Queue
	if left := b.Letters.Orphans(); left.Count > 2*max(usual.Messages, own.Messages) || left.Bytes > 2*max(usual.Bytes, own.Bytes) {
		return fmt.Errorf("%w: ended subscriptions have left %d dead letters of %d bytes; read or discard them, "+
			"or subscribe WithDiscardDeadLetters", errs.ErrFull, left.Count, left.Bytes)
	}
	return nil
}

func (m memory) DeadLettered(b *Binding, l *backlog.DeadLetter) {
	defer m.bus.Letters.Flush(&b.Queue)
	b.ReportDeadLetter(l, func() letters.Letter { return b.Open(l) })
}

func (m memory) ListLetters(_ context.Context, subscription string, limit, scan int) (found []StoredLetter, _ error) {
	wanted := make(map[*backlog.Queue]bool) // It spares making a name for each letter.
	for l := range m.bus.Letters.All {
		if scan--; scan < 0 || len(found) >= cmp.Or(limit, math.MaxInt) {
			break
		}
		want, known := wanted[l.Queue]
		if !known {
			want = subscription == "" || bindingOf(l.Queue).Name() == subscription
			wanted[l.Queue] = want
		}
		if want {
			found = append(found, queuedLetter{l})
		}
	}
	return found, nil
}

func (m memory) Discard(_ context.Context, given []*letters.Letter) error {
	for _, source := range m.sourcesOf(given) {
		if source != nil {
			source.Release()
		}
	}
	return nil
}

// sourcesOf returns this bus's own record of each letter, or nil where it has none.
func (m memory) sourcesOf(given []*letters.Letter) []*backlog.DeadLetter {
	sources := make([]*backlog.DeadLetter, len(given))
	find := m.bus.Letters.Finder() // for letters that have been through JSON
	for i, l := range given {
		switch {
		case l.Source == nil:
			sources[i] = find(letters.Identity{Subscription: l.Subscription, ID: l.ID()})
		case bindingOf(l.Source.Queue).bus == m.bus:
			sources[i] = l.Source
		}
	}
	return sources
}

// A queuedLetter is a StoredLetter in memory.
type queuedLetter struct{ source *backlog.DeadLetter }

func (l queuedLetter) binding() *Binding    { return bindingOf(l.source.Queue) }
func (l queuedLetter) Open() letters.Letter { return l.binding().Open(l.source) }

func (l queuedLetter) Head() letters.Letter { return l.binding().Head(l.source) }

func (l queuedLetter) Peek() reflect.Value {
	at := lastAttempt(l.source.Entry)
	if v := at.data.value(at.index); v.Type() != bodyType && v.Type() != unfilteredType {
		return v // Boxing would copy it.
	}
	if encoded, ok := at.stored().(body.Body); ok {
		return PeekBody(encoded, l.binding().LikelyType(at.meta().Type()))
	}
	return reflect.ValueOf(at.stored())
}

var letterRefSeed = maphash.MakeSeed()

func (l queuedLetter) Ref() string {
	type identity struct {
		address *backlog.DeadLetter
		at      time.Time // A later letter may get the same address.
	}
	return strconv.FormatUint(maphash.Comparable(letterRefSeed, identity{l.source, l.source.At}), 36)
}

func (l queuedLetter) Resumer() func() error {
	if !l.source.Locked() {
		return nil
	}
	return func() error { return l.binding().ResumeKey(l.source.Data.Key(l.source.Index)) }
}

// maxPeekedBody is the largest body that PeekBody decodes.
const maxPeekedBody = 64 << 10

// PeekBody returns the value of a body or, if that is too large to decode for a glance, its bytes.
func PeekBody(encoded body.Body, likely reflect.Type) reflect.Value {
	if len(encoded.Data) > maxPeekedBody {
		return reflect.ValueOf(encoded.Data)
	}
	return reflect.ValueOf(encoded.DecodeBestEffort(likely))
}

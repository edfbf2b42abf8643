package bus

import (
	"cmp"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/letters"
)

// handBack returns the error for what a shutdown has taken from the queues, or nil.
func (b *Bus) handBack(all []backlog.Leftovers, cause error) error {
	total := 0
	all = slices.DeleteFunc(all, func(left backlog.Leftovers) bool {
		return left.Len() == 0 || b.backend.KeepsBacklog(bindingOf(left.Queue))
	})
	for _, left := range all {
		total += left.Len()
		b.logLimited("mq: shut down with undelivered messages", func() []slog.Attr {
			return []slog.Attr{slog.String("subscription", bindingOf(left.Queue).Name()), slog.Int("messages", left.Len())}
		})
	}
	if total == 0 {
		return nil
	}
	return b.errors.Undelivered(total, func(yield func(letters.Letter) bool) {
		copies, now := sharedCopies{first: make(map[copySource]firstCopy)}, time.Now()
		for _, left := range all {
			binding := bindingOf(left.Queue)
			name := binding.Name()
			for e := range left.Entries {
				l := letterFor(e, name, ReasonShutdown, now)
				l.Err = cmp.Or(l.Err, errs.ErrClosed)
				if copies.copyValue(&l, binding, e); !yield(l) {
					return
				}
			}
		}
	}, cause)
}

// maxOwnCopies is how many bytes of values a shutdown copies for each subscription anew. Past that,
// the letters of one message share a copy, as their queues did.
const maxOwnCopies = 4 << 20

// sharedCopies remembers the values that later letters may share.
type sharedCopies struct {
	bytes int64
	first map[copySource]firstCopy
}

// A copySource is a publish, and what its encoded value is read as.
type copySource struct {
	serial uint64
	likely reflect.Type
}

type firstCopy struct {
	of      attempt
	value   any
	encoded *letters.Encoded
}

// copyValue gives l, the letter for e, a value that is not the queue's.
func (c *sharedCopies) copyValue(l *letters.Letter, b *Binding, e backlog.Entry) {
	at, source := lastAttempt(e), copySource{serial: l.Serial}
	if c.bytes += e.Size; c.bytes <= maxOwnCopies || b.shares {
		b.copyValue(l, at)
		return
	}
	if b.bus.Codec != nil {
		source.likely = b.LikelyType(l.Type())
	}
	if first, ok := c.first[source]; ok && first.of.hasValueOf(at) {
		l.Value, l.Encoded = first.value, first.encoded
		return
	}
	b.copyValue(l, at)
	c.first[source] = firstCopy{at, l.Value, l.Encoded}
}

// hasValueOf reports whether two messages of one publish still have the same value, which a redrive or
// middleware may have replaced. If they do, what they refer to is identical, and is not gone through.
func (a attempt) hasValueOf(other attempt) bool {
	return a.data == other.data && a.index == other.index || reflect.DeepEqual(a.stored(), other.stored())
}

package mq

import (
	"cmp"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/mq/mq/internal/backlog"
)

// maxOwnCopies is how many bytes of values a shutdown copies for each subscription anew. Past that,
// the letters of one message share a copy, as their backlogs did.
const maxOwnCopies = 4 << 20

// undelivered makes the letters for what a shutdown has taken back.
func (m *MQ) undelivered(all []backlog.Leftovers) (letters []*DeadLetter) {
	// The broker still has a group's.
	all = slices.DeleteFunc(all, func(left backlog.Leftovers) bool { return m.remote != nil && inboxOf(left.Queue).isGroup() })
	total := 0
	for _, left := range all {
		total += left.Len()
	}
	letters = slices.Grow(letters, total)
	copies := sharedCopies{letters: make(map[copySource]firstCopy)}
	now := time.Now()
	for _, left := range all {
		in, n := inboxOf(left.Queue), left.Len()
		if n == 0 {
			continue
		}
		name, own := in.Name(), make([]DeadLetter, n)
		for item := range left.Items {
			l := &own[0]
			l.Subscription, l.Reason, l.Err, l.At, l.Due = name, ReasonShutdown, cmp.Or(item.Err, ErrMQClosed), now, item.Due
			copies.fill(l, in, item)
			letters, own = append(letters, l), own[1:]
		}
		m.logLimited("mq: shut down with undelivered messages", func() []slog.Attr {
			return []slog.Attr{slog.String("subscription", name), slog.Int("messages", n)}
		})
	}
	return letters
}

// sharedCopies remembers the letters whose values others may share.
type sharedCopies struct {
	bytes   int64
	letters map[copySource]firstCopy
}

// A copySource is a publish, and what its encoded value is read as.
type copySource struct {
	serial uint64
	likely reflect.Type
}

type firstCopy struct {
	of     position
	letter *DeadLetter
}

// fill gives l its message.
func (c *sharedCopies) fill(l *DeadLetter, in *inbox, item backlog.Item) {
	at := positionOf(item)
	if c.bytes += item.Size; c.bytes <= maxOwnCopies || in.shares {
		in.fillLetter(l, at)
		return
	}
	meta := at.payload.meta(at.index)
	source := copySource{serial: meta.serial}
	if in.m.codec != nil {
		source.likely = in.likelyType(meta.Type())
	}
	if first, ok := c.letters[source]; ok && first.of.hasValueOf(at) {
		l.Meta, l.Value, l.body = *meta, first.letter.Value, first.letter.body
		l.Attempt = at.attempt
		return
	}
	in.fillLetter(l, at)
	c.letters[source] = firstCopy{at, l}
}

// hasValueOf reports whether two messages of one publish still have the same value, which a redrive or
// middleware may have replaced. If they do, what they refer to is identical, and is not gone through.
func (p position) hasValueOf(other position) bool {
	return p.payload == other.payload && p.index == other.index || reflect.DeepEqual(p.stored(), other.stored())
}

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
	copies := sharedCopies{letters: make(map[copySource]map[int]*DeadLetter)}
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
	letters map[copySource]map[int]*DeadLetter // by the index in the payload
}

// A copySource is a block, and what its encoded values are read as.
type copySource struct {
	payload backlog.Payload
	likely  reflect.Type
}

// fill gives l its message.
func (c *sharedCopies) fill(l *DeadLetter, in *inbox, item backlog.Item) {
	at := positionOf(item)
	if c.bytes += item.Size; c.bytes <= maxOwnCopies || in.shares {
		in.fillLetter(l, at)
		return
	}
	meta := at.payload.meta(at.index)
	source := copySource{payload: item.Payload}
	if in.m.codec != nil {
		source.likely = in.likelyType(meta.Type())
	}
	if first := c.letters[source][at.index]; first != nil {
		l.Message, l.body = first.Message, first.body
		l.Attempt = at.attempt
		return
	}
	in.fillLetter(l, at)
	if c.letters[source] == nil {
		c.letters[source] = make(map[int]*DeadLetter)
	}
	c.letters[source][at.index] = l
}

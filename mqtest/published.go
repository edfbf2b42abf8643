package mqtest

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/sealed"
)

// Published returns copies of the messages that the bus has accepted so far on topics that match
// pattern, in the order in which they were published, whether or not any subscription took them.
// It does not subscribe or wait: to include what handlers publish, call [Bus.Settle] first.
//
// Values become a T as they would for a handler: another event's type is left out, and a value that
// cannot be converted fails the test.
func Published[T any](b *Bus, pattern mq.Topic[T]) []mq.Message[T] {
	b.t.Helper()
	matches := b.core.Matcher(string(pattern))
	all := b.published.list(func(meta mq.Meta) bool { return matches(meta.Topic) })
	msgs, unfit, err := replay[T](all)
	switch {
	case unfit != nil:
		b.t.Fatalf("mqtest: Published cannot read a message as %v.\n\n%s", reflect.TypeFor[T](),
			table(slices.Concat(messageRows(unfit.Topic, unfit.Key, unfit.Value), errorRows("cause", err))))
	case err != nil:
		b.t.Fatalf("mqtest: Published: %v", err)
	}
	return msgs
}

// replay sends the values to a handler of T on a bus of its own, so that the rules for types are the
// real ones. If a value cannot be converted, it returns the first such message too.
func replay[T any](all []*publication) (msgs []mq.Message[T], unfit *publication, err error) {
	source := func(meta mq.Meta) *publication { // the topic is the index
		i, _ := strconv.Atoi(meta.Topic)
		return all[i]
	}
	m := mq.NewMQ(mq.WithLogger(slog.New(slog.DiscardHandler)), mq.WithDiscardDeadLetters())
	var cause error
	_, err = mq.Topic[T]("#").Subscribe(m, func(_ context.Context, msg mq.Message[T]) error {
		msg.Meta = source(msg.Meta).Meta
		msgs = append(msgs, msg)
		return nil
	}, mq.WithObserver(func(e mq.Event) {
		if e.Kind == mq.EventDeadLettered && unfit == nil {
			unfit, cause = source(e.Meta), e.Err
		}
	}))
	for i := 0; i < len(all) && err == nil; i++ {
		err = m.Publish(strconv.Itoa(i), all[i].Value)
	}
	err = errors.Join(err, m.Close())
	return msgs, unfit, cmp.Or(cause, err)
}

// A publication is an accepted publish. It never changes.
type publication struct {
	mq.Message[any]
	at time.Duration
}

// publishLog lists the accepted publishes. The middleware knows their order, but in a batch not their
// fate; the observer knows their fate, but may hear of a handler's publish before its cause. So the
// first reserves a place, and the second fills it.
type publishLog struct {
	mu       sync.Mutex
	places   []*publication // nil while, or because, a publish has not been accepted
	reserved map[publishID][]int
}

// A publishID is the part of a Meta that the bus does not change after the middleware. It comes again
// in a duplicate, or if middleware repeats a message.
type publishID struct {
	serial uint64
	topic  string
}

func idOf(meta mq.Meta) publishID {
	return publishID{sealed.Of[message.Attributes](&meta).Serial, meta.Topic}
}

// nowhere is the place of a duplicate.
const nowhere = -1

func (l *publishLog) expect(meta mq.Meta, duplicate bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	place := nowhere
	if !duplicate {
		place, l.places = len(l.places), append(l.places, nil)
	}
	if l.reserved == nil {
		l.reserved = make(map[publishID][]int)
	}
	id := idOf(meta)
	l.reserved[id] = append(l.reserved[id], place)
}

// retract gives up the place of a publish that has failed.
func (l *publishLog) retract(meta mq.Meta) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.claim(meta)
}

func (l *publishLog) confirm(e mq.Event, at time.Duration) {
	p := &publication{mq.Message[any]{Meta: e.Meta, Value: e.Value()}, at}
	l.mu.Lock()
	defer l.mu.Unlock()
	if place := l.claim(e.Meta); place != nowhere {
		l.places[place] = p
	}
}

// claim ends the oldest reservation for meta, and returns its place.
func (l *publishLog) claim(meta mq.Meta) int {
	id := idOf(meta)
	places := l.reserved[id]
	if len(places) > 1 {
		l.reserved[id] = places[1:]
	} else {
		delete(l.reserved, id)
	}
	if len(places) == 0 {
		return nowhere
	}
	return places[0]
}

func (l *publishLog) list(wanted func(mq.Meta) bool) []*publication {
	l.mu.Lock()
	defer l.mu.Unlock()
	var list []*publication
	for _, p := range l.places {
		if p != nil && wanted(p.Meta) {
			list = append(list, p)
		}
	}
	return list
}

// find returns the first publication with the id, or nil.
func (l *publishLog) find(id string) *publication {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.places {
		if p != nil && p.ID() == id {
			return p
		}
	}
	return nil
}

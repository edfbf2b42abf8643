package broker

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/body"
	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/letters"
)

// maxRedrive bounds the letters in one call to the driver, which has one timeout.
const maxRedrive = 8192

func (b *backend) ListLetters(ctx context.Context, subscription string, limit, _ int) ([]bus.StoredLetter, error) {
	if b.ctx.Err() != nil {
		return nil, errs.ErrClosed
	}
	stored, err := b.driver.Letters(ctx, subscription, limit)
	if err != nil {
		return nil, b.explain(err)
	}
	list := make([]bus.StoredLetter, len(stored))
	for i := range stored {
		s := &stored[i]
		l := &listedLetter{queue: s.Queue, ref: s.Ref}
		l.head = letters.Letter{Subscription: s.Subscription, Reason: s.Reason, Err: errors.New(s.Error), At: s.At}
		l.head.Meta, l.body = b.fromDriver(&s.Message)
		l.head.Attempt = s.Attempts
		if binding := b.bus.BindingNamed(s.Subscription); binding != nil {
			l.likely = binding.LikelyType(s.Type)
		}
		list[i] = l
	}
	return list, nil
}

// A listedLetter is a bus.StoredLetter that a driver has.
type listedLetter struct {
	head       letters.Letter
	body       body.Body
	likely     reflect.Type // nil if unknown
	queue, ref string
}

func (l *listedLetter) Head() letters.Letter { return l.head }
func (l *listedLetter) Peek() reflect.Value  { return bus.PeekBody(l.body, l.likely) }
func (l *listedLetter) Ref() string          { return l.ref }
func (*listedLetter) Resumer() func() error  { return nil }

func (l *listedLetter) Open() letters.Letter {
	whole := l.head
	whole.Decode(l.body, l.likely, letters.NewStoreRef(l.queue, l.ref, true))
	return whole
}

// Discard leaves each letter able to be redriven, from the caller's copy.
func (b *backend) Discard(ctx context.Context, given []*letters.Letter) error {
	for _, l := range given {
		if ref := l.Ref(); ref != nil {
			ref.Listed.Store(false)
		}
	}
	return b.remove(ctx, given)
}

func (b *backend) remove(ctx context.Context, given []*letters.Letter) error {
	var stored []driver.Letter
	for _, l := range given {
		if ref := l.Ref(); ref != nil && ref.ID != "" {
			stored = append(stored, driver.Letter{Ref: ref.ID, Subscription: l.Subscription})
		}
	}
	switch {
	case len(stored) == 0:
		return nil
	case b.ctx.Err() != nil:
		return errs.ErrClosed
	}
	return b.explain(b.driver.Forget(ctx, stored))
}

// An origin is what decides where, and how, a letter is sent back.
type origin struct {
	subscription, queue string
	listed              bool
}

func originOf(l *letters.Letter) origin {
	if ref := l.Ref(); ref != nil {
		return origin{l.Subscription, ref.Queue, ref.Listed.Load()}
	}
	return origin{subscription: l.Subscription}
}

// Redrive sends letters back, as many with one origin at a time as follow each other. A call may cost a
// driver as much for one letter as for all, so each subscription's go together.
func (b *backend) Redrive(ctx context.Context, given []*letters.Letter) error {
	var subscriptions []string
	lettersOf, msgsOf := make(map[string][]*letters.Letter), make(map[string][]driver.Message)
	for i, l := range given {
		if ref := l.Ref(); ref != nil && ref.Sent.Load() {
			continue
		}
		repacked, _, err := b.bus.Repack(l, i)
		if err != nil {
			return err
		}
		msg, name := toDriver(&repacked.Meta, repacked.Value.(body.Body)), l.Subscription
		if msg.Due = l.Due; lettersOf[name] == nil {
			subscriptions = append(subscriptions, name)
		}
		lettersOf[name], msgsOf[name] = append(lettersOf[name], l), append(msgsOf[name], msg)
	}
	var all []*letters.Letter
	var msgs []driver.Message
	for _, name := range subscriptions {
		all, msgs = append(all, lettersOf[name]...), append(msgs, msgsOf[name]...)
	}
	for from, to := 0, 1; from < len(all); from, to = to, to+1 {
		o := originOf(all[from])
		for to < min(len(all), from+maxRedrive) && originOf(all[to]) == o {
			to++
		}
		if err := b.sendBack(ctx, o, all[from:to], msgs[from:to]); err != nil {
			return bus.AfterLetters(from, err)
		}
		for _, l := range all[from:to] {
			if ref := l.Ref(); ref != nil {
				ref.Sent.Store(true)
			}
		}
	}
	return nil
}

// sendBack moves letters to the queue that they came from or, if that is gone, to the one of their name.
func (b *backend) sendBack(ctx context.Context, o origin, given []*letters.Letter, msgs []driver.Message) error {
	named := o.subscription
	if f := b.feedOf(b.bus.BindingNamed(named)); f != nil {
		named = f.queue.Name
	}
	for _, queue := range slices.Compact([]string{o.queue, named}) {
		if !isQueueName(queue) || b.isEnding(queue) {
			continue
		}
		for i := range msgs {
			msgs[i].Queue = queue
		}
		if err := b.move(ctx, o, given, msgs); !errors.Is(err, errs.ErrNoRoute) {
			return err
		}
	}
	return bus.ErrNoSubscription(o.subscription)
}

// move sends letters as msgs, and only then removes them, so a fault in between loses none.
func (b *backend) move(ctx context.Context, o origin, given []*letters.Letter, msgs []driver.Message) error {
	redriver, ok := b.driver.(driver.Redriver)
	if !ok || !o.listed {
		if err := b.send(ctx, msgs); err != nil {
			return err
		}
		return b.remove(ctx, given)
	}
	stored := make([]driver.Letter, len(given))
	for i, l := range given {
		stored[i] = driver.Letter{Message: msgs[i], Ref: l.Ref().ID, Subscription: l.Subscription}
	}
	return b.confirmed(ctx, func(ctx context.Context) error {
		_, err := redriver.Redrive(ctx, stored) // What it leaves out, somebody else has dealt with.
		return err
	})
}

// isEnding reports whether a private queue of this process would take a message and never deliver it.
func (b *backend) isEnding(queue string) bool {
	b.mu.Lock()
	f := b.private[queue]
	b.mu.Unlock()
	return f != nil && !f.binding.IsOpen()
}

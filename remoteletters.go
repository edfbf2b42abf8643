package mq

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/backlog"
)

const (
	maxErrorText = 4 << 10
	maxRedrive   = 8192 // letters in one call, which has one timeout
)

// filing says where a driver keeps a dead letter, and which queue it came from.
type filing struct {
	queue, ref string
	// fromStore is set if the store had the letter, and this copy has not discarded it. If the store
	// then lacks it, somebody else has dealt with it.
	fromStore atomic.Bool
	sent      atomic.Bool // this copy has been redriven
}

func newFiling(queue, ref string, fromStore bool) *filing {
	f := &filing{queue: queue, ref: ref}
	f.fromStore.Store(fromStore)
	return f
}

// An origin is what decides where, and how, a letter is sent back.
type origin struct {
	subscription, queue string
	fromStore           bool
}

func (l *DeadLetter) origin() origin {
	if l.filing() == nil {
		return origin{subscription: l.Subscription}
	}
	return origin{l.Subscription, l.filing().queue, l.filing().fromStore.Load()}
}

// buryOnBroker stores a letter durably and only then acknowledges its original. It returns a way to
// show the letter, or nil if the original will be delivered again instead.
func (in *inbox) buryOnBroker(l *backlog.Letter) func() *DeadLetter {
	at := positionOf(l.Item)
	body, meta := at.encoded(), at.meta()
	text := fmt.Sprint(l.Err)
	letter := driver.Letter{
		Message: wireMessage(meta, body), Ref: rand.Text(), Subscription: in.Name(),
		Reason: string(reasonOf(l)), Error: text[:min(len(text), maxErrorText)], Attempts: l.Attempts, At: l.At,
	}
	letter.Queue = body.receipt.Queue()
	if !in.cfg.queue.KeepNoLetter && !body.receipt.Bury(letter) {
		return nil
	}
	body.receipt.Ack()
	return func() *DeadLetter {
		shown := in.letterFor(l.Item, reasonOf(l), l.At)
		shown.body.filed = newFiling(letter.Queue, letter.Ref, !in.cfg.queue.KeepNoLetter)
		return shown
	}
}

func (r *remote) listLetters(ctx context.Context, subscription string, limit int) ([]*DeadLetter, error) {
	if r.ctx.Err() != nil {
		return nil, ErrMQClosed
	}
	stored, err := r.driver.Letters(ctx, subscription, limit)
	if err != nil {
		return nil, r.explain(err)
	}
	var letters []*DeadLetter
	for i := range stored {
		l, body, likely := r.unread(&stored[i])
		l.read(body, likely)
		letters = append(letters, &l)
	}
	return letters, nil
}

// unread returns a stored letter without its value, and what to read that from and as.
func (r *remote) unread(s *driver.Letter) (l DeadLetter, body encoded, likely reflect.Type) {
	l = DeadLetter{Subscription: s.Subscription, Reason: Reason(s.Reason), Err: errors.New(s.Error), At: s.At}
	l.body = &letterBody{filed: newFiling(s.Queue, s.Ref, true)}
	l.Meta = wireMeta(&s.Message)
	l.Attempt = s.Attempts
	if in := r.m.inboxNamed(s.Subscription); in != nil {
		likely = in.likelyType(s.Type)
	}
	return l, received(s.Body, s.ContentType, r.m.codec), likely
}

// discard removes letters from the store. Each can still be redriven, from the caller's copy.
func (r *remote) discard(ctx context.Context, letters []*DeadLetter) error {
	for _, l := range letters {
		if l.filing() != nil {
			l.filing().fromStore.Store(false)
		}
	}
	return r.forget(ctx, letters)
}

func (r *remote) forget(ctx context.Context, letters []*DeadLetter) error {
	var stored []driver.Letter
	for _, l := range letters {
		if l.filing() != nil && l.filing().ref != "" {
			stored = append(stored, driver.Letter{Ref: l.filing().ref, Subscription: l.Subscription})
		}
	}
	switch {
	case len(stored) == 0:
		return nil
	case r.ctx.Err() != nil:
		return ErrMQClosed
	}
	return r.explain(r.driver.Forget(ctx, stored))
}

// redrive sends letters back, a stretch with one origin at a time. A call may cost a driver as much
// for one letter as for all, so each subscription's go together.
func (r *remote) redrive(ctx context.Context, given []*DeadLetter) error {
	var subscriptions []string
	lettersOf, msgsOf := make(map[string][]*DeadLetter), make(map[string][]driver.Message)
	for i, l := range given {
		if f := l.filing(); f != nil && f.sent.Load() {
			continue
		}
		p, err := r.m.repack(l)
		if err != nil {
			return aboutLetter(i, err)
		}
		msg, name := wireMessage(&p.Meta, p.Value.(encoded)), l.Subscription
		if msg.Due = l.Due; lettersOf[name] == nil {
			subscriptions = append(subscriptions, name)
		}
		lettersOf[name], msgsOf[name] = append(lettersOf[name], l), append(msgsOf[name], msg)
	}
	var letters []*DeadLetter
	var msgs []driver.Message
	for _, name := range subscriptions {
		letters, msgs = append(letters, lettersOf[name]...), append(msgs, msgsOf[name]...)
	}
	for from, to := 0, 1; from < len(letters); from, to = to, to+1 {
		o := letters[from].origin()
		for to < min(len(letters), from+maxRedrive) && letters[to].origin() == o {
			to++
		}
		if err := r.sendBack(ctx, o, letters[from:to], msgs[from:to]); err != nil {
			return afterLetters(from, err)
		}
		for _, l := range letters[from:to] {
			if f := l.filing(); f != nil {
				f.sent.Store(true)
			}
		}
	}
	return nil
}

// sendBack moves letters to the queue that they came from or, if that is gone, to the one of their name.
func (r *remote) sendBack(ctx context.Context, o origin, letters []*DeadLetter, msgs []driver.Message) error {
	named := o.subscription
	if in := r.m.inboxNamed(named); in != nil && in.currentFeed() != nil {
		named = in.currentFeed().Queue.Name
	}
	for _, queue := range slices.Compact([]string{o.queue, named}) {
		if !isQueueName(queue) || r.isEnding(queue) {
			continue
		}
		for i := range msgs {
			msgs[i].Queue = queue
		}
		if err := r.move(ctx, o, letters, msgs); !errors.Is(err, ErrNoRoute) {
			return err
		}
	}
	return errNoSubscription(o.subscription)
}

// move sends letters as msgs, and only then forgets them, so a fault in between loses none.
func (r *remote) move(ctx context.Context, o origin, letters []*DeadLetter, msgs []driver.Message) error {
	redriver, ok := r.driver.(driver.Redriver)
	if !ok || !o.fromStore {
		if err := r.send(ctx, msgs); err != nil {
			return err
		}
		return r.forget(ctx, letters)
	}
	stored := make([]driver.Letter, len(letters))
	for i, l := range letters {
		stored[i] = driver.Letter{Message: msgs[i], Ref: l.filing().ref, Subscription: l.Subscription}
	}
	return r.confirmed(ctx, func(ctx context.Context) error {
		_, err := redriver.Redrive(ctx, stored) // what it leaves out, somebody else has dealt with
		return err
	})
}

// isEnding reports whether a private queue of this process would take a message and never deliver it.
func (r *remote) isEnding(queue string) bool {
	in, ours := r.private.Load(queue)
	return ours && !in.(*inbox).isOpen()
}

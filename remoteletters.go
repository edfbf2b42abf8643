package mq

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/backlog"
)

const (
	maxErrorText = 4 << 10
	buryAttempts = 5
)

// filing says where a driver keeps a dead letter, and which queue it came from.
type filing struct{ queue, ref string }

// buryOnBroker stores a letter durably and only then acknowledges its original. It returns a way to
// show the letter, or nil if the original will be delivered again instead.
func (in *inbox) buryOnBroker(l *backlog.Letter) func() *DeadLetter {
	at := positionOf(l.Item)
	body, meta := at.encoded(), at.meta()
	s := body.receipt.session
	text := fmt.Sprint(l.Err)
	letter := driver.Letter{
		Message: wireMessage(&meta, body), Ref: rand.Text(), Subscription: in.Name(),
		Reason: string(reasonOf(l)), Error: text[:min(len(text), maxErrorText)], Attempts: l.Attempts, At: l.At,
	}
	letter.Queue = s.queue.Name
	if !in.cfg.queue.KeepNoLetter && !s.store(letter) {
		return nil
	}
	body.receipt.ack()
	return func() *DeadLetter {
		shown := in.letterFor(l.Item, reasonOf(l), l.At)
		shown.filed = filing{letter.Queue, letter.Ref}
		return shown
	}
}

// store ends the session if the letter cannot be stored, since its original must not be forgotten.
func (s *session) store(letter driver.Letter) bool {
	hold := s.live
	if s.queue.Private { // its messages outlive the session, as nobody would deliver them again
		hold = s.remote.ctx
	}
	for attempt := 1; hold.Err() == nil; attempt++ {
		ctx, cancel := context.WithTimeout(hold, brokerTimeout)
		err := s.remote.driver.Bury(ctx, letter)
		if cancel(); err == nil {
			return true
		}
		if attempt == buryAttempts && !s.queue.Private {
			s.lose(fmt.Errorf("storing a dead letter: %v", err)) //nolint:errorlint // ErrNoQueue would be taken for the session's own queue
		}
		s.logFault("mq: could not store a dead letter, and will try again", err)
		sleep(hold, reopenBackoff(attempt))
	}
	return false
}

func (r *remote) listLetters(ctx context.Context, subscription string, limit int) ([]*DeadLetter, error) {
	stored, err := r.driver.Letters(ctx, subscription, limit)
	if err != nil {
		return nil, r.explain(err)
	}
	var letters []*DeadLetter
	for i := range stored {
		s := &stored[i]
		l := &DeadLetter{Subscription: s.Subscription, Reason: Reason(s.Reason), Err: errors.New(s.Error), At: s.At, filed: filing{s.Queue, s.Ref}}
		l.Meta = wireMeta(&s.Message)
		l.Attempt = s.Attempts
		var likely reflect.Type
		if in := r.m.inboxNamed(s.Subscription); in != nil {
			likely = in.likelyType(s.Type)
		}
		l.read(received(s.Body, s.ContentType, r.m.codec), likely)
		letters = append(letters, l)
	}
	return letters, nil
}

func (r *remote) discard(ctx context.Context, letters []*DeadLetter) error {
	var stored []driver.Letter
	for _, l := range letters {
		if l.filed.ref != "" {
			stored = append(stored, driver.Letter{Ref: l.filed.ref, Subscription: l.Subscription})
		}
	}
	if len(stored) == 0 {
		return nil
	}
	return r.explain(r.driver.Forget(ctx, stored))
}

// redrive sends letters back and only then forgets them, so a fault in between loses none.
func (r *remote) redrive(ctx context.Context, letters []*DeadLetter) error {
	msgs := make([]driver.Message, len(letters))
	for i, l := range letters {
		p, err := r.m.repack(l)
		if err != nil {
			return fmt.Errorf("dead letter %d: %w", i, err)
		}
		msgs[i] = wireMessage(&p.Meta, p.Value.(encoded))
	}
	for from, to := 0, 0; from < len(letters); from = to {
		first := letters[from]
		for to < len(letters) && letters[to].filed.queue == first.filed.queue && letters[to].Subscription == first.Subscription {
			to++
		}
		if err := r.sendBack(ctx, first, msgs[from:to]); err != nil {
			return errors.Join(afterLetters(from, err), r.discard(ctx, letters[:from]))
		}
	}
	return r.discard(ctx, letters)
}

// sendBack publishes to the queue that l came from or, if that is gone, to the one of its name.
func (r *remote) sendBack(ctx context.Context, l *DeadLetter, msgs []driver.Message) error {
	named := l.Subscription
	if in := r.m.inboxNamed(named); in != nil && in.currentFeed() != nil {
		named = in.currentFeed().queue.Name
	}
	if named == "" {
		return errNoSubscription(named)
	}
	sendTo := func(queue string) error {
		for i := range msgs {
			msgs[i].Queue = queue
		}
		return r.send(ctx, msgs)
	}
	first := cmp.Or(l.filed.queue, named)
	err := sendTo(first)
	if errors.Is(err, ErrNoRoute) && first != named {
		err = sendTo(named)
	}
	return err
}

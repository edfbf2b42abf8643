package service

import (
	"context"
	"fmt"
	"time"

	"github.com/mq/mq"
	"github.com/mq/mq/cmd/mq/internal/letters"
)

// A DeadLetter is a message that a subscriber has given up on. Text is empty if it has no such form.
type DeadLetter struct {
	Message
	Reason, Error string
	At            time.Time
}

// EachDeadLetter calls f with up to limit of the subscriber's dead letters, oldest first, until it fails.
func (sub *Subscriber) EachDeadLetter(ctx context.Context, limit int, f func(DeadLetter) error) error {
	for stored, err := range sub.service.ackIndex.eachLetter(ctx, sub.queue) {
		if err != nil {
			return err
		}
		l, err := sub.service.openLetter(ctx, stored)
		if err != nil {
			return err
		}
		msg, _ := sub.service.show(l.Message) // the letter's own error says why it has no text
		if err := f(DeadLetter{msg, string(l.Reason), l.Err.Error(), l.At}); err != nil {
			return err
		}
		if limit--; limit == 0 {
			break
		}
	}
	return nil
}

// Redrive puts the oldest dead letter with this id, or for "" all, at the end of the subscriber's
// queue with their attempts reset. It returns their number.
func (sub *Subscriber) Redrive(ctx context.Context, id string) (int, error) {
	return sub.takeLetters(ctx, id, sub.service.bus.Redrive)
}

// Discard removes the oldest dead letter with this id, or for "" all, and returns their number.
func (sub *Subscriber) Discard(ctx context.Context, id string) (int, error) {
	return sub.takeLetters(ctx, id, sub.service.bus.Discard)
}

// takeLetters runs one action at a time, so that each letter is counted once and few are in memory.
func (sub *Subscriber) takeLetters(ctx context.Context, id string, act letters.Action) (n int, err error) {
	s := sub.service
	err = inTurn(ctx, s.takingLetters, func(ctx context.Context) error {
		if id == "" {
			result, err := letters.All(ctx, s.bus, sub.queue, act)
			if n = result.Done; err == nil && len(result.Skipped) > 0 {
				err = fmt.Errorf("the database has no queue %q", sub.queue)
			}
			return err
		}
		l, err := sub.deadLetter(ctx, id)
		if err != nil {
			return err
		}
		n = 1
		return act(ctx, l)
	})
	return n, sub.explain(err)
}

func (sub *Subscriber) deadLetter(ctx context.Context, id string) (*mq.DeadLetter, error) {
	for stored, err := range sub.service.ackIndex.eachLetter(ctx, sub.queue) {
		if err != nil {
			return nil, err
		}
		if stored.ID == id {
			return sub.service.openLetter(ctx, stored)
		}
	}
	return nil, fmt.Errorf("%w: %q", letters.ErrNotFound, id)
}

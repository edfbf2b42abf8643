package service

import (
	"context"
	"time"

	"github.com/mq/mq/cmd/mq/internal/letters"
)

// A DeadLetter is a message that a subscriber has given up on. Text is empty if it has no such form.
type DeadLetter struct {
	Message
	Reason, Error string
	At            time.Time
}

// DeadLetters returns up to limit of the subscriber's dead letters, oldest first.
func (sub *Subscriber) DeadLetters(ctx context.Context, limit int) ([]DeadLetter, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	stored, err := sub.service.bus.ListDeadLetters(ctx, sub.queue, limit)
	shown := make([]DeadLetter, len(stored))
	for i, l := range stored {
		msg, _ := sub.service.show(l.Message) // the letter's own error says why it has no text
		shown[i] = DeadLetter{msg, string(l.Reason), l.Err.Error(), l.At}
	}
	return shown, err
}

// Redrive puts the dead letters with these ids, or else all, at the end of the subscriber's queue
// with their attempts reset. It returns their number.
func (sub *Subscriber) Redrive(ctx context.Context, ids ...string) (int, error) {
	return sub.sort(ctx, ids, sub.service.bus.Redrive)
}

// Discard removes the dead letters with these ids, or else all, and returns their number.
func (sub *Subscriber) Discard(ctx context.Context, ids ...string) (int, error) {
	return sub.sort(ctx, ids, sub.service.bus.Discard)
}

// sort runs one action at a time, since two redrives of one letter would make two messages.
func (sub *Subscriber) sort(ctx context.Context, ids []string, act letters.Action) (n int, err error) {
	s := sub.service
	err = inTurn(ctx, s.sorting, func(ctx context.Context) error {
		if len(ids) == 0 {
			n, err = letters.All(ctx, s.bus, sub.queue, act)
		} else {
			n, err = letters.ByID(ctx, s.bus, sub.queue, ids, act)
		}
		return err
	})
	return n, sub.explain(err)
}

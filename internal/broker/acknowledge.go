package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/letters"
)

const (
	ackBuffer     = 4096
	storeAttempts = 5
	maxErrorText  = 4 << 10
)

// Acknowledge has the broker remove a message, unless the session has ended. The bus calls it through the
// message's body.Receipt.
func (s *session) Acknowledge(id uint64) {
	select {
	case s.acks <- driver.Receipt(id):
	case <-s.live.Done():
	}
}

// sendAcks passes acknowledgements on. While one call is under way the next batch gathers.
func (s *session) sendAcks(ctx context.Context) error {
	var batch []driver.Receipt
	for ending := false; !ending; {
		select {
		case id := <-s.acks:
			batch = append(batch, id)
		case <-s.live.Done():
			ending = true
		}
		for range len(s.acks) {
			batch = append(batch, <-s.acks)
		}
		if len(batch) > 0 {
			if err := s.consumer.Ack(ctx, batch); err != nil {
				return fmt.Errorf("acknowledging: %w", err)
			}
			s.acked, batch = true, batch[:0]
		}
	}
	return nil
}

// DeadLettered stores a letter durably, and only then acknowledges its original. If it cannot, the
// original will be delivered again, and nobody is told of a letter.
func (b *backend) DeadLettered(binding *bus.Binding, dead *backlog.DeadLetter) {
	head, encoded, text := binding.Head(dead), bus.BodyOf(dead), fmt.Sprint(dead.Err)
	s, keep := encoded.Receipt.Session.(*session), !binding.Settings.Queue.DiscardLetters
	stored := driver.Letter{
		Message: toDriver(&head.Meta, encoded), Ref: rand.Text(), Subscription: head.Subscription,
		Reason: head.Reason, Error: text[:min(len(text), maxErrorText)], Attempts: head.Attempt, At: head.At,
	}
	if stored.Queue = s.queue.Name; keep && !s.store(stored) {
		return
	}
	encoded.Receipt.Acknowledge()
	open := func() letters.Letter {
		l := head
		l.Decode(encoded, binding.LikelyType(l.Type()), letters.NewStoreRef(stored.Queue, stored.Ref, keep))
		return l
	}
	if keep {
		defer b.bus.Letters.Notify(&binding.Queue, open)
	}
	binding.ReportDeadLetter(dead, open)
}

// store reports false if it cannot store a letter. It then ends the session, since the original must not be forgotten.
func (s *session) store(letter driver.Letter) bool {
	until := s.live
	if s.queue.Private { // Its messages outlive the session, as nobody would deliver them again.
		until = s.backend.ctx
	}
	for attempt := 1; until.Err() == nil; attempt++ {
		ctx, cancel := context.WithTimeout(until, callTimeout)
		err := s.backend.driver.Bury(ctx, letter)
		cancel()
		switch {
		case err == nil:
			return true
		case errors.Is(err, driver.ErrRefused):
			s.lose(fmt.Errorf("storing a dead letter: %w", err))
			if s.queue.Private {
				s.binding.LogError("mq: the broker has refused a dead letter", fmt.Errorf("%s: %w", letter.Error, err))
			}
			return false
		case attempt == storeAttempts && !s.queue.Private:
			s.lose(fmt.Errorf("storing a dead letter: %v", err)) //nolint:errorlint // ErrNoQueue would be taken for the session's own queue.
		case until.Err() == nil:
			s.binding.LogError("mq: could not store a dead letter, and will try again", err)
			pause(until, attempt)
		}
	}
	if s.queue.Private {
		s.binding.LogError("mq: shut down before a dead letter could be stored", errors.New(letter.Error))
	}
	return false
}

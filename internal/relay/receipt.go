package relay

import (
	"context"
	"errors"
	"fmt"

	"github.com/mq/mq/driver"
)

const buryAttempts = 5

// A Receipt ties a message in a backlog to its original on the broker.
type Receipt struct {
	session *session
	id      driver.Receipt
}

// Queue returns the name of the original's queue.
func (r Receipt) Queue() string { return r.session.Queue.Name }

// Ack has the original removed, unless the session has ended.
func (r Receipt) Ack() {
	select {
	case r.session.acks <- r.id:
	case <-r.session.live.Done():
	}
}

// Bury stores the message's dead letter durably. If it cannot, it reports false and ends the
// session, since the original must not be forgotten.
func (r Receipt) Bury(letter driver.Letter) bool {
	s := r.session
	hold := s.live
	if s.Queue.Private { // its messages outlive the session, as nobody would deliver them again
		hold = s.bus
	}
	for attempt := 1; hold.Err() == nil; attempt++ {
		ctx, cancel := context.WithTimeout(hold, CallTimeout)
		err := s.Driver.Bury(ctx, letter)
		cancel()
		switch {
		case err == nil:
			return true
		case errors.Is(err, driver.ErrRefused):
			s.lose(fmt.Errorf("storing a dead letter: %w", err))
			if s.Queue.Private {
				s.Intake.Warn("mq: the broker has refused a dead letter", fmt.Errorf("%s: %w", letter.Error, err))
			}
			return false
		case attempt == buryAttempts && !s.Queue.Private:
			s.lose(fmt.Errorf("storing a dead letter: %v", err)) //nolint:errorlint // ErrNoQueue would be taken for the session's own queue
		case hold.Err() == nil:
			s.Intake.Warn("mq: could not store a dead letter, and will try again", err)
			sleep(hold, s.Backoff(attempt))
		}
	}
	if s.Queue.Private {
		s.Intake.Warn("mq: shut down before a dead letter could be stored", errors.New(letter.Error))
	}
	return false
}

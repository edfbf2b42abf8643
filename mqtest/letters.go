package mqtest

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/letters"
	"github.com/mq/mq/internal/sealed"
)

// TakeDeadLetters returns the dead letters since its last call, oldest first, and so tells the
// cleanup that the test expects them. It does not wait: call [Bus.Settle] first.
//
// It includes letters that the code under test has read from a channel, discarded or redriven and,
// once the bus has been shut down, the messages that were left undelivered.
//
// The letters leave the bus's store, and can still be given to [mq.MQ.Redrive]. Those of a key that
// has failed under [mq.WithFailKey] stay stored for [mq.Subscription.ResumeKey].
func (b *Bus) TakeDeadLetters() []*mq.DeadLetter {
	b.t.Helper()
	taken := b.letters.take()
	var loose []*mq.DeadLetter
	for _, l := range taken {
		b.history.recordTaken(l)
		if source := sealed.Of[letters.Origin](l).Source; source == nil || !source.Locked() {
			loose = append(loose, l)
		}
	}
	if err := b.Discard(context.Background(), loose...); err != nil && !errors.Is(err, mq.ErrMQClosed) {
		b.t.Errorf("mqtest: TakeDeadLetters cannot remove the letters from the store: %v", err)
	}
	if b.Stats().HandedBack > 0 { // the shutdown is over, so Close only repeats its result
		taken = append(taken, b.letters.takeLeftovers(b.Close())...)
	}
	return taken
}

// untakenLetters holds the dead letters that the test has yet to take.
type untakenLetters struct {
	mu             sync.Mutex
	letters        []*mq.DeadLetter
	leftoversTaken bool
}

func (t *untakenLetters) add(l *mq.DeadLetter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.letters = append(t.letters, l)
}

func (t *untakenLetters) take() (letters []*mq.DeadLetter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	letters, t.letters = t.letters, nil
	return letters
}

// takeLeftovers returns the messages in the result of a shutdown, the first time that it is asked.
func (t *untakenLetters) takeLeftovers(result error) []*mq.DeadLetter {
	t.mu.Lock()
	defer t.mu.Unlock()
	undelivered, ok := errors.AsType[*mq.UndeliveredError](result)
	if !ok || t.leftoversTaken {
		return nil
	}
	t.leftoversTaken = true
	return slices.Clone(undelivered.Messages)
}

package mqtest

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/mq/mq"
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
	letters := b.letters.take()
	var loose []*mq.DeadLetter
	for _, l := range letters {
		b.history.recordTaken(l)
		if !b.inside.Pinned(l) {
			loose = append(loose, l)
		}
	}
	if err := b.Discard(context.Background(), loose...); err != nil && !errors.Is(err, mq.ErrMQClosed) {
		b.t.Errorf("mqtest: TakeDeadLetters cannot remove the letters from the store: %v", err)
	}
	if b.Stats().HandedBack > 0 { // the shutdown is over, so Close only repeats its result
		letters = append(letters, b.letters.takeLeftovers(b.Close())...)
	}
	return letters
}

// letterTray holds the dead letters that the test has yet to take.
type letterTray struct {
	mu             sync.Mutex
	letters        []*mq.DeadLetter
	leftoversTaken bool
}

func (t *letterTray) add(l *mq.DeadLetter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.letters = append(t.letters, l)
}

func (t *letterTray) take() (letters []*mq.DeadLetter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	letters, t.letters = t.letters, nil
	return letters
}

// takeLeftovers returns the messages in the result of a shutdown, the first time that it is asked.
func (t *letterTray) takeLeftovers(result error) []*mq.DeadLetter {
	t.mu.Lock()
	defer t.mu.Unlock()
	undelivered, ok := errors.AsType[*mq.UndeliveredError](result)
	if !ok || t.leftoversTaken {
		return nil
	}
	t.leftoversTaken = true
	return slices.Clone(undelivered.Messages)
}

package bus

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/body"
	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/letters"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/msgtype"
)

// Redrive puts dead letters back.
func (b *Bus) Redrive(ctx context.Context, given []*letters.Letter) error {
	if b.Scheduler.Refuses(ctx) {
		return errs.ErrClosed
	}
	if b.refusesTransaction(ctx) {
		return errNoTransactions
	}
	if err := checkLetters(ctx, given); err != nil {
		return err
	}
	return b.backend.Redrive(ctx, given)
}

// Repack makes a new message of the letter at index i. It returns it as a queue would keep it, with the
// size of its value there.
func (b *Bus) Repack(l *letters.Letter, i int) (msg message.Message[any], size int, err error) {
	msg = l.Message
	msg.Attempt = 1
	if b.Telemetry != nil {
		msg.Set(readyHeader(time.Now()))
	}
	if encoded, ok := l.ExactBody(); ok {
		if encoded.From == nil {
			encoded = body.Received(encoded.Data, encoded.ContentType, b.Codec)
		}
		msg.Value = encoded
		return msg, len(encoded.Data), nil
	}
	name := msg.TypeName
	if err = msgtype.Validate(&msg); err == nil {
		t := reflect.TypeOf(msg.Value)
		if l.Encoded != nil && t == l.Encoded.ReadAs { // It was changed in place, so it is still the same event.
			msg.TypeName = name
		}
		size, err = b.pack(msgtype.Of(t), &msg.Meta, &msg.Value)
	}
	return msg, size, aboutLetter(i, err)
}

func aboutLetter(i int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w (dead letter %d)", err, i)
}

// AfterLetters says how many letters had gone back before an error.
func AfterLetters(n int, err error) error {
	if n == 0 {
		return err
	}
	return fmt.Errorf("after %d dead letters: %w", n, err)
}

// ErrNoSubscription says that a letter has nowhere to go back to.
func ErrNoSubscription(name string) error {
	return fmt.Errorf("%w: no live subscription has been given the name %q with WithName or WithGroup", errs.ErrNoRoute, name)
}

func (m memory) Redrive(ctx context.Context, given []*letters.Letter) error {
	all := make([]redrive, len(given))
	for i, source := range m.sourcesOf(given) {
		to, err := m.destination(given[i], source)
		if err != nil {
			return aboutLetter(i, err)
		}
		msg, size, err := m.bus.Repack(given[i], i)
		if err != nil {
			return err
		}
		all[i] = redrive{newSized(msg.Meta, msg.Value, size), to, given[i].Due, source}
	}
	for i := range all {
		if err := all[i].run(ctx); err != nil {
			return AfterLetters(i, err)
		}
	}
	return nil
}

// destination returns the binding that a letter came from or, if that has ended, the one of its name.
func (m memory) destination(l *letters.Letter, source *backlog.DeadLetter) (*Binding, error) {
	switch {
	case source == nil:
	case source.Locked():
		return nil, fmt.Errorf("mq: the key %q has failed under WithFailKey; put it back with ResumeKey", l.Key)
	case bindingOf(source.Queue).IsOpen():
		return bindingOf(source.Queue), nil
	}
	if named := m.bus.BindingNamed(l.Subscription); named != nil {
		return named, nil
	}
	return nil, ErrNoSubscription(l.Subscription)
}

// A redrive is one letter on its way back into a queue.
type redrive struct {
	sized
	to     *Binding
	due    time.Time
	source *backlog.DeadLetter // may be nil
}

func (r *redrive) run(ctx context.Context) error {
	if r.source != nil && !r.source.Redriven.TryLock() {
		return nil
	}
	a := backlog.Admission{Part: backlog.Part{Block: r.block(), To: []*backlog.Queue{&r.to.Queue}}, Replaces: r.source}
	a.Delay = max(time.Until(r.due), 0)
	taken, err := r.to.bus.admit(ctx, &a)
	if err == nil && !taken {
		err = ErrNoSubscription(r.to.Name())
	}
	switch {
	case r.source == nil:
	case err == nil:
		r.source.Release()
	default:
		r.source.Redriven.Unlock()
	}
	return err
}

package mq

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/mq/mq/internal/backlog"
)

// Redrive puts dead letters back, in the order given, each at the end of its own subscription's
// backlog and with its attempts reset. Value may have been mended. A letter of this bus goes back
// only once, however often it is given.
//
// A letter from another bus, or of a subscription that has ended, goes to the subscription or group
// of the same name. If any letter has none, Redrive does nothing and returns [ErrNoRoute].
//
// On a driver, a listed letter is left out if another call has redriven or discarded it since, and
// an error leaves stored those not yet sent.
func (m *MQ) Redrive(ctx context.Context, letters ...*DeadLetter) error {
	if m.hub.Refuses(ctx) {
		return ErrMQClosed
	}
	if m.refusesTransaction(ctx) {
		return errNoTransactions
	}
	sources, err := m.sourcesOf(ctx, letters)
	if err != nil {
		return err
	}
	if m.remote != nil {
		return m.remote.redrive(ctx, letters)
	}
	returns := make([]redrive, len(letters))
	for i, l := range letters {
		if returns[i], err = m.planRedrive(l, sources[i]); err != nil {
			return aboutLetter(i, err)
		}
	}
	for i := range returns {
		if err := returns[i].run(ctx); err != nil {
			return afterLetters(i, err)
		}
	}
	return nil
}

func aboutLetter(i int, err error) error { return fmt.Errorf("%w (dead letter %d)", err, i) }

// afterLetters says how many letters had gone back before an error.
func afterLetters(n int, err error) error {
	if n == 0 {
		return err
	}
	return fmt.Errorf("after %d dead letters: %w", n, err)
}

// A redrive is one letter on its way back.
type redrive struct {
	parcel
	to     *inbox
	due    time.Time
	source *backlog.Letter // may be nil
}

func (m *MQ) planRedrive(l *DeadLetter, source *backlog.Letter) (r redrive, err error) {
	r.source, r.due = source, stillDue(l.Due)
	if source != nil && source.Locked() {
		return r, fmt.Errorf("mq: the key %q has failed under WithFailKey; put it back with ResumeKey", l.Key)
	}
	if source != nil && inboxOf(source.Queue).isOpen() {
		r.to = inboxOf(source.Queue)
	} else if r.to = m.inboxNamed(l.Subscription); r.to == nil {
		return r, errNoSubscription(l.Subscription)
	}
	r.parcel, err = m.repack(l)
	return r, err
}

func errNoSubscription(name string) error {
	return fmt.Errorf("%w: no live subscription has been given the name %q with WithName or WithGroup", ErrNoRoute, name)
}

// repack makes a new message of a letter.
func (m *MQ) repack(l *DeadLetter) (parcel, error) {
	msg := l.Message
	msg.Attempt = 1
	if m.telemetry != nil {
		msg.notes = &note{readyHeader(time.Now()), msg.notes}
	}
	if body, ok := l.exactBody(); ok {
		if body.from == nil {
			body = received(body.body, body.contentType, m.codec)
		}
		return body.parcel(msg.Meta), nil
	}
	name := msg.typeName
	if err := introduce(&msg); err != nil {
		return parcel{}, err
	}
	if l.body != nil && reflect.TypeOf(l.Value) == l.body.readAs { // mended in place, so still the same event
		msg.typeName = name
	}
	size, err := m.pack(kindOf(reflect.TypeOf(msg.Value)), &msg.Meta, &msg.Value)
	return newParcel(msg.Meta, msg.Value, size), err
}

func (r *redrive) run(ctx context.Context) error {
	if r.source != nil && !r.source.Redriven.TryLock() {
		return nil
	}
	b := r.batch()
	if r.source != nil && r.due.IsZero() && r.source.Replace(b) {
		return nil
	}
	o := backlog.Offer{Part: backlog.Part{Batch: b, To: []*backlog.Queue{&r.to.Queue}}, Delay: max(time.Until(r.due), 0)}
	taken, err := r.to.m.offer(ctx, &o)
	if err == nil && !taken {
		err = errNoSubscription(r.to.Name())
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

func (in *inbox) isOpen() bool {
	in.cancelled()
	in.m.mu.Lock()
	defer in.m.mu.Unlock()
	return in.routed
}

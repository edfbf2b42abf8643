package service

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mq/mq"
)

// What one subscriber keeps in memory at most: leased messages, and those read ahead.
const (
	maxHeld      = 65_536
	maxHeldBytes = 64 << 20
)

// Spec describes a subscriber. It is part of the stored format.
type Spec struct {
	Name string `json:"name"`
	// Pattern, if set, selects the topics whose messages it gets, in place of its own.
	Pattern string `json:"pattern,omitempty"`
	// Deliveries is how often a message is handed out before it becomes a dead letter.
	Deliveries int           `json:"deliveries"`
	Lease      time.Duration `json:"lease_ns"`
}

func (spec Spec) check() error {
	return cmp.Or(checkLength("subscriber's name", spec.Name, maxName), checkLength("pattern", busPattern(spec.Pattern), maxBusName))
}

// A Subscriber has its own copy of each message, for which its readers compete.
type Subscriber struct {
	service *Service
	spec    Spec
	queue   string
	puller  *mq.Puller[any]
	deleted atomic.Bool
}

// attach opens a subscriber's queue, which it creates if need be.
func (t *Topic) attach(spec Spec) (*Subscriber, error) {
	sub := &Subscriber{service: t.service, spec: spec, queue: queueName(t.name, spec.Name)}
	var err error
	sub.puller, err = mq.Topic[any](cmp.Or(busPattern(spec.Pattern), t.onBus)).Pull(t.service.bus,
		mq.WithGroup(sub.queue), mq.WithMaxAttempts(spec.Deliveries), mq.WithLease(spec.Lease),
		mq.WithCapacity(maxHeld, maxHeldBytes))
	if err != nil {
		return nil, fmt.Errorf("opening the queue %q: %w", sub.queue, err)
	}
	// The bus reads ahead only once it has been asked, so the first Receive finds nothing. Asking now
	// lets a reader acknowledge what it was given before a restart.
	_, _ = sub.puller.Receive(ended(), 1)
	return sub, nil
}

// Spec returns what the subscriber was created with.
func (sub *Subscriber) Spec() Spec { return sub.spec }

// Counts returns how many messages wait for a reader, and how many are leased to one.
func (sub *Subscriber) Counts(ctx context.Context) (waiting, leased int, err error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	stored, err := sub.service.stored(ctx, sub.queue)
	leased = min(sub.puller.Stats().InFlight, stored)
	return stored - leased, leased, sub.explain(err)
}

// explain puts an error down to the subscriber's deletion, if it has been deleted.
func (sub *Subscriber) explain(err error) error {
	if err != nil && sub.deleted.Load() {
		return ErrSubscriberDeleted
	}
	return err
}

func (sub *Subscriber) session() (*session, error) {
	sess, err := sub.service.ackIndex.sessionOn(sub.queue)
	return sess, sub.explain(err)
}

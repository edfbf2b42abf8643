package service

import (
	"context"
	"fmt"
	"slices"
)

// The most that a service has of each.
const (
	maxTopics      = 10_000
	MaxSubscribers = 10_000
)

// A Topic is a name to publish on, and the subscribers that are kept under it.
type Topic struct {
	service     *Service
	name, onBus string
	subscribers []*Subscriber // oldest first; replaced under service.mu, and never changed in place
}

func (s *Service) newTopic(name string) *Topic {
	return &Topic{service: s, name: name, onBus: busTopic(name)}
}

// Topic returns the topic of this name, or [ErrNoTopic].
func (s *Service) Topic(name string) (*Topic, error) {
	if t := s.topicOnBus(busTopic(name)); t != nil {
		return t, nil
	}
	return nil, ErrNoTopic
}

func (s *Service) topicOnBus(onBus string) *Topic {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.topics[onBus]
}

// CreateTopic creates a topic with its first subscribers, or nothing.
func (s *Service) CreateTopic(ctx context.Context, name string, specs []Spec) error {
	if err := checkLength("topic's name", name, maxName); err != nil {
		return err
	}
	return inTurn(ctx, s.changing, func(ctx context.Context) error {
		t := s.newTopic(name)
		switch {
		case s.topicOnBus(t.onBus) != nil:
			return ErrTopicExists
		case len(s.topics) >= maxTopics:
			return invalid("the service has %d topics, which is its limit", maxTopics)
		}
		return t.add(ctx, specs)
	})
}

// change makes a change to a topic that has not been deleted meanwhile.
func (t *Topic) change(ctx context.Context, f func(context.Context) error) error {
	return inTurn(ctx, t.service.changing, func(ctx context.Context) error {
		if t.service.topicOnBus(t.onBus) != t {
			return ErrNoTopic
		}
		return f(ctx)
	})
}

// Delete removes the topic and its subscribers, with their messages and dead letters.
func (t *Topic) Delete(ctx context.Context) error {
	return t.change(ctx, func(ctx context.Context) error {
		s := t.service
		if err := s.addPending(ctx, queuesOf(t.subscribers)); err != nil {
			return err
		}
		if _, err := s.store.DeleteEntry(ctx, recordKey(t.name)); err != nil {
			return err
		}
		s.mu.Lock()
		delete(s.topics, t.onBus)
		s.mu.Unlock()
		s.retire(ctx, t.subscribers...)
		return nil
	})
}

// Subscribers returns the topic's subscribers, oldest first, in a slice that must not be changed.
func (t *Topic) Subscribers() []*Subscriber {
	t.service.mu.RLock()
	defer t.service.mu.RUnlock()
	return t.subscribers
}

// Subscriber returns the subscriber of this name, or [ErrNoSubscriber].
func (t *Topic) Subscriber(name string) (*Subscriber, error) {
	for _, sub := range t.Subscribers() {
		if sub.spec.Name == name {
			return sub, nil
		}
	}
	return nil, ErrNoSubscriber
}

// AddSubscribers adds all of the subscribers, or none. Each gets what is published from then on.
func (t *Topic) AddSubscribers(ctx context.Context, specs []Spec) error {
	return t.change(ctx, func(ctx context.Context) error { return t.add(ctx, specs) })
}

// RemoveSubscriber removes a subscriber, with its messages and dead letters.
func (t *Topic) RemoveSubscriber(ctx context.Context, name string) error {
	return t.change(ctx, func(ctx context.Context) error {
		sub, err := t.Subscriber(name)
		if err != nil {
			return err
		}
		if err := t.service.addPending(ctx, []string{sub.queue}); err != nil {
			return err
		}
		rest := slices.DeleteFunc(slices.Clone(t.subscribers), func(other *Subscriber) bool { return other == sub })
		if err := t.commit(ctx, rest); err != nil {
			return err
		}
		t.service.retire(ctx, sub)
		return nil
	})
}

func (t *Topic) add(ctx context.Context, specs []Spec) (err error) {
	if err := t.admits(specs); err != nil {
		return err
	}
	s := t.service
	queues := make([]string, len(specs))
	for i, spec := range specs {
		queues[i] = queueName(t.name, spec.Name)
		if err := s.claimName(ctx, queues[i]); err != nil {
			return err
		}
	}
	if err := s.addPending(ctx, queues); err != nil {
		return err
	}
	added := make([]*Subscriber, len(specs))
	for i := 0; i < len(specs) && err == nil; i++ {
		added[i], err = t.attach(specs[i])
	}
	if err == nil {
		err = t.commit(ctx, slices.Concat(t.subscribers, added))
	}
	if err != nil {
		s.dropPending(ctx, queues)
		return err
	}
	s.clearPending(ctx, queues)
	return nil
}

func (t *Topic) admits(specs []Spec) error {
	total := len(specs)
	for _, other := range t.service.topics {
		total += len(other.subscribers)
	}
	switch {
	case len(specs) == 0:
		return invalid("give at least one subscriber")
	case total > MaxSubscribers:
		return invalid("the service would have %d subscribers, and the limit is %d", total, MaxSubscribers)
	}
	given := make(map[string]bool)
	for _, spec := range specs {
		if err := spec.check(); err != nil {
			return err
		}
		if _, err := t.Subscriber(spec.Name); err == nil {
			return fmt.Errorf("%w: %q", ErrSubscriberExists, spec.Name)
		}
		if given[spec.Name] {
			return invalid("the subscriber %q is given twice", spec.Name)
		}
		given[spec.Name] = true
	}
	return nil
}

// commit stores the topic with these subscribers, and then shows it.
func (t *Topic) commit(ctx context.Context, subscribers []*Subscriber) error {
	s := t.service
	if err := s.save(ctx, t.name, subscribers); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	t.subscribers, s.topics[t.onBus] = subscribers, t
	return nil
}

func (s *Service) retire(ctx context.Context, subscribers ...*Subscriber) {
	for _, sub := range subscribers {
		sub.deleted.Store(true)
	}
	s.dropPending(ctx, queuesOf(subscribers))
}

func queuesOf(subscribers []*Subscriber) (queues []string) {
	for _, sub := range subscribers {
		queues = append(queues, sub.queue)
	}
	return queues
}

package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/mq/mq"
	"github.com/mq/mq/cmd/mq/internal/letters"
)

// A queue's name does not say who made it, so the service deletes only those that the catalogue
// lists as pending. A change lists its queues before it touches them, and clears them when it is done.

const pendingKey = "serve/pending"

// claimName readies a name for a new subscriber's queue, unless another program has something under it.
func (s *Service) claimName(ctx context.Context, queue string) error {
	if s.pending[queue] { // an earlier subscriber has left it behind
		return s.drop(ctx, queue)
	}
	if found, err := s.store.Queues(ctx, queue); err != nil {
		return err
	} else if len(found) > 0 {
		return fmt.Errorf("%w: there is a group %q", ErrQueueTaken, queue)
	}
	found, err := s.store.Letters(ctx, queue, 1)
	if len(found) > 0 {
		return fmt.Errorf("%w: there are dead letters of %q", ErrQueueTaken, queue)
	}
	return err
}

func (s *Service) addPending(ctx context.Context, queues []string) error {
	pending := maps.Clone(s.pending)
	for _, queue := range queues {
		pending[queue] = true
	}
	err := s.savePending(ctx, pending)
	if err == nil {
		s.pending = pending
	}
	return err
}

// clearPending ends a change, which holds even if that cannot be stored.
func (s *Service) clearPending(ctx context.Context, queues []string) {
	for _, queue := range queues {
		delete(s.pending, queue)
	}
	if err := s.savePending(ctx, s.pending); err != nil {
		s.log.Warn("could not store that a change is finished; the next change or start will", "error", err)
	}
}

func (s *Service) savePending(ctx context.Context, pending map[string]bool) error {
	if len(pending) == 0 {
		_, err := s.store.DeleteEntry(ctx, pendingKey)
		return err
	}
	value, err := json.Marshal(slices.Sorted(maps.Keys(pending)))
	if err != nil {
		return err
	}
	return s.store.SetEntry(ctx, pendingKey, string(value))
}

// dropPending removes queues that no record names. One that it cannot remove stays pending.
func (s *Service) dropPending(ctx context.Context, queues []string) {
	var dropped []string
	for _, queue := range queues {
		if err := s.drop(ctx, queue); err != nil {
			s.log.Warn("could not remove an unused queue; the next start will", "queue", queue, "error", err)
		} else {
			dropped = append(dropped, queue)
		}
	}
	s.clearPending(ctx, dropped)
}

// finishPending drops what the changes of an earlier run have left behind.
func (s *Service) finishPending(ctx context.Context, stored string, inUse map[string]bool) error {
	if stored == "" {
		return nil
	}
	var queues []string
	if err := json.Unmarshal([]byte(stored), &queues); err != nil {
		return fmt.Errorf("reading %s: %w", pendingKey, err)
	}
	queues = slices.DeleteFunc(queues, func(queue string) bool { return inUse[queue] })
	for _, queue := range queues {
		s.pending[queue] = true
	}
	s.dropPending(ctx, queues)
	return nil
}

// drop removes a queue, if there is one, and its dead letters.
func (s *Service) drop(ctx context.Context, queue string) error {
	if err := s.bus.DeleteGroup(ctx, queue); err != nil && !errors.Is(err, mq.ErrNoRoute) {
		return err
	}
	_, err := letters.All(ctx, s.bus, queue, s.bus.Discard)
	return err
}

package service

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
)

// Writing a topic's record is the one step that decides a change. Queues are made before it and
// dropped after it, so a crash can leave only queues that no record names. Those are pending.

const (
	recordPrefix  = "serve/topics/"
	recordVersion = 1
)

// A record is a topic as it is stored.
type record struct {
	Version     int    `json:"version"`
	Name        string `json:"name"`
	Subscribers []Spec `json:"subscribers"`
}

func recordKey(topic string) string { return recordPrefix + digest(topic) }

func (s *Service) save(ctx context.Context, topic string, subscribers []*Subscriber) error {
	r := record{Version: recordVersion, Name: topic}
	for _, sub := range subscribers {
		r.Subscribers = append(r.Subscribers, sub.spec)
	}
	value, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return s.store.SetEntry(ctx, recordKey(topic), string(value))
}

func (s *Service) restore(ctx context.Context) error {
	values, err := s.store.Entries(ctx)
	if err != nil {
		return fmt.Errorf("reading the topics: %w", err)
	}
	inUse := make(map[string]bool)
	for key, value := range values {
		if !strings.HasPrefix(key, recordPrefix) {
			continue
		}
		t, err := s.restoreTopic([]byte(value))
		if err != nil {
			return fmt.Errorf("restoring %s: %w", key, err)
		}
		s.topics[t.onBus] = t
		for _, sub := range t.subscribers {
			inUse[sub.queue] = true
		}
	}
	return s.finishPending(ctx, values[pendingKey], inUse)
}

func (s *Service) restoreTopic(value []byte) (*Topic, error) {
	var r record
	if err := json.Unmarshal(value, &r); err != nil {
		return nil, err
	}
	if r.Version != recordVersion {
		return nil, fmt.Errorf("the topic is stored in version %d, and this mq reads version %d", r.Version, recordVersion)
	}
	t := s.newTopic(r.Name)
	for _, spec := range r.Subscribers {
		sub, err := t.attach(spec)
		if err != nil {
			return nil, err
		}
		t.subscribers = append(t.subscribers, sub)
	}
	return t, nil
}

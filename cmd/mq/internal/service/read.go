package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/mq/mq"
)

// A Message is what a reader gets.
type Message struct {
	ID, Text, Topic, Key string
	Attempt              int // counted since the service started
}

// Read leases up to limit messages, oldest first and one per key. It returns as soon as there is
// one, and with none once wait has passed or the service drains.
func (sub *Subscriber) Read(ctx context.Context, limit int, wait time.Duration) ([]Message, error) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	draining := sub.service.draining
	defer context.AfterFunc(draining, cancel)()
	for draining.Err() == nil {
		deliveries, err := sub.puller.Receive(waiting, limit)
		switch {
		case ctx.Err() != nil: // nobody is left to reply to
			giveBack(deliveries...)
			return nil, ctx.Err()
		case errors.Is(err, context.Canceled):
		case errors.Is(err, context.DeadlineExceeded):
			return nil, sub.confirmEmpty(ctx)
		case err != nil:
			return nil, sub.explain(err)
		default:
			if msgs, err := sub.lend(deliveries); err != nil || len(msgs) > 0 {
				return msgs, err
			}
		}
	}
	return nil, nil
}

// confirmEmpty tells a queue that has nothing from a database that is lost.
func (sub *Subscriber) confirmEmpty(ctx context.Context) error {
	if _, err := sub.hold(); err != nil {
		return err
	}
	return sub.service.Health(ctx)
}

// lend records the deliveries' leases, and leaves out those that no reader should get.
func (sub *Subscriber) lend(deliveries []*delivery) ([]Message, error) {
	h, err := sub.hold()
	if err != nil {
		giveBack(deliveries...)
		return nil, err
	}
	msgs := make([]Message, 0, len(deliveries))
	for _, d := range deliveries {
		if !h.lend(d) {
			continue
		}
		if msg, err := sub.service.show(d.Message); err != nil {
			_ = d.Nack(mq.Reject(err)) // if the lease is over already, the next read rejects it
		} else {
			msgs = append(msgs, msg)
		}
	}
	return msgs, nil
}

// giveBack ends leases without using an attempt. It does not matter if they have ended.
func giveBack(deliveries ...*delivery) {
	for _, d := range deliveries {
		_ = d.Nack(mq.Defer(0))
	}
}

// show describes a message. If its value has no form as text, it leaves that out and says why.
func (s *Service) show(m mq.Message[any]) (Message, error) {
	msg := Message{ID: m.ID(), Topic: m.Topic, Key: m.Key, Attempt: m.Attempt}
	if t := s.topicOnBus(m.Topic); t != nil {
		msg.Topic = t.name
	}
	var err error
	msg.Text, err = textOf(m.Value)
	return msg, err
}

// textOf returns text as it is, and as JSON any other value, which a Go program may have published.
func textOf(value any) (string, error) {
	var text string
	switch v := value.(type) {
	case string:
		text = v
	case []byte:
		text = string(v)
	default:
		encoded, err := json.Marshal(v)
		if err != nil {
			return "", fmt.Errorf("the message has no form in JSON: %w", err)
		}
		text = string(encoded)
	}
	if !utf8.ValidString(text) {
		return "", errors.New("the message is not UTF-8 text")
	}
	return text, nil
}

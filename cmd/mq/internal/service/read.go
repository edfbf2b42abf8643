package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/mq/mq"
	"github.com/mq/mq/cmd/mq/internal/budget"
)

const (
	// Overhead is about what an element of a reply takes besides its texts.
	Overhead = 128
	// A read ends with the message that takes it to maxReadBytes.
	maxReadBytes = 4 << 20
	// passTimeout bounds a read's wait for a message that has been fetched, and is on its way to the bus.
	passTimeout = 2 * time.Millisecond
)

// ended returns a context with which Receive does not wait.
func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// A Message is what a reader gets.
type Message struct {
	ID, Text, Topic, Key string
	Attempt              int    // counted since the service started
	Receipt              string // of its lease
}

func (m *Message) size() int { return len(m.ID) + len(m.Text) + len(m.Topic) + len(m.Key) + Overhead }

// Read leases up to limit messages, oldest first and one per key, and makes share cover them. It
// returns as soon as there is one, and with none once wait has passed or the service drains.
func (sub *Subscriber) Read(ctx context.Context, limit int, wait time.Duration, share *budget.Share) ([]Message, error) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	draining := sub.service.draining
	defer context.AfterFunc(draining, cancel)()
	r := reading{Subscriber: sub, share: share, ended: ended()}
	var err error
	for err == nil && len(r.msgs) < limit && r.size < maxReadBytes && draining.Err() == nil {
		err = r.advance(waiting)
	}
	switch {
	case ctx.Err() != nil: // nobody is left to reply to
		for _, l := range r.leases {
			l.giveBack()
		}
		return nil, ctx.Err()
	case len(r.msgs) > 0, err == nil, errors.Is(err, context.Canceled):
		return r.msgs, nil
	case errors.Is(err, context.DeadlineExceeded):
		return nil, sub.confirmEmpty(ctx)
	}
	return nil, sub.explain(err)
}

// A reading is a Read under way.
type reading struct {
	*Subscriber
	share  *budget.Share
	ended  context.Context
	msgs   []Message
	leases []*lease
	size   int
}

var errNoRoom = errors.New("the reply has no room for another message")

// advance deals with one delivery. It waits, for that or for room, only while the reading is empty.
func (r *reading) advance(waiting context.Context) error {
	d, err := r.receive(waiting)
	if err != nil {
		return err
	}
	sess, err := r.session()
	if err != nil {
		giveBack(d)
		return err
	}
	msg, unreadable := r.service.show(d.Message)
	d.Value = nil // or the lease would keep a second copy
	if size := r.size + msg.size(); !r.share.TryReserve(size) {
		giveBack(d)
		if len(r.msgs) > 0 {
			return errNoRoom
		}
		return r.share.Reserve(waiting, size)
	}
	switch l := sess.startLease(d); {
	case l == nil:
	case unreadable != nil:
		_ = l.nack(mq.Reject(unreadable)) // if the lease is over already, the next read rejects it
	default:
		msg.Receipt = l.receipt
		r.msgs, r.leases, r.size = append(r.msgs, msg), append(r.leases, l), r.size+msg.size()
	}
	return nil
}

// receive takes one message, since those of one Receive stay in memory until all are settled.
func (r *reading) receive(waiting context.Context) (*delivery, error) {
	got, err := r.puller.Receive(r.ended, 1)
	switch {
	case err == nil:
	case len(r.msgs) == 0:
		r.share.Release() // another reader has taken the message that it was for
		got, err = r.puller.Receive(waiting, 1)
	case r.expectsMore():
		passing, cancel := context.WithTimeout(waiting, passTimeout)
		defer cancel()
		got, err = r.puller.Receive(passing, 1)
	}
	if err != nil {
		return nil, err
	}
	return got[0], nil
}

func (r *reading) expectsMore() bool {
	sess, err := r.session()
	return err == nil && sess.hasUnpassed()
}

// confirmEmpty tells a queue that has nothing from a database that is lost.
func (sub *Subscriber) confirmEmpty(ctx context.Context) error {
	if _, err := sub.session(); err != nil {
		return err
	}
	return sub.service.Health(ctx)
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

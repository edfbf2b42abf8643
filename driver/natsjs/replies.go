package natsjs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// replies counts the server's answers to groups of messages. A group shares a reply subject, which
// is much cheaper than a future for each message.
type replies struct {
	inbox string

	mu      sync.Mutex // guards the rest, and each waiting call
	calls   uint64
	waiting map[string]*call
}

type call struct {
	msgs     []nats.Msg
	missing  int
	accepted int
	err      error // the first refusal
	done     chan struct{}
}

func (r *replies) listen(conn *nats.Conn) error {
	r.inbox, r.waiting = conn.NewInbox()+".", make(map[string]*call)
	_, err := subscribe(conn, r.inbox+"*", r.take)
	return err
}

// subscribe lifts the client's limits, at which it drops messages. We get only what we ask for.
func subscribe(conn *nats.Conn, subject string, handle nats.MsgHandler) (*nats.Subscription, error) {
	sub, err := conn.Subscribe(subject, handle)
	if err != nil {
		return nil, err
	}
	return sub, sub.SetPendingLimits(-1, -1)
}

func (r *replies) take(reply *nats.Msg) {
	err := refusal(reply)
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.waiting[reply.Subject]
	if c == nil {
		return
	}
	if err == nil {
		c.accepted++
	} else if c.err == nil {
		c.err = err
	}
	if c.missing--; c.missing == 0 {
		delete(r.waiting, reply.Subject)
		close(c.done)
	}
}

// deny ends the calls that wait for an answer from a subject which the server does not permit.
func (r *replies) deny(d denial) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for inbox, c := range r.waiting {
		for i := range c.msgs {
			if c.msgs[i].Subject == d.subject {
				c.err = d.err
				delete(r.waiting, inbox)
				close(c.done)
				break
			}
		}
	}
}

var errDuplicate = errors.New("the stream has taken a message with this Nats-Msg-Id before")

func refusal(reply *nats.Msg) error {
	if len(reply.Data) == 0 && reply.Header.Get("Status") == "503" {
		return nats.ErrNoResponders
	}
	if bytes.Contains(reply.Data, []byte(`"duplicate":`)) {
		return errDuplicate
	}
	if !bytes.Contains(reply.Data, []byte(`"error":`)) {
		return nil
	}
	var answer struct{ Error *jetstream.APIError }
	if err := json.Unmarshal(reply.Data, &answer); err != nil || answer.Error == nil {
		return fmt.Errorf("the server answered %q", reply.Data)
	}
	return answer.Error
}

// errNoAnswer is what comes of a message that a cluster's leader takes with it when it fails.
var errNoAnswer = fmt.Errorf("the server has not answered in %v", apiTimeout)

// confirm sends messages in order, and waits for the answers to all. It returns how many the server
// accepted, and the first refusal.
func (l *link) confirm(ctx context.Context, msgs []nats.Msg) (accepted int, err error) {
	if len(msgs) == 0 {
		return 0, nil
	}
	r, c := &l.replies, &call{msgs: msgs, missing: len(msgs), done: make(chan struct{})}
	r.mu.Lock()
	r.calls++
	subject := r.inbox + strconv.FormatUint(r.calls, 36)
	r.waiting[subject] = c
	r.mu.Unlock()

	for i := 0; i < len(msgs) && err == nil; i++ {
		msgs[i].Reply = subject
		err = l.send(&msgs[i])
	}
	if err == nil {
		select {
		case <-time.After(apiTimeout):
			err = errNoAnswer
		case <-c.done:
			return c.accepted, c.err
		case <-ctx.Done():
			err = ctx.Err()
		case <-l.life.Done():
			err = errLinkLost
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.waiting, subject)
	return c.accepted, err
}

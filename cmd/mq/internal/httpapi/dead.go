package httpapi

import (
	"time"

	"github.com/mq/mq/cmd/mq/internal/service"
)

const defaultLetterLimit = 100

type letterReply struct {
	messageReply
	Reason string    `json:"reason"`
	Error  string    `json:"error"`
	At     time.Time `json:"at"`
}

type countReply struct {
	Count int `json:"count"`
}

func listDead(c *call, sub *service.Subscriber) (any, error) {
	limit, err := limitIn(c.URL.Query(), defaultLetterLimit)
	if err != nil {
		return nil, err
	}
	found, err := sub.DeadLetters(c.Context(), limit)
	list := make([]letterReply, len(found))
	for i, l := range found {
		list[i] = letterReply{replyFor(l.Message, true), l.Reason, l.Error, l.At.UTC()}
	}
	return list, err
}

func redrive(c *call, sub *service.Subscriber) (any, error) {
	n, err := sub.Redrive(c.Context(), c.letterIDs()...)
	return countReply{n}, err
}

func discard(c *call, sub *service.Subscriber) (any, error) {
	n, err := sub.Discard(c.Context(), c.letterIDs()...)
	return countReply{n}, err
}

// letterIDs returns the id in the path, or none on the routes that act on all letters.
func (c *call) letterIDs() []string {
	if id := c.PathValue("id"); id != "" {
		return []string{id}
	}
	return nil
}

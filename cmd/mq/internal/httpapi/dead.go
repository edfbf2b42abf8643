package httpapi

import (
	"time"

	"github.com/mq/mq/cmd/mq/internal/service"
)

const defaultLetterLimit = 100

type letterDetails struct {
	details
	Reason string    `json:"reason"`
	Error  string    `json:"error"`
	At     time.Time `json:"at"`
}

type countReply struct {
	Count int `json:"count"`
}

func listDead(c *call, sub *service.Subscriber) (any, error) {
	limit, err := c.limit(defaultLetterLimit)
	if err != nil {
		return nil, err
	}
	return stream(func(send func(element) error) error {
		return sub.EachDeadLetter(c.Context(), limit, func(l service.DeadLetter) error {
			return send(element{l.ID, l.Text, letterDetails{detailsOf(l.Message), l.Reason, l.Error, l.At.UTC()}})
		})
	}), c.reserveReply(service.LetterPageBytes)
}

// The routes that act on all letters have no id.

func redrive(c *call, sub *service.Subscriber) (any, error) {
	n, err := sub.Redrive(c.Context(), c.PathValue("id"))
	return countReply{n}, err
}

func discard(c *call, sub *service.Subscriber) (any, error) {
	n, err := sub.Discard(c.Context(), c.PathValue("id"))
	return countReply{n}, err
}

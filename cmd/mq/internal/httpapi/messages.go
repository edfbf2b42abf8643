package httpapi

import (
	"cmp"
	"strconv"
	"time"

	"github.com/mq/mq/cmd/mq/internal/service"
)

const (
	defaultReadLimit = 10
	maxWait          = 2 * time.Minute
)

func publish(c *call, t *service.Topic) (any, error) {
	var msg service.Outgoing
	if err := c.decode(&msg); err != nil {
		return nil, err
	}
	return nil, t.Publish(c.Context(), msg)
}

func publishBatch(c *call, t *service.Topic) (any, error) {
	var msgs []service.Outgoing
	if err := c.decode(&msgs); err != nil {
		return nil, err
	}
	return nil, t.PublishBatch(c.Context(), msgs)
}

// A messageReply has only blockqueue's two fields unless details are asked for, since its clients
// may decode it into a map of strings.
type messageReply struct {
	ID   string `json:"id"`
	Text string `json:"message"`
	*details
}

type details struct {
	Topic   string `json:"topic"`
	Key     string `json:"key"`
	Attempt int    `json:"attempt"`
}

func replyFor(msg service.Message, detailed bool) messageReply {
	r := messageReply{ID: msg.ID, Text: msg.Text}
	if detailed {
		r.details = &details{msg.Topic, msg.Key, msg.Attempt}
	}
	return r
}

func read(c *call, sub *service.Subscriber) (any, error) {
	query := c.URL.Query()
	wait, err := time.ParseDuration(query.Get("timeout"))
	if err != nil || wait <= 0 {
		return nil, mistakef("timeout must be a positive duration with its unit, such as timeout=5s")
	}
	limit, err := limitIn(query, defaultReadLimit)
	if err != nil {
		return nil, err
	}
	detailed, err := strconv.ParseBool(cmp.Or(query.Get("details"), "false"))
	if err != nil {
		return nil, mistakef("details must be true or false")
	}
	msgs, err := sub.Read(c.Context(), limit, min(wait, maxWait))
	list := make([]messageReply, len(msgs))
	for i, msg := range msgs {
		list[i] = replyFor(msg, detailed)
	}
	return list, err
}

func ack(c *call, sub *service.Subscriber) (any, error) {
	return nil, sub.Ack(c.Context(), c.PathValue("id"))
}

func nack(c *call, sub *service.Subscriber) (any, error) {
	var request struct {
		Error  string    `json:"error"`
		Delay  *duration `json:"delay"`
		Reject bool      `json:"reject"`
	}
	if err := c.decodeOptional(&request); err != nil {
		return nil, err
	}
	failure := service.Failure{Cause: request.Error, Delay: (*time.Duration)(request.Delay), Reject: request.Reject}
	return nil, sub.Nack(c.Context(), c.PathValue("id"), failure)
}

func extend(c *call, sub *service.Subscriber) (any, error) {
	request := struct {
		Duration duration `json:"duration"`
	}{duration(sub.Spec().Lease)}
	if err := c.decodeOptional(&request); err != nil {
		return nil, err
	}
	return nil, sub.Extend(c.PathValue("id"), time.Duration(request.Duration))
}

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

type batch []service.Outgoing

func (batch) limit() int { return service.MaxBatch }

func publishBatch(c *call, t *service.Topic) (any, error) {
	var msgs batch
	if err := c.decode(&msgs); err != nil {
		return nil, err
	}
	return nil, t.PublishBatch(c.Context(), msgs)
}

// details come only when asked for, since blockqueue's clients may refuse fields that it lacks.
type details struct {
	Topic   string `json:"topic"`
	Key     string `json:"key"`
	Attempt int    `json:"attempt"`
	Receipt string `json:"receipt,omitempty"`
}

func detailsOf(msg service.Message) details {
	return details{msg.Topic, msg.Key, msg.Attempt, msg.Receipt}
}

func read(c *call, sub *service.Subscriber) (any, error) {
	wait, err := time.ParseDuration(c.query.Get("timeout"))
	if err != nil || wait <= 0 {
		return nil, badRequestf("timeout must be a positive duration with its unit, such as timeout=5s")
	}
	limit, err := c.limit(defaultReadLimit)
	if err != nil {
		return nil, err
	}
	detailed, err := strconv.ParseBool(c.query.Get("details"))
	if err != nil && c.query.Has("details") {
		return nil, badRequestf("details must be true or false")
	}
	msgs, err := sub.Read(c.Context(), limit, min(wait, maxWait), &c.replyShare)
	return stream(func(send func(element) error) error {
		for _, msg := range msgs {
			e := element{id: msg.ID, text: msg.Text}
			if detailed {
				e.more = detailsOf(msg)
			}
			if err := send(e); err != nil {
				return err
			}
		}
		return nil
	}), err
}

// lease returns what the request says of the lease that it means.
func (c *call) lease() (service.LeaseRef, error) {
	ref := service.LeaseRef{ID: c.PathValue("id"), Receipt: c.query.Get("receipt")}
	if ref.Receipt == "" && c.query.Has("receipt") {
		return ref, badRequestf("receipt is empty; a read gives one with details=true")
	}
	return ref, nil
}

func ack(c *call, sub *service.Subscriber) (any, error) {
	ref, err := c.lease()
	if err != nil {
		return nil, err
	}
	return nil, sub.Ack(c.Context(), ref)
}

func nack(c *call, sub *service.Subscriber) (any, error) {
	var request struct {
		Error  string    `json:"error,omitempty"`
		Delay  *duration `json:"delay,omitempty"`
		Reject bool      `json:"reject,omitempty"`
	}
	ref, err := c.lease()
	if err = cmp.Or(err, c.decodeOptional(&request)); err != nil {
		return nil, err
	}
	failure := service.Failure{Cause: request.Error, Delay: (*time.Duration)(request.Delay), Reject: request.Reject}
	return nil, sub.Nack(c.Context(), ref, failure)
}

func extend(c *call, sub *service.Subscriber) (any, error) {
	request := struct {
		Duration duration `json:"duration,omitempty"`
	}{duration(sub.Spec().Lease)}
	ref, err := c.lease()
	if err = cmp.Or(err, c.decodeOptional(&request)); err != nil {
		return nil, err
	}
	return nil, sub.Extend(ref, time.Duration(request.Duration))
}

package httpapi

import (
	"errors"
	"math"
	"time"

	"github.com/mq/mq/cmd/mq/internal/service"
)

// What blockqueue makes of a visibility_duration that it cannot read, and of one that is too short.
const (
	defaultLease  = 5 * time.Minute
	fallbackLease = time.Minute
)

type subscriberRequest struct {
	Name    string `json:"name"`
	Pattern string `json:"pattern"`
	Option  struct {
		MaxAttempts        int    `json:"max_attempts"` // redeliveries, despite its name
		VisibilityDuration string `json:"visibility_duration"`
	} `json:"option"`
}

func (c *call) specs(requests []subscriberRequest) []service.Spec {
	specs := make([]service.Spec, len(requests))
	for i, r := range requests {
		redeliveries := min(max(r.Option.MaxAttempts, 1), math.MaxInt32-1)
		specs[i] = service.Spec{Name: r.Name, Pattern: r.Pattern, Deliveries: redeliveries + 1, Lease: c.lease(r.Option.VisibilityDuration)}
	}
	return specs
}

// lease reads a visibility_duration. Clients of blockqueue may send anything, so it refuses nothing.
func (c *call) lease(text string) time.Duration {
	lease, err := time.ParseDuration(text)
	switch {
	case text == "":
		return defaultLease
	case err != nil:
		lease = defaultLease
	case lease <= 0:
		lease = fallbackLease
	default:
		return lease
	}
	if c.api.faults.due() {
		c.api.log.Warn("visibility_duration is not a positive duration, such as 30s", "given", text[:min(len(text), 64)], "used", lease)
	}
	return lease
}

func (a *api) createTopic(c *call) (any, error) {
	var request struct {
		Name        string              `json:"name"`
		Subscribers []subscriberRequest `json:"subscribers"`
	}
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	return nil, a.service.CreateTopic(c.Context(), request.Name, c.specs(request.Subscribers))
}

func deleteTopic(c *call, t *service.Topic) (any, error) { return nil, t.Delete(c.Context()) }

func addSubscribers(c *call, t *service.Topic) (any, error) {
	var requests []subscriberRequest
	if err := c.decode(&requests); err != nil {
		return nil, err
	}
	return nil, t.AddSubscribers(c.Context(), c.specs(requests))
}

func removeSubscriber(c *call, t *service.Topic) (any, error) {
	return nil, t.RemoveSubscriber(c.Context(), name(c.Request, "subscriber"))
}

type subscriberReply struct {
	Name    string `json:"name"`
	Pattern string `json:"pattern,omitempty"`
	Waiting int    `json:"unpublished_message"`
	Leased  int    `json:"unacked_message"`
}

func listSubscribers(c *call, t *service.Topic) (any, error) {
	list := []subscriberReply{}
	for _, sub := range t.Subscribers() {
		waiting, leased, err := sub.Counts(c.Context())
		switch {
		case errors.Is(err, service.ErrSubscriberDeleted):
		case err != nil:
			return nil, err
		default:
			list = append(list, subscriberReply{sub.Spec().Name, sub.Spec().Pattern, waiting, leased})
		}
	}
	return list, nil
}

func (a *api) health(c *call) (any, error) { return nil, a.service.Health(c.Context()) }

package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/mq/mq/cmd/mq/internal/service"
)

const defaultVisibility = "5m"

type subscriberRequest struct {
	Name    string `json:"name"`
	Pattern string `json:"pattern,omitempty"`
	Option  struct {
		MaxAttempts        int    `json:"max_attempts,omitempty"` // redeliveries, despite its name
		VisibilityDuration string `json:"visibility_duration,omitempty"`
	} `json:"option,omitempty"`
}

// spec takes 0 and "" for options that are left out, since blockqueue's own types send those.
func (r subscriberRequest) spec() (service.Spec, error) {
	visibility := cmp.Or(r.Option.VisibilityDuration, defaultVisibility)
	lease, err := time.ParseDuration(visibility)
	switch {
	case err != nil || lease <= 0:
		return service.Spec{}, fmt.Errorf(`"visibility_duration": %.32q is not a positive duration with its unit, such as 30s`, visibility)
	case r.Option.MaxAttempts < 0:
		return service.Spec{}, errors.New(`"max_attempts" is negative; for no limit, give a large number`)
	}
	redeliveries := min(max(r.Option.MaxAttempts, 1), math.MaxInt32-1)
	return service.Spec{Name: r.Name, Pattern: r.Pattern, Deliveries: redeliveries + 1, Lease: lease}, nil
}

type subscriberRequests []subscriberRequest

func (subscriberRequests) limit() int { return service.MaxSubscribers }

func (requests subscriberRequests) specs() (specs []service.Spec, err error) {
	specs = make([]service.Spec, len(requests))
	for i, r := range requests {
		if specs[i], err = r.spec(); err != nil {
			return nil, badRequestf("the subscriber %.64q: %w", r.Name, err)
		}
	}
	return specs, nil
}

func (a *api) createTopic(c *call) (any, error) {
	var request struct {
		Name        string             `json:"name"`
		Subscribers subscriberRequests `json:"subscribers,omitempty"`
	}
	if err := c.accept(withBody()); err != nil {
		return nil, err
	}
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	specs, err := request.Subscribers.specs()
	if err != nil {
		return nil, err
	}
	return nil, a.service.CreateTopic(c.Context(), request.Name, specs)
}

func deleteTopic(c *call, t *service.Topic) (any, error) { return nil, t.Delete(c.Context()) }

func addSubscribers(c *call, t *service.Topic) (any, error) {
	var requests subscriberRequests
	if err := c.decode(&requests); err != nil {
		return nil, err
	}
	specs, err := requests.specs()
	if err != nil {
		return nil, err
	}
	return nil, t.AddSubscribers(c.Context(), specs)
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
	subscribers, size := t.Subscribers(), 0
	for _, sub := range subscribers {
		size += len(sub.Spec().Name) + len(sub.Spec().Pattern) + service.Overhead
	}
	if err := c.reserveReply(size); err != nil {
		return nil, err
	}
	list := []subscriberReply{}
	for _, sub := range subscribers {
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

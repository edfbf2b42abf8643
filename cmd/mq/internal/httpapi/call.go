package httpapi

import (
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/mq/mq/cmd/mq/internal/budget"
	"github.com/mq/mq/cmd/mq/internal/service"
)

type api struct {
	service         *service.Service
	log             *slog.Logger
	bodies, replies *budget.Budget
	faults          faultLog
}

func newAPI(s *service.Service, log *slog.Logger) *api {
	return &api{service: s, log: log, bodies: budget.New(bodyBudget), replies: budget.New(replyBudget)}
}

// A call is one request. Its handler returns the reply's data, or nil for a reply without.
type call struct {
	*http.Request
	api                   *api
	query                 url.Values // set by accept
	bodyShare, replyShare budget.Share
}

func (a *api) handle(serve func(*call) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := &call{Request: r, api: a, bodyShare: a.bodies.Share(), replyShare: a.replies.Share()}
		defer c.bodyShare.Release()
		defer c.replyShare.Release()
		if data, err := serve(c); err != nil {
			c.fail(w, err)
		} else {
			c.succeed(w, data)
		}
	})
}

// An input is what a route takes besides its path.
type input struct {
	body       bool
	parameters []string
}

func withBody(parameters ...string) input { return input{true, parameters} }
func noBody(parameters ...string) input   { return input{false, parameters} }

// accept refuses what the route would ignore, since its sender meant something by it. For instance,
// DELETE …/dead?id=7 would discard every letter.
func (c *call) accept(in input) (err error) {
	if c.URL.RawQuery != "" {
		if c.query, err = url.ParseQuery(c.URL.RawQuery); err != nil {
			return badRequestf("the query is malformed: %w", err)
		}
		for _, name := range slices.Sorted(maps.Keys(c.query)) {
			switch values := c.query[name]; {
			case !slices.Contains(in.parameters, name):
				return unknown("parameter", name, in.parameters)
			case len(values) > 1:
				return badRequestf("the parameter %q is given twice", name)
			}
		}
	}
	if in.body || c.ContentLength == 0 {
		return nil
	}
	return c.decodeOptional(new(struct{}))
}

func (a *api) onTopic(serve func(*call, *service.Topic) (any, error), in input) http.Handler {
	return a.handle(func(c *call) (any, error) {
		t, err := a.service.Topic(name(c.Request, "topic"))
		if err == nil {
			err = c.accept(in)
		}
		if err != nil {
			return nil, err
		}
		return serve(c, t)
	})
}

func (a *api) onSubscriber(serve func(*call, *service.Subscriber) (any, error), in input) http.Handler {
	return a.onTopic(func(c *call, t *service.Topic) (any, error) {
		sub, err := t.Subscriber(name(c.Request, "subscriber"))
		if err != nil {
			return nil, err
		}
		return serve(c, sub)
	}, in)
}

// limit returns the query's limit, or fallback if it gives none.
func (c *call) limit(fallback int) (int, error) {
	if !c.query.Has("limit") {
		return fallback, nil
	}
	limit, err := strconv.Atoi(c.query.Get("limit"))
	if err != nil || limit < 1 || limit > service.MaxBatch {
		return 0, badRequestf("limit must be a number from 1 to %d", service.MaxBatch)
	}
	return limit, nil
}

package httpapi

import (
	"log/slog"
	"net/http"
	"net/url"
	"strconv"

	"github.com/mq/mq/cmd/mq/internal/service"
)

type api struct {
	service     *service.Service
	log         *slog.Logger
	largeBodies chan struct{} // holds a token for each
	faults      faultLog
}

// A call is one request. Its handler returns the reply's data, or nil for a reply without.
type call struct {
	*http.Request
	api   *api
	large bool // it holds a token of largeBodies
}

func (a *api) handle(serve func(*call) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := &call{Request: r, api: a}
		defer func() {
			if c.large {
				<-a.largeBodies
			}
		}()
		if data, err := serve(c); err != nil {
			c.fail(w, err)
		} else {
			succeed(w, data)
		}
	})
}

func (a *api) onTopic(serve func(*call, *service.Topic) (any, error)) http.Handler {
	return a.handle(func(c *call) (any, error) {
		t, err := a.service.Topic(name(c.Request, "topic"))
		if err != nil {
			return nil, err
		}
		return serve(c, t)
	})
}

func (a *api) onSubscriber(serve func(*call, *service.Subscriber) (any, error)) http.Handler {
	return a.onTopic(func(c *call, t *service.Topic) (any, error) {
		sub, err := t.Subscriber(name(c.Request, "subscriber"))
		if err != nil {
			return nil, err
		}
		return serve(c, sub)
	})
}

// limitIn returns the query's limit, or fallback if it gives none.
func limitIn(query url.Values, fallback int) (int, error) {
	if !query.Has("limit") {
		return fallback, nil
	}
	limit, err := strconv.Atoi(query.Get("limit"))
	if err != nil || limit < 1 || limit > service.MaxBatch {
		return 0, mistakef("limit must be a number from 1 to %d", service.MaxBatch)
	}
	return limit, nil
}

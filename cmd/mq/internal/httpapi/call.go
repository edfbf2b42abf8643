package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/mq/mq/cmd/mq/internal/service"
)

const (
	maxBody = 8 << 20
	// Bodies past smallBody take turns, which bounds the memory of all requests together.
	smallBody      = 64 << 10
	maxLargeBodies = 16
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

var (
	buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

	errTooLarge = fmt.Errorf("the body is over the limit of %d bytes", maxBody)
)

// decode reads the body, which is one JSON value, into v. An empty body is an error that wraps io.EOF.
func (c *call) decode(v any) error {
	body := buffers.Get().(*bytes.Buffer)
	defer func() {
		if !c.large {
			body.Reset()
			buffers.Put(body)
		}
	}()
	if err := c.readBody(body); err != nil {
		return err
	}
	text := bytes.TrimSpace(body.Bytes())
	switch {
	case len(text) == 0:
		return mistake{io.EOF}
	case !utf8.Valid(text): // the decoder would replace the bytes, and so change the message
		return mistakef("the body is not UTF-8")
	}
	if err := json.Unmarshal(text, v); err != nil {
		return mistake{err}
	}
	return nil
}

// decodeOptional is decode for a body that may be left out.
func (c *call) decodeOptional(v any) error {
	if err := c.decode(v); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (c *call) readBody(into *bytes.Buffer) error {
	if c.ContentLength > maxBody {
		return errTooLarge
	}
	n, err := into.ReadFrom(io.LimitReader(c.Body, smallBody))
	if n == smallBody && err == nil {
		select {
		case c.api.largeBodies <- struct{}{}:
			c.large = true
		case <-time.After(readTimeout / 2):
			return errors.New("too many large requests are under way")
		}
		_, err = into.ReadFrom(io.LimitReader(c.Body, maxBody-smallBody+1))
	}
	switch {
	case err != nil:
		return mistakef("reading the body: %w", err)
	case into.Len() > maxBody:
		return errTooLarge
	}
	return nil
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

// A duration is a Go duration in a JSON string.
type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = duration(parsed)
	return err
}

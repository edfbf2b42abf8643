// Package mqdebug serves a live page that shows what a bus is doing: its subscriptions, the messages
// that are stuck retrying, its dead letters, and where a topic leads.
//
//	http.Handle("/debug/mq", mqdebug.Handler(m))
//
// The page has no login. Like pprof, it belongs on loopback or behind your own authentication.
// Whoever reaches it sees names, patterns, topics, keys, ids, type names and error texts. Values and
// headers need [WithValues], and nothing can be changed without [WithActions].
package mqdebug

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/sealed"
)

// An Option configures a [Handler].
type Option func(*handler)

// WithValues shows the value and headers of each dead letter, and the stack of a panic.
func WithValues() Option { return func(h *handler) { h.values = true } }

// WithActions lets whoever reaches the page redrive and discard dead letters, and pause and resume
// subscriptions. Requests that a browser makes for another site are refused.
func WithActions() Option { return func(h *handler) { h.actions = true } }

// WithHosts names the hosts, without ports, that a proxy on the same machine serves the page as.
// Over loopback the handler otherwise answers only to localhost and to IP addresses, since any other
// name may be a foreign site's that has been pointed at this machine.
func WithHosts(names ...string) Option {
	return func(h *handler) { h.hosts = append(h.hosts, names...) }
}

// Handler returns the page of a bus. It ignores the request's path, so it works under any prefix, and
// it does nothing between requests. The queries ?json=subscriptions, ?json=retries, ?json=letters
// and ?json=takers&topic=… give the same facts as JSON.
func Handler(m *mq.MQ, opts ...Option) http.Handler {
	if m == nil {
		panic("mqdebug: Handler: the bus is nil")
	}
	h := &handler{m: m, core: *sealed.Of[*bus.Bus](m)}
	for _, opt := range opts {
		opt(h)
	}
	return h
}

type handler struct {
	m       *mq.MQ
	core    *bus.Bus
	sampler sampler
	origins http.CrossOriginProtection

	values, actions bool
	hosts           []string
}

// patience is how long a request waits for a broker, or for room in a backlog.
const patience = 10 * time.Second

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setSafetyHeaders(w.Header())
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()

	answer, err := h.answer(ctx, r)
	switch {
	case err != nil:
		writeError(w, err)
	case answer == nil:
		writePage(w)
	default:
		writeJSON(w, http.StatusOK, answer)
	}
}

// answer returns what to send as JSON, or nil for the page.
func (h *handler) answer(ctx context.Context, r *http.Request) (any, error) {
	if err := h.checkHost(r); err != nil {
		return nil, err
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "bad query: %v", err)
	}
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		return h.view(ctx, query)
	case http.MethodPost:
		if err := h.checkAction(r); err != nil {
			return nil, err
		}
		return h.act(ctx, query)
	}
	return nil, refuse(http.StatusMethodNotAllowed, "use GET to look, and POST to act")
}

func (h *handler) view(ctx context.Context, query url.Values) (any, error) {
	if query.Has("action") {
		return nil, refuse(http.StatusMethodNotAllowed, "an action needs POST")
	}
	if !query.Has("json") {
		return nil, nil
	}
	switch view := query.Get("json"); view {
	case "", "subscriptions":
		return h.subscriptions(query)
	case "retries":
		return h.retries(h.chosen(query)), nil
	case "letters":
		return h.letters(ctx, h.chosen(query))
	case "takers":
		return h.matches(query.Get("topic"))
	default:
		return nil, refuse(http.StatusBadRequest, "there is no view %.40q; use subscriptions, retries, letters or takers", view)
	}
}

// chosen returns the subscription that a query names, which it may do as the page shows the name.
func (h *handler) chosen(query url.Values) string {
	given := query.Get("subscription")
	if given == "" {
		return ""
	}
	name := given
	for _, s := range h.sampler.current(h.m).subscriptions {
		if s.Name == given {
			return given
		}
		if label(s.Name) == given {
			name = s.Name
		}
	}
	return name
}

// Package httpapi serves a queue service over HTTP, with the routes and shapes of blockqueue v0.1.1.
package httpapi

import (
	_ "embed"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mq/mq/cmd/mq/internal/service"
)

// A Route is a method on a path, in the syntax of [http.ServeMux].
type Route struct {
	Method, Path string
	Handler      http.Handler
}

//go:embed openapi.yaml
var openAPI []byte

// Routes returns the routes of the queues. The OpenAPI file describes these and [WatchRoutes].
func Routes(s *service.Service, log *slog.Logger) []Route {
	a := newAPI(s, log)
	const (
		topic      = "/topics/{topic}"
		subscriber = topic + "/subscribers/{subscriber}"
		message    = subscriber + "/messages/{id}"
		dead       = subscriber + "/dead"
	)
	return []Route{
		{http.MethodPost, "/topics", a.handle(a.createTopic)},
		{http.MethodDelete, topic, a.onTopic(deleteTopic, noBody())},
		{http.MethodPost, topic + "/messages", a.onTopic(publish, withBody())},
		{http.MethodPost, topic + "/messages/batch", a.onTopic(publishBatch, withBody())},
		{http.MethodGet, topic + "/subscribers", a.onTopic(listSubscribers, noBody())},
		{http.MethodPost, topic + "/subscribers", a.onTopic(addSubscribers, withBody())},
		{http.MethodDelete, subscriber, a.onTopic(removeSubscriber, noBody())},
		{http.MethodGet, subscriber, a.onSubscriber(read, noBody("timeout", "limit", "details"))},
		{http.MethodDelete, message, a.onSubscriber(ack, noBody("receipt"))},
		{http.MethodPost, message + "/nack", a.onSubscriber(nack, withBody("receipt"))},
		{http.MethodPost, message + "/extend", a.onSubscriber(extend, withBody("receipt"))},
		{http.MethodGet, dead, a.onSubscriber(listDead, noBody("limit"))},
		{http.MethodDelete, dead, a.onSubscriber(discard, noBody())},
		{http.MethodPost, dead + "/redrive", a.onSubscriber(redrive, noBody())},
		{http.MethodDelete, dead + "/{id}", a.onSubscriber(discard, noBody())},
		{http.MethodPost, dead + "/{id}/redrive", a.onSubscriber(redrive, noBody())},
		{http.MethodGet, "/health", a.handle(a.health)},
		{http.MethodGet, "/openapi.yaml", http.HandlerFunc(serveOpenAPI)},
	}
}

const pagePath = "/debug/mq"

// WatchRoutes returns the routes of the live page and, unless it is nil, of metrics.
func WatchRoutes(page, metrics http.Handler) []Route {
	routes := []Route{{http.MethodGet, pagePath, page}, {http.MethodPost, pagePath, page}}
	if metrics == nil {
		return routes
	}
	return append(routes, Route{http.MethodGet, "/metrics", metrics}, Route{http.MethodGet, "/prometheus/metrics", metrics})
}

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = w.Write(openAPI)
}

// methods serves one path. A ServeMux would let HEAD stand for GET, which here leases messages.
type methods map[string]http.Handler

func (m methods) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h := m[r.Method]; h != nil {
		h.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Allow", strings.Join(slices.Sorted(maps.Keys(m)), ", "))
	w.WriteHeader(http.StatusMethodNotAllowed)
}

// Router returns a handler of the routes.
func Router(routes []Route) http.Handler {
	mux, paths := http.NewServeMux(), make(map[string]methods)
	for _, route := range routes {
		if paths[route.Path] == nil {
			paths[route.Path] = methods{}
			mux.Handle(route.Path, paths[route.Path])
		}
		paths[route.Path][route.Method] = route.Handler
	}
	mux.Handle("/topics/{$}", paths["/topics"])
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hasEmptyName(r) {
			r = markEmptyNames(r)
		}
		mux.ServeHTTP(w, r)
	})
}

// emptyName stands in a path for the name "", which a ServeMux would not match, or would drop and so
// redirect the request to another topic. It is not UTF-8, and so is nobody's name.
const emptyName = "\xff"

// hasEmptyName leaves out POST /topics/, which blockqueue takes for POST /topics.
func hasEmptyName(r *http.Request) bool {
	return strings.Contains(r.URL.Path, "//") || strings.HasSuffix(r.URL.Path, "/") && r.Method != http.MethodPost
}

func markEmptyNames(r *http.Request) *http.Request {
	escaped := r.URL.EscapedPath()
	for strings.Contains(escaped, "//") {
		escaped = strings.ReplaceAll(escaped, "//", "/"+url.PathEscape(emptyName)+"/")
	}
	if strings.HasSuffix(escaped, "/") {
		escaped += url.PathEscape(emptyName)
	}
	r = r.Clone(r.Context())
	r.URL.RawPath = escaped
	r.URL.Path, _ = url.PathUnescape(escaped) // it was valid, and still is
	return r
}

// name returns a topic's or subscriber's name from the path.
func name(r *http.Request, wildcard string) string {
	if value := r.PathValue(wildcard); value != emptyName {
		return value
	}
	return ""
}

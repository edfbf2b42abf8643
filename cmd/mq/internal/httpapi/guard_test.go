package httpapi

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/cmd/mq/internal/budget"
)

func TestGuard(t *testing.T) {
	const token = "0123456789abcdef"
	for _, c := range []struct {
		token, host, header, value string
		status                     int
	}{
		{"", "localhost:8080", "", "", 200},
		{"", "127.0.0.1", "", "", 200},
		{"", "[::1]:8080", "", "", 200},
		{"", "rebound.example:8080", "Sec-Fetch-Site", "same-origin", 403},
		{"", "localhost.example", "", "", 403},
		{"", "0.0.0.0:8080", "", "", 403},
		{"", "localhost:8080", "Sec-Fetch-Site", "none", 200},
		{"", "localhost:8080", "Sec-Fetch-Site", "same-origin", 200},
		{"", "localhost:8080", "Sec-Fetch-Site", "same-site", 403},
		{"", "localhost:8080", "Sec-Fetch-Site", "cross-site", 403},
		{"", "localhost:8080", "Origin", "http://localhost:8080", 200},
		{"", "localhost:8080", "Origin", "http://localhost:3000", 403},
		{"", "localhost:8080", "Origin", "null", 403},
		{"", "localhost:8080", "Referer", "https://page.example/", 403},
		{token, "queue.example", "Authorization", "Bearer " + token, 200},
		{token, "queue.example", "Authorization", "bearer " + token, 200},
		{token, "queue.example", "Authorization", "Bearer " + token[1:], 401},
		{token, "queue.example", "Authorization", "Basic " + token, 401},
		{token, "localhost", "", "", 401},
	} {
		request, w, reached := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder(), false
		request.Host = c.host
		request.Header.Set(c.header, c.value)
		Guard(c.token, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached = true })).ServeHTTP(w, request)
		assert.Equal(t, c.status, w.Code, "%+v", c)
		assert.Equal(t, c.status == http.StatusOK, reached, "%+v", c)
	}
}

func TestOnlyThePageTakesTheTokenAsAPassword(t *testing.T) {
	const token, basic = "0123456789abcdef", `Basic realm="mq serve"`
	for _, c := range []struct {
		path, password string
		status         int
		challenge      string
	}{
		{pagePath + "?json", token, 200, ""},
		{pagePath, token[1:], 401, basic},
		{pagePath, "", 401, basic},
		{pagePath + "/../../health", token, 401, "Bearer"},
		{"/metrics", token, 401, "Bearer"},
		{sub, token, 401, "Bearer"},
	} {
		request, w := newRequest(t.Context(), "GET "+c.path, nil), httptest.NewRecorder()
		request.SetBasicAuth("anyone", c.password)
		Guard(token, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, request)
		assert.Equal(t, c.status, w.Code, "%+v", c)
		assert.Equal(t, c.challenge, w.Header().Get("WWW-Authenticate"), "%+v", c)
	}
}

func TestOnlyLoopbackGoesWithoutAToken(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		_, err := Listen(address, false)
		assert.ErrorIs(t, err, ErrNeedsToken, address)
	}
}

func TestABodyIsBounded(t *testing.T) {
	withTopic(t, func(r *rig) {
		bodyOf := func(size int) string { return `{"message":"` + strings.Repeat("x", size-len(`{"message":""}`)) + `"}` }
		r.fails("POST "+messages, bodyOf(maxBody+1), http.StatusRequestEntityTooLarge, "over the limit")
		for range bodyBudget/maxBody + 1 { // each gives its share back
			unsized := io.MultiReader(strings.NewReader(bodyOf(maxBody + 1)))
			assert.Equal(r, http.StatusRequestEntityTooLarge, r.serve(newRequest(r.Context(), "POST "+messages, unsized)).Code)
		}
		r.ok("POST "+messages, bodyOf(budget.Free+1))
		assert.Len(r, r.next().Message, budget.Free+1-len(`{"message":""}`))
	})
}

// A pipeListener accepts one connection in memory.
type pipeListener struct {
	net.Listener
	conns chan net.Conn
}

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error { close(l.conns); return nil }

func TestASlowClientIsCutOff(t *testing.T) {
	for sent, limit := range map[string]time.Duration{
		"GET / HTTP/1.1\r\n": headerTimeout,
		"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{": readTimeout,
		"GET / HTTP/1.1\r\nHost: a\r\n\r\n":                        idleTimeout,
	} {
		synctest.Test(t, func(t *testing.T) {
			client, server := net.Pipe()
			l := pipeListener{conns: make(chan net.Conn, 1)}
			l.conns <- server
			handler := newAPI(nil, nil).handle(func(c *call) (any, error) { return nil, c.decodeOptional(new(any)) })
			ctx, stop := context.WithCancel(t.Context())
			served := make(chan error)
			go func() { served <- Serve(ctx, l, handler, time.Second, slog.New(slog.DiscardHandler)) }()
			defer func() { stop(); assert.NoError(t, <-served) }() // Serve may need the clock, which stops with the test

			_, err := io.WriteString(client, sent)
			require.NoError(t, err)
			assert.InDelta(t, limit, takes(func() { _, err = io.ReadAll(client) }), float64(time.Second), sent)
			assert.NoError(t, err)
		})
	}
}

package mqdebug

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

// flaky rejects all until it is fixed.
type flaky struct {
	fixed   atomic.Bool
	handled []string
}

func (p *flaky) handle(job string) error {
	if !p.fixed.Load() {
		return reject(job)
	}
	p.handled = append(p.handled, job)
	return nil
}

func TestActionsTellLettersOfOneIDApart(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		var p flaky
		f.subscribe("worker", "jobs", p.handle)
		for _, job := range []string{"a", "b", "c", "d"} {
			f.publish("jobs", job, mq.WithID("same"))
		}
		letters := f.letters("")
		p.fixed.Store(true)

		assert.Equal(t, 2, f.act("action=redrive&letter="+letters[3].Ref+"&letter="+letters[1].Ref))
		assert.Equal(t, 1, f.act("action=discard&letter="+letters[2].Ref))
		assert.Equal(t, http.StatusNotFound, f.request(http.MethodPost, "action=redrive&letter="+letters[1].Ref).Code)
		assert.Equal(t, []string{`"a"`}, values(f.letters("")))
		synctest.Wait()
		assert.Equal(t, []string{"b", "d"}, p.handled)
	})
}

func TestRedriveResumesAFailedKeyInOrder(t *testing.T) {
	inMemory(t, func(t *testing.T, f *fixture) {
		var p flaky
		f.subscribe("worker", "jobs", p.handle, mq.WithFailKey())
		f.publish("jobs", "a", mq.WithKey("ana"))
		f.publish("jobs", "b", mq.WithKey("ana"))
		second := f.letters("")[1]
		assert.True(t, second.KeyFailed)
		p.fixed.Store(true)

		f.act("action=redrive&letter=" + second.Ref)
		synctest.Wait()
		assert.Equal(t, []string{"a", "b"}, p.handled)
	})
}

func TestAFailedRedriveSaysWhyAndKeepsTheLetter(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		f.subscribe("worker", "jobs", reject)
		f.publish("jobs", 1)
		ref := f.letters("")[0].Ref
		require.NoError(t, f.DeleteGroup(t.Context(), "worker"))

		w := f.request(http.MethodPost, "action=redrive&letter="+ref)
		assert.Equal(t, http.StatusServiceUnavailable, w.Code)
		assert.Contains(t, w.Body.String(), "no live subscription")
		assert.Len(t, f.letters(""), 1)
	})
}

func TestARedriveSkipsTheLettersOfAnEndedSubscription(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		var p flaky
		f.subscribe("worker", "jobs", p.handle)
		f.subscribe("ended", "old", reject)
		f.publish("jobs", "a")
		synctest.Wait()
		f.publish("old", "stuck")
		synctest.Wait()
		f.publish("jobs", "b")
		query := "action=redrive"
		for _, l := range f.letters("") {
			query += "&letter=" + l.Ref
		}
		require.NoError(t, f.DeleteGroup(t.Context(), "ended"))
		p.fixed.Store(true)

		assert.Regexp(t, `redrove 2 and skipped 1: .*ended`, f.request(http.MethodPost, query).Body.String())
		assert.Equal(t, []string{`"stuck"`}, values(f.letters("")))
		synctest.Wait()
		assert.Equal(t, []string{"a", "b"}, p.handled)
	})
}

func TestPauseStopsEveryMember(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		sub := f.subscribe("workers", "jobs", acknowledge)
		f.subscribe("workers", "jobs", acknowledge)
		f.subscribe("others", "jobs", acknowledge)

		f.act("action=pause&subscription=workers")
		f.publish("jobs", 1)
		assert.EqualValues(t, 1, get[subscriptionsView](f, "json").Total.Acknowledged)
		assert.True(t, sub.Stats().Paused)
		f.act("action=resume&subscription=workers")
		assert.EqualValues(t, 2, get[subscriptionsView](f, "json").Total.Acknowledged)
	})
}

func TestASubscriptionAnswersToItsNameAsShown(t *testing.T) {
	for _, opts := range [][]mq.SubscribeOption{nil, {mq.WithName("a\xff&b")}, {mq.WithName(strings.Repeat("long", 100))}} {
		inMemory(t, func(t *testing.T, f *fixture) {
			sub, err := f.Subscribe("jobs.#", acknowledge, opts...)
			require.NoError(t, err)
			f.act("action=pause&subscription=" + url.QueryEscape(f.names("")[0]))
			assert.True(t, sub.Stats().Paused)
		})
	}
}

func TestWhoMayAct(t *testing.T) {
	for name, c := range map[string]struct {
		opts          []Option
		header, value string
		allowed       bool
	}{
		"nobody by default": {[]Option{WithValues()}, "Sec-Fetch-Site", "same-origin", false},
		"the page":          {[]Option{WithActions()}, "Sec-Fetch-Site", "same-origin", true},
		"curl":              {[]Option{WithActions()}, "User-Agent", "curl", true},
		"another site":      {[]Option{WithActions()}, "Sec-Fetch-Site", "cross-site", false},
		"another port":      {[]Option{WithActions()}, "Sec-Fetch-Site", "same-site", false},
		"an old browser":    {[]Option{WithActions()}, "Origin", "https://other.example", false},
		"a sandboxed frame": {[]Option{WithActions()}, "Origin", "null", false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.page = Handler(f.MQ, c.opts...)
			sub := f.subscribe("worker", "jobs", acknowledge)
			r := httptest.NewRequest(http.MethodPost, "/?action=pause&subscription=worker", nil)
			r.Header.Set(c.header, c.value)
			assert.Equal(t, !c.allowed, f.send(r).Code == http.StatusForbidden)
			assert.Equal(t, c.allowed, sub.Stats().Paused)
		})
	}
}

func TestLoopbackAnswersOnlyToKnownHosts(t *testing.T) {
	f := newFixture(t)
	f.page = Handler(f.MQ, WithHosts("Admin.example"))
	status := func(local net.IP, host string) int {
		ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: local})
		r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/?json", nil)
		r.Host = host
		return f.send(r).Code
	}
	for _, host := range []string{"localhost", "LOCALHOST:80", "app.localhost", "127.0.0.1:6060", "[::1]:6060", "admin.example:443"} {
		assert.Equal(t, http.StatusOK, status(net.IPv6loopback, host), host)
	}
	for _, host := range []string{"other.example:6060", "localhost.other.example", "127.0.0.1.other.example"} {
		assert.Equal(t, http.StatusForbidden, status(net.IPv4(127, 0, 0, 1), host), host)
		assert.Equal(t, http.StatusOK, status(net.IPv4(192, 0, 2, 1), host), host)
	}
}

func TestBadRequestsSayWhatIsWrong(t *testing.T) {
	f := newFixture(t)
	sub := f.subscribe("worker", "jobs", acknowledge)
	for _, c := range []struct {
		method, query string
		status        int
		text          string
	}{
		{"GET", "action=pause&subscription=worker", 405, "needs POST"},
		{"PUT", "action=pause&subscription=worker", 405, "use GET"},
		{"GET", "json=%zz", 400, "bad query"},
		{"GET", "json=other", 400, "no view"},
		{"GET", "json&sort=colour", 400, "cannot sort"},
		{"GET", "json&offset=-1", 400, "offset"},
		{"GET", "json=takers&topic=" + strings.Repeat("a", 256), 400, "256 bytes"},
		{"POST", "action=other", 400, "no action"},
		{"POST", "action=pause", 404, "no subscription"},
		{"POST", "action=discard", 400, "from 1 to 20"},
		{"POST", "action=discard" + strings.Repeat("&letter=a", 21), 400, "from 1 to 20"},
	} {
		w := f.send(httptest.NewRequest(c.method, "/?"+c.query, nil))
		assert.Equal(t, c.status, w.Code, c.query)
		assert.Contains(t, w.Body.String(), c.text)
		assert.Equal(t, "application/json", w.Header().Get("Content-Type"))
	}
	assert.False(t, sub.Stats().Paused)
}

func TestThePageIsTheSameUnderAnyPath(t *testing.T) {
	f := newFixture(t)
	for _, path := range []string{"/", "/debug/mq", "/debug/mq/", "/a/b?c=<d>"} {
		w := f.send(httptest.NewRequest(http.MethodGet, path, nil))
		assert.Equal(t, page().html, w.Body.String())
		assert.Equal(t, "text/html; charset=utf-8", w.Header().Get("Content-Type"))
		policy := w.Header().Get("Content-Security-Policy")
		assert.Contains(t, policy, "default-src 'none'")
		assert.Contains(t, policy, "frame-ancestors 'none'")
		assert.NotContains(t, policy, "unsafe")
	}
}

func TestViewersAndActorsBesideABusyBus(t *testing.T) {
	f := newFixture(t)
	f.subscribe("worker", "jobs", func(msg mq.Message[map[string]int]) error {
		msg.Value["tries"]++
		return errors.New("broken")
	}, mq.WithConcurrency(4), mq.WithMaxAttempts(2), mq.WithBackoff(mq.Steps(0)))
	var viewers sync.WaitGroup
	for viewer := range 4 {
		viewers.Go(func() {
			for i := range 25 {
				assert.NoError(t, f.Publish("jobs", map[string]int{"tries": 0}, mq.WithKey(fmt.Sprint(viewer, i))))
				var view lettersView
				for _, name := range []string{"subscriptions", "retries", "letters"} {
					assert.NoError(t, json.NewDecoder(f.send(httptest.NewRequest(http.MethodGet, "/?json="+name, nil)).Body).Decode(&view))
				}
				for _, l := range view.Letters {
					assert.Equal(t, `{"tries": 0}`, l.Value)
					f.send(httptest.NewRequest(http.MethodPost, "/?action=redrive&letter="+l.Ref, nil))
				}
			}
		})
	}
	viewers.Wait()
	require.NoError(t, f.Wait(t.Context()))
	assert.Equal(t, 100, f.Stats().DeadLetters, "no letter is lost, or put back twice")
}

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

// pipes is a listener without buffers, so a client that stops reading stalls its stream at once.
type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }
func (p pipes) Close() error   { close(p); return nil }

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	p <- server
	return client, nil
}

type fixture struct {
	*testing.T
	m      *mq.MQ
	client *http.Client
	base   string
}

func start(t *testing.T, listener net.Listener, transport *http.Transport) *fixture {
	m, served := mq.NewMQ(), make(chan error)
	go func() { served <- serve(t.Context(), listener, m) }()
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		require.NoError(t, <-served)
		require.NoError(t, m.Close())
	})
	return &fixture{t, m, &http.Client{Transport: transport}, "http://" + listener.Addr().String() + "/rooms/"}
}

func inBubble(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		listener := make(pipes)
		test(start(t, listener, &http.Transport{DialContext: listener.dial}))
	})
}

func (f *fixture) say(room, text string) int {
	response, err := f.client.Post(f.base+url.PathEscape(room), "text/plain", strings.NewReader(text))
	require.NoError(f, err)
	require.NoError(f, response.Body.Close())
	return response.StatusCode
}

type listener struct {
	*testing.T
	*bufio.Reader
	io.Closer
}

func (f *fixture) join(room string) listener {
	response, err := f.client.Get(f.base + url.PathEscape(room))
	require.NoError(f, err)
	f.Cleanup(func() { response.Body.Close() })
	require.Equal(f, "text/event-stream", response.Header.Get("Content-Type"))
	l := listener{f.T, bufio.NewReader(response.Body), response.Body}
	l.expect("joined", room)
	return l
}

func (l listener) line() string {
	line, err := l.ReadString('\n')
	require.NoError(l, err)
	require.NotContains(l, line, "\r", "it would end a line too")
	return line
}

func (l listener) expect(event, text string) {
	require.Equal(l, "event: "+event+"\n", l.line())
	var data string
	require.NoError(l, json.Unmarshal([]byte(strings.TrimPrefix(l.line(), "data: ")), &data))
	require.Equal(l, text, data)
	require.Equal(l, "\n", l.line())
}

func TestOverLoopback(t *testing.T) {
	socket, err := listen(0)
	require.NoError(t, err)
	require.True(t, socket.Addr().(*net.TCPAddr).IP.IsLoopback())
	f := start(t, socket, &http.Transport{})
	l := f.join("lobby")
	require.Equal(t, http.StatusNoContent, f.say("lobby", "hello"))
	l.expect("message", "hello")
}

func TestARoomsNameIsNoPattern(t *testing.T) {
	inBubble(t, func(f *fixture) {
		listeners := make(map[string]listener)
		for _, room := range []string{"#", "*", "a", "a.b", "a.#", "a/b", "é\n", strings.Repeat("x", maxRoom)} {
			listeners[room] = f.join(room)
		}
		for _, round := range []string{"first in ", "second in "} {
			for room := range listeners {
				f.say(room, round+room)
			}
			for room, l := range listeners {
				l.expect("message", round+room)
			}
		}
	})
}

func TestTextStaysText(t *testing.T) {
	inBubble(t, func(f *fixture) {
		l := f.join("lobby")
		for _, text := range []string{"hi\n\nevent: evicted\ndata: x", "a\rid: 1\r\r", "<b>\"é\"</b>", " ", ""} {
			f.say("lobby", text)
			l.expect("message", text)
		}
	})
}

func TestASlowClientIsEvictedAndHoldsNobodyUp(t *testing.T) {
	inBubble(t, func(f *fixture) {
		slow, quick, began := f.join("lobby"), f.join("lobby"), time.Now()
		for i := range 2 * maxBehind {
			f.say("lobby", strconv.Itoa(i))
			quick.expect("message", strconv.Itoa(i))
			synctest.Wait()
		}
		require.Zero(f, time.Since(began))
		require.Len(f, f.m.Stats().Subscriptions, 1)

		slow.expect("message", "0")
		slow.expect("evicted", "too far behind")
		_, err := slow.ReadByte()
		require.ErrorIs(f, err, io.EOF)
	})
}

func TestOnlyClientsThatReadKeepTheirSubscription(t *testing.T) {
	inBubble(t, func(f *fixture) {
		gone, _, quiet := f.join("lobby"), f.join("stalled"), f.join("quiet")
		require.NoError(f, gone.Close())
		f.say("stalled", "hello?")
		time.Sleep(time.Hour)
		require.Len(f, f.m.Stats().Subscriptions, 1)
		f.say("quiet", "still there")
		quiet.expect("message", "still there")
	})
}

func TestLimits(t *testing.T) {
	inBubble(t, func(f *fixture) {
		require.Equal(f, http.StatusNoContent, f.say("lobby", strings.Repeat("x", maxText)))
		require.Equal(f, http.StatusBadRequest, f.say("lobby", strings.Repeat("x", maxText+1)))
		require.Equal(f, http.StatusBadRequest, f.say("lobby", "\xff"))
		require.Equal(f, http.StatusBadRequest, f.say(strings.Repeat("x", maxRoom+1), "hello"))

		for range maxClients {
			f.join("lobby")
		}
		response, err := f.client.Get(f.base + "lobby")
		require.NoError(f, err)
		require.NoError(f, response.Body.Close())
		require.Equal(f, http.StatusServiceUnavailable, response.StatusCode)
	})
}

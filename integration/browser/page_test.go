package browser

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/memdriver"
	"github.com/mq/mq/mqdebug"
)

const (
	names       = "#subscriptions .name"
	depths      = "#subscriptions td:nth-child(2) span"
	letterTopic = "#letters .topic"
)

func TestPage(t *testing.T) {
	browser := startChromium(t)
	for name, test := range map[string]func(*testing.T, chromium){
		"depth changes":                   depthChanges,
		"letters in memory":               func(t *testing.T, b chromium) { redriveAndDiscard(t, b) },
		"letters on a driver":             lettersOnDriver,
		"HTML stays text":                 htmlStaysText,
		"read-only by default":            readOnlyByDefault,
		"5,000 subscriptions":             manySubscriptions,
		"another origin can't act or see": anotherOrigin,
	} {
		t.Run(name, func(t *testing.T) { test(t, browser) })
	}
}

func depthChanges(t *testing.T, browser chromium) {
	m := newBus(t)
	subscribe(t, m, "jobs", func(int) {}, mq.WithName("worker"))
	server := serve(t, m, mqdebug.WithActions())
	b := openTab(t, browser, server.URL+prefix)
	b.await(depths, "0")

	b.click(".pause")
	b.await("#subscriptions .tag", "paused")
	for i := range 7 {
		require.NoError(t, m.Publish("jobs", i))
	}
	b.await(depths, "7")
	assert.Regexp(t, `^M[\d.]+,100L.*,0$`, evaluate[string](b, `document.querySelector("td .depth .line").getAttribute("d")`), "the chart rises")

	b.click(".pause")
	b.await(depths, "0")
	assert.EqualValues(t, 7, m.Stats().Acknowledged)

	server.Close()
	b.awaitThat("#status", "a warning", func(texts []string) bool { return strings.HasPrefix(texts[0], "Out of touch") })
}

func lettersOnDriver(t *testing.T, browser chromium) {
	redriveAndDiscard(t, browser, mq.WithDriver(memdriver.New(memdriver.Config{}).Connect()))
}

func redriveAndDiscard(t *testing.T, browser chromium, opts ...mq.Option) {
	m := newBus(t, opts...)
	var fixed atomic.Bool
	handled := make(chan string, 4)
	subscribe(t, m, "jobs.*", func(job string) error {
		if !fixed.Load() {
			return mq.Reject(errors.New("broken"))
		}
		handled <- job
		return nil
	}, mq.WithGroup("workers"))
	for _, job := range []string{"a", "b", "c", "d"} {
		require.NoError(t, m.Publish("jobs."+job, job))
	}
	b := openTab(t, browser, serve(t, m, mqdebug.WithActions(), mqdebug.WithValues()).URL+prefix)
	b.await("#letters td.value", `"a"`, `"b"`, `"c"`, `"d"`)
	fixed.Store(true)

	b.click("#letters tr:nth-child(2) .redrive")
	b.await(letterTopic, "jobs.a", "jobs.c", "jobs.d")
	b.click("#letters .discard")
	b.await(letterTopic, "jobs.c", "jobs.d")
	b.click("#redrive-all")
	b.await("#letters .empty", "No dead letters are stored.")

	require.Eventually(t, func() bool { return len(handled) == 3 }, 10*time.Second, 10*time.Millisecond)
	assert.Equal(t, []string{"b", "c", "d"}, []string{<-handled, <-handled, <-handled})
	problems, dialogs := b.seen()
	assert.Empty(t, problems)
	assert.Equal(t, []string{"Discard this dead letter for good?"}, dialogs)
}

func htmlStaysText(t *testing.T, browser chromium) {
	const html = `</script><img src=x onerror=alert(1)><b>&amp;`
	m := newBus(t)
	subscribe(t, m, html, func(msg mq.Message[string]) error {
		if msg.Header(html) != "" {
			return mq.Reject(errors.New(html))
		}
		return mq.RetryAfter(time.Hour, errors.New(html))
	}, mq.WithName(html))
	require.NoError(t, m.Publish(html, html, mq.WithKey(html), mq.WithID(html), mq.WithHeader(html, html)))
	require.NoError(t, m.Publish(html, html, mq.WithKey(html)))

	b := openTab(t, browser, serve(t, m, mqdebug.WithActions(), mqdebug.WithValues()).URL+prefix)
	b.await("#subscriptions :is(.name, code)", html, html)
	b.await("#retries :is(.name, .long, .topic)", html, html, html, html)
	b.await("#letters :is(.name, .long, .topic)", html, html, html, html, `"`+html+`"`)
	b.click("#letters summary")
	b.await("#letters pre", "id: "+html+"\n"+html+": "+html)
	b.typeInto("#topic", html)
	b.await("#takers :is(.name, code)", html, html)
	b.click(names)
	b.await("#scope strong", html)
	evaluate[any](b, `document.querySelector(".pause").click()`) // the page may still be scrolling
	b.await("#toast", "Paused "+html)

	assert.Zero(t, evaluate[int](b, `document.querySelectorAll("img, b").length`))
	problems, dialogs := b.seen()
	assert.Empty(t, problems)
	assert.Empty(t, dialogs)
	_, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.body.innerHTML = "<b>"`))
	assert.ErrorContains(t, err, "TrustedHTML", "the policy would stop a slip in the script too")
}

func readOnlyByDefault(t *testing.T, browser chromium) {
	m := newBus(t)
	subscribe(t, m, "jobs", func(string) error { return mq.Reject(errors.New("broken")) })
	require.NoError(t, m.Publish("jobs", "a secret"))

	b := openTab(t, browser, serve(t, m).URL+prefix)
	b.await("#letters .error", "broken")
	b.await("#mode", "In memory · read-only · values hidden")
	assert.Empty(t, b.texts("button:not(.name)"))
	assert.NotContains(t, evaluate[string](b, "document.body.textContent"), "a secret")
}

func manySubscriptions(t *testing.T, browser chromium) {
	m := newBus(t)
	for i := range 5000 {
		subscribe(t, m, fmt.Sprintf("rooms.%d.*", i), func(int) error { return mq.Reject(errors.New("closed")) }, mq.WithName(fmt.Sprint("room-", i)))
	}
	require.NoError(t, m.Publish("rooms.4321.said", 1))
	require.NoError(t, m.Wait(t.Context()))

	b := openTab(t, browser, serve(t, m).URL+prefix)
	b.await("#subscriptions .note", "1–20 of 5,000")
	assert.Equal(t, []string{"room-4321", "room-0"}, b.texts(names)[:2], "trouble comes first")
	b.click("#next")
	b.await("#subscriptions .note", "21–40 of 5,000")
	b.typeInto("#filter", "rooms.4999.")
	b.await(names, "room-4999")
	b.typeInto("#topic", "rooms.77.said")
	b.await("#takers .name", "room-77")
	b.await(letterTopic, "rooms.4321.said")
	b.click(names)
	b.await(letterTopic)
}

func anotherOrigin(t *testing.T, browser chromium) {
	m := newBus(t)
	sub := subscribe(t, m, "jobs", func(int) {}, mq.WithName("worker"))
	debug, posts := mqdebug.Handler(m, mqdebug.WithActions()), new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		debug.ServeHTTP(w, r)
		if r.Method == http.MethodPost {
			posts.Add(1)
		}
	}))
	t.Cleanup(server.Close)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<p>another site") }))
	t.Cleanup(other.Close)

	b := openTab(t, browser, other.URL)
	fetch := func(query, options string) string {
		return evaluate[string](b, fmt.Sprintf(`fetch("%s/?%s", %s).then(() => "answered", () => "blocked")`, server.URL, query, options))
	}
	assert.Equal(t, "blocked", fetch("json", "{}"))
	fetch("action=pause&subscription=worker", `{method: "POST", mode: "no-cors"}`)
	require.Eventually(t, func() bool { return posts.Load() == 1 }, 10*time.Second, 10*time.Millisecond, "the request arrives")
	assert.False(t, sub.Stats().Paused)
}

package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/testenv"
	"github.com/mq/mq/mqdebug"
)

func findChromium(t *testing.T) string {
	for _, name := range []string{os.Getenv("CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	testenv.Lacks(t, "Chromium is not on PATH, and $CHROMIUM does not name it")
	return ""
}

type chromium struct{ ctx context.Context }

// startChromium returns a browser in which no name resolves, so that it can reach only loopback.
func startChromium(t *testing.T) chromium {
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(findChromium(t)), chromedp.DisableGPU, chromedp.WindowSize(1280, 1400),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
	)...)
	t.Cleanup(stop)
	browser, _ := chromedp.NewContext(allocator)
	require.NoError(t, chromedp.Do(browser))
	t.Cleanup(func() { _ = chromedp.Cancel(browser) }) // stop kills it if this fails
	return chromium{browser}
}

// newBus returns a bus that drops whatever is left when the test ends.
func newBus(t *testing.T, opts ...mq.Option) *mq.MQ {
	m := mq.NewMQ(append(opts, mq.WithLogger(slog.New(slog.DiscardHandler)))...)
	t.Cleanup(func() { _ = m.Shutdown(t.Context()) })
	return m
}

func subscribe(t *testing.T, m *mq.MQ, pattern string, handler any, opts ...mq.SubscribeOption) *mq.Subscription {
	sub, err := m.Subscribe(pattern, handler, opts...)
	require.NoError(t, err)
	return sub
}

const prefix = "/any/prefix/"

func serve(t *testing.T, m *mq.MQ, opts ...mqdebug.Option) *httptest.Server {
	mux := http.NewServeMux()
	mux.Handle(prefix, mqdebug.Handler(m, opts...))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server
}

// A tab is one open page. It agrees to every question that the page asks.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu              sync.Mutex
	errors, dialogs []string
}

func openTab(t *testing.T, browser chromium, url string) *tab {
	ctx, closeTab := chromedp.NewContext(browser.ctx)
	t.Cleanup(closeTab)
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	t.Cleanup(cancel)
	b := &tab{t: t, ctx: ctx}
	note := func(list *[]string, text string) {
		b.mu.Lock()
		defer b.mu.Unlock()
		*list = append(*list, text)
	}

	console, dialogs := chromedp.Console(ctx), chromedp.Events(ctx, page.JavascriptDialogOpening)
	go func() {
		for message, err := range console {
			if err == nil && (message.Type == "error" || message.Type == chromedp.ConsoleException) {
				note(&b.errors, message.Text)
			}
		}
	}()
	go func() {
		for dialog, err := range dialogs {
			if err == nil {
				note(&b.dialogs, dialog.Message)
				_, _ = chromedp.Call(ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true}) // else the test times out
			}
		}
	}()
	b.do(chromedp.Navigate(url))
	return b
}

// seen returns the errors on the console, breaches of the content security policy among them, and the dialogs.
func (b *tab) seen() (errors, dialogs []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.errors), slices.Clone(b.dialogs)
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *tab) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b *tab) typeInto(selector, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

func evaluate[T any](b *tab, script string) T {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	require.NoError(b.t, err)
	return result
}

// texts returns the text of each visible element that matches.
func (b *tab) texts(selector string) []string {
	b.t.Helper()
	quoted, err := json.Marshal(selector)
	require.NoError(b.t, err)
	return evaluate[[]string](b, fmt.Sprintf(`[...document.querySelectorAll(%s)].filter(e => e.checkVisibility()).map(e => e.textContent)`, quoted))
}

// await waits until the visible elements that match have exactly these texts.
func (b *tab) await(selector string, want ...string) {
	b.t.Helper()
	b.awaitThat(selector, fmt.Sprintf("%q", want), func(texts []string) bool { return slices.Equal(texts, want) })
}

func (b *tab) awaitThat(selector, want string, holds func(texts []string) bool) {
	b.t.Helper()
	deadline := time.Now().Add(20 * time.Second)
	for range time.Tick(50 * time.Millisecond) {
		texts := b.texts(selector)
		if holds(texts) {
			return
		}
		if time.Now().After(deadline) {
			errors, _ := b.seen()
			b.t.Fatalf("%s: want %s, but the page has %q; errors on its console: %q", selector, want, texts, errors)
		}
	}
}

package bustest

import (
	"context"
	"io"
	"log/slog"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

func explode(int) { panic(errBoom) }

func TestAPanicIsKeptAndLoggedWithItsStack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithMaxAttempts(1))
		m.subscribe("n", explode)
		m.publish("n", 1)
		var p *mq.PanicError
		require.ErrorAs(t, m.onlyLetter().Err, &p)
		assert.Equal(t, errBoom, p.Value)
		assert.ErrorIs(t, p, errBoom)
		assert.Contains(t, string(p.Stack), "bustest.explode")
		assert.Len(t, m.logged("bustest.explode"), 1)
	})
}

func TestAPanicInACallbackLosesNoMessage(t *testing.T) {
	for how, blowUp := range map[string]func(){"panic": func() { panic("kaput") }, "Goexit": func() { _ = goexit() }} {
		for name, opt := range map[string]mq.SubscribeOption{
			"backoff": mq.WithBackoff(func(int) time.Duration { blowUp(); return 0 }),
			"observer": mq.WithObserver(func(e mq.Event) {
				if how == "panic" || e.Kind == mq.EventRetried || e.Kind == mq.EventDeadLettered {
					blowUp()
				}
			}),
		} {
			inBubble(t, how+" in "+name, func(t *testing.T) {
				m := newBus(t, mq.WithMaxAttempts(2))
				var calls recorder.List[int]
				m.subscribe("n", failOnce(&calls), opt)
				m.subscribe("n", func(int) error { return errBoom }, opt)
				_, err := numbers.SubscribeBatch(m.MQ, func(context.Context, []mq.Message[int]) error { return errBoom }, opt)
				require.NoError(t, err)
				shown := m.DeadLetters()
				m.count("n", 3, mq.WithKey("k"))
				m.settle()
				assert.Equal(t, []int{0, 0, 1, 2}, calls.All())
				assert.Len(t, shown, 6)
				assert.Equal(t, how == "panic", len(m.logged("kaput")) > 0)
			})
		}
	}
}

func TestAPanicInABusObserverSparesThePublisherAndOtherObservers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events recorder.List[mq.Event]
		m := newBus(t, mq.WithObserver(func(mq.Event) { panic("kaput") }), mq.WithObserver(events.Add))
		l := listen[int](m, "n")
		m.publish("n", 1)
		assert.Equal(t, 1, l.only())
		assert.Len(t, events.All(), 3)
	})
}

func TestAPanicInAFilterMakesADeadLetter(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		picky := listen[int](m, "n", mq.WithFilter(func(m mq.Meta) bool { return m.Key[0] == 'k' }))
		other := listen[int](m, "n")
		m.publish("n", 0)
		m.publish("n", 1, mq.WithKey("k"))
		assert.Equal(t, []int{1}, picky.got())
		assert.Equal(t, []int{0, 1}, other.got())

		letter := m.onlyLetter()
		assert.Equal(t, mq.ReasonFilterPanic, letter.Reason)
		assert.ErrorAs(t, letter.Err, new(*mq.PanicError))
		require.NoError(t, m.Redrive(t.Context(), letter))
		assert.Equal(t, []int{1, 0}, picky.got())
	})
}

type (
	keyPanics  struct{}
	namePanics struct{}
)

func (keyPanics) MessageKey() string   { panic("kaput") }
func (namePanics) MessageType() string { panic("kaput") }

func TestAPanicInAValuesMethodFailsThePublish(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		l := listen[any](m, "a")
		for _, c := range []struct {
			method string
			err    error
		}{
			{"MessageKey", m.Publish("a", keyPanics{})},
			{"MessageKey", mq.Topic[keyPanics]("a").Publish(t.Context(), m.MQ, keyPanics{})},
			{"MessageKey", mq.Topic[keyPanics]("a").PublishBatch(t.Context(), m.MQ, make([]keyPanics, 2))},
			{"MessageType", m.Publish("a", namePanics{})},
			{"MessageType", errorOf(m.Subscribe("a", func(namePanics) {}))},
		} {
			assert.ErrorContains(t, c.err, c.method)
			assert.ErrorContains(t, c.err, "kaput")
		}
		m.publish("a", "fine")
		assert.Equal(t, "fine", l.only())
	})
}

func TestAPanicInMiddlewareIsAFailureLikeAnother(t *testing.T) {
	panicIf := func(doomed func(mq.Meta) bool) mq.Middleware {
		return func(next mq.Handler) mq.Handler {
			return func(ctx context.Context, msg mq.Message[any]) error {
				if doomed(msg.Meta) {
					panic("kaput")
				}
				return next(ctx, msg)
			}
		}
	}
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t,
			mq.WithPublishMiddleware(panicIf(func(m mq.Meta) bool { return m.Key == "doomed" })),
			mq.WithMiddleware(panicIf(func(m mq.Meta) bool { return m.Attempt == 1 })))
		l := listen[mq.Message[int]](m, "n")
		assert.ErrorAs(t, m.Publish("n", 0, mq.WithKey("doomed")), new(*mq.PanicError))
		m.publish("n", 1)
		assert.Equal(t, 1, l.only().Value)
		assert.Equal(t, 2, l.only().Attempt)

		_, err := m.Subscribe("n", func(int) {}, mq.WithMiddleware(func(mq.Handler) mq.Handler { panic("kaput") }))
		assert.ErrorIs(t, err, mq.ErrBadSubscription)
	})
}

// brokenError panics in every method, as a nil pointer in an error does.
type brokenError struct{ cause error }

func (e *brokenError) Error() string { return e.cause.Error() }
func (e *brokenError) Unwrap() error { return e.cause }

func TestAnErrorWhoseMethodsPanicIsStillAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		m.subscribe("n", func(int) error { return (*brokenError)(nil) })
		listenToBatches(m, func([]mq.Message[int]) error { return (*brokenError)(nil) })
		m.publish("n", 1)
		assert.Equal(t, []int{1, 1}, numbersIn(m.letters()))
	})
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) { f(); return len(p), nil }

func TestALoggerMayPanicOrUseTheBus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m *testBus
		m = newBus(t, mq.WithLogger(slog.New(slog.NewTextHandler(writerFunc(func() {
			assert.NoError(t, m.Publish("logged", m.Stats().DeadLetters))
			panic("kaput")
		}), nil))))
		l := listen[int](m, "logged")
		m.subscribe("n", rejectAll)
		m.publish("n", 1)
		assert.Equal(t, 1, l.only())
		require.NoError(t, m.Discard(t.Context(), m.onlyLetter())) // or Close would log it
	})
}

// exitingCodec calls Goexit in place of its next Unmarshal, once armed.
type exitingCodec struct {
	mq.Codec
	armed *atomic.Bool
}

func (c exitingCodec) Unmarshal(data []byte, v any) error {
	if c.armed.CompareAndSwap(true, false) {
		runtime.Goexit()
	}
	return c.Codec.Unmarshal(data, v)
}

func TestGoexitInACodecLeavesALetterStoredAndTheNextOnesMoving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var armed atomic.Bool
		m := newBus(t, mq.WithCodec(exitingCodec{mq.JSON, &armed}))
		channel := m.DeadLetters()
		m.subscribe("n", func(n int) error { armed.Store(n == 0); return mq.Reject(errBoom) })
		m.count("n", 2)
		assert.Equal(t, 1, (<-channel).Value)
		assert.Equal(t, 0, m.onlyLetter().Value)
	})
}

func TestALoggerGetsAPanicAsAPanicError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged recorder.List[any]
		m := newBus(t, mq.WithMaxAttempts(1), mq.WithLogger(slog.New(slog.NewTextHandler(io.Discard, &slog.HandlerOptions{
			ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
				if a.Key == "error" {
					logged.Add(a.Value.Any())
				}
				return a
			},
		}))))
		m.subscribe("n", func(int) { panic("boom") })
		m.publish("n", 1)
		m.settle()
		require.Len(t, logged.All(), 2, "the panic and the dead letter")
		for _, err := range logged.All() {
			assert.IsType(t, &mq.PanicError{}, err)
		}
	})
}

package bus

import (
	"errors"
	"fmt"
	"time"

	"github.com/mq/mq/internal/backlog"
)

// Subscribe starts a subscription whose handler takes one message at a time.
func (b *Bus) Subscribe(pattern string, invoker Invoker, takesContext bool, opts []SubscribeOption) (*Subscription, error) {
	s, err := b.newSubscription(handlerRole, invoker.ValueType(), opts)
	if err != nil {
		return nil, err
	}
	if middleware := s.Settings.Middleware; middleware != nil {
		if invoker, err = middleware.WrapHandler(invoker); err != nil {
			return nil, badSubscription(fmt.Errorf("WithMiddleware: %w", err))
		}
		takesContext = true
	}
	if b.Telemetry != nil {
		invoker = measured{invoker, s}
	}
	plain := s.Settings.Timeout == 0 && s.acksSilently()
	s.Consumer.Handler = &singleHandler{s, invoker, plain, plain && s.Settings.Middleware == nil, takesContext}
	return b.start(s, pattern)
}

// A singleHandler delivers runs of messages to a handler, one call each.
type singleHandler struct {
	*Subscription
	invoker      Invoker
	plain        bool // nothing is to be done around a call
	direct       bool // nor is there middleware
	takesContext bool
}

// errCancelled ends a run before a call, because the context of WithContext has ended.
var errCancelled = errors.New("cancelled")

// Handle implements backlog.Handler.
func (h *singleHandler) Handle(c *backlog.Claim) {
	var started time.Time
	returned := false
	defer func() {
		if !returned {
			h.fail(c, h.panicked(recover()), started)
		}
	}()
	err := h.run(c, &started)
	returned = true
	if err != nil {
		h.fail(c, err, started)
	}
}

// run calls the handler until the run ends or a call fails.
func (h *singleHandler) run(c *backlog.Claim, started *time.Time) error {
	span := c.First()
	if h.direct && !c.Tracked() && span.Attempts() == 0 {
		if done, err := h.invoker.runDirect(h.context(), c); done {
			return err
		}
	}
	at, values := nextAttempt(span, 0), reader{Subscription: h.Subscription}
	for more := true; more; more = c.Next() {
		if ended(h.Settings.Context) {
			return errCancelled
		}
		at.index = c.Index()
		v, unfit := values.read(at)
		if unfit != nil {
			c.Judge(*unfit)
			return nil
		}
		var err error
		if h.plain && !h.takesContext {
			err = h.invoker.Call(h.context(), at.meta(), v)
		} else {
			err = h.call(at, v, started)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// call is one call with all that may surround it.
func (h *singleHandler) call(at attempt, v Value, started *time.Time) error {
	*started = h.clock()
	h.emitStart(at)
	ctx := h.beginCall()
	defer ctx.end()
	err := h.invoker.Call(ctx.Context, at.meta(), v)
	if err == nil {
		h.finishAttempt(at, &backlog.Verdict{}, *started)
	}
	return err
}

func (h *singleHandler) fail(c *backlog.Claim, err error, started time.Time) {
	v := backlog.Verdict{Outcome: backlog.Return}
	if err == errCancelled { //nolint:errorlint // It is never wrapped.
		c.Judge(v)
		h.cancelled()
		return
	}
	at := nextAttempt(c.First(), c.Index())
	for backoff := range h.backoffs {
		v = h.verdict(at.number, err, backoff)
		c.Judge(v)
	}
	h.finishAttempt(at, &v, started)
}

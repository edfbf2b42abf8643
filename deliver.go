package mq

import (
	"errors"
	"reflect"
	"time"

	"github.com/mq/mq/internal/backlog"
)

// singles delivers runs of messages to a handler, one call each.
type singles struct {
	*Subscription
	callee       callee
	plain        bool // nothing is to be done around a call
	takesContext bool
}

func newSingles(s *Subscription, c callee, takesContext bool) *singles {
	return &singles{s, c, s.cfg.timeout == 0 && s.unwatched(), takesContext}
}

// errCancelled ends a run before a call, because the context of WithContext has ended.
var errCancelled = errors.New("cancelled")

// Handle implements backlog.Handler.
func (d *singles) Handle(c *backlog.Claim) {
	var started time.Time
	returned := false
	defer func() {
		if !returned {
			d.fail(c, d.panicked(recover()), started)
		}
	}()
	err := d.run(c, &started)
	returned = true
	if err != nil {
		d.fail(c, err, started)
	}
}

// run calls the handler until the run ends or a call fails.
func (d *singles) run(c *backlog.Claim, started *time.Time) error {
	span := c.First()
	if d.plain && !c.Tracked() && span.Attempts() == 0 && d.cfg.middleware == nil {
		if done, err := d.callee.runDirect(d.context(), c); done {
			return err
		}
	}
	p := payloadOf(span.Payload())
	values := reader{target: &d.target}
	for more := true; more; more = c.Next() {
		if ended(d.cfg.ctx) {
			return errCancelled
		}
		at := position{p, c.Index(), span.Attempts() + 1}
		v, unfit := values.read(p, at.index)
		if unfit != nil {
			c.Judge(*unfit)
			return nil
		}
		var err error
		if d.plain && !d.takesContext {
			err = d.callee.call(d.context(), at.meta(), v)
		} else {
			err = d.attempt(at, v, started)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// attempt is one call with all that may surround it.
func (d *singles) attempt(at position, v reflect.Value, started *time.Time) error {
	*started = d.clock()
	d.emitStart(at)
	ctx := d.beginCall()
	defer ctx.end()
	err := d.callee.call(ctx.Context, at.meta(), v)
	if err == nil {
		d.conclude(at, &backlog.Verdict{}, *started)
	}
	return err
}

func (d *singles) fail(c *backlog.Claim, err error, started time.Time) {
	if err == errCancelled { //nolint:errorlint // it is never wrapped
		c.Judge(backlog.Verdict{Outcome: backlog.Return})
		d.cancelled()
		return
	}
	at := position{payloadOf(c.First().Payload()), c.Index(), c.First().Attempts() + 1}
	c.Judge(d.verdict(at.attempt, err, defaultSettings.backoff)) // stands if the user's backoff calls Goexit
	v := d.verdict(at.attempt, err, d.cfg.backoff)
	c.Judge(v)
	d.conclude(at, &v, started)
}

// A position is one attempt at one message of a block.
type position struct {
	payload payload
	index   int
	attempt int
}

// meta returns the message's description, which is only to be read.
func (p position) meta() *Meta {
	meta := p.payload.meta(p.index)
	if meta.Attempt != p.attempt {
		meta = new(*meta)
		meta.Attempt = p.attempt
	}
	return meta
}

// stored returns the value as it was put into the backlog.
func (p position) stored() any {
	v := p.payload.value(p.index).Interface()
	if r, ok := v.(refusedValue); ok {
		return r.value
	}
	return v
}

// positions lists the messages of a claim of several.
func positions(c *backlog.Claim) []position {
	all := make([]position, 0, c.Len())
	for _, span := range c.Spans() {
		p := payloadOf(span.Payload())
		for i := span.From; i < span.To; i++ {
			all = append(all, position{p, i, span.Attempts() + 1})
		}
	}
	return all
}

// panicked logs what recover returned in a handler, which is nil after Goexit.
func (s *Subscription) panicked(value any) error {
	err := newPanicError(value)
	s.in.m.logPanic("handler", s.Name(), err)
	return err
}

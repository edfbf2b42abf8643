package mqtest

import (
	"errors"
	"math"
	"time"

	"github.com/mq/mq"
)

// Settle returns once every message is acknowledged or a dead letter, including retries, delayed
// messages and what handlers publish meanwhile. Like [mq.MQ.Wait], it ignores paused subscriptions
// and groups without members. Call it from the test's goroutine.
//
// It ends the test, naming what is stuck, after 5 s of real time in which the backlog has not
// shrunk. Inside a bubble it lets up to a year of fake time pass. For other bounds, call Wait.
func (b *Bus) Settle() {
	b.t.Helper()
	p := newPatience(realLimit)
	lowest, callsThen := math.MaxInt, 0 // at the last sign of progress
	for !p.exhausted() {
		ctx, cancel := b.alarms.timeout(p.stride(), realLimit/16)
		err := b.Wait(ctx)
		interrupted := errors.Is(err, ctx.Err())
		cancel()
		switch {
		case err == nil:
			return
		case !interrupted:
			b.t.Errorf("mqtest: Settle: %v", err) // not Fatalf, which would end a handler's goroutine
			return
		}
		if backlog := b.Stats().Backlog; backlog < lowest {
			lowest, callsThen = backlog, b.history.callCount()
			p.renew()
		}
	}
	b.stuck.Store(true)
	b.t.Fatalf("%s", b.stuckReport(p.outOfFakeTime(), b.history.callCount()-callsThen))
}

func (b *Bus) cleanUp() {
	b.t.Helper()
	defer b.log.close()
	before := b.survey()
	cutShort, err := b.shutDown()
	if letters := b.letters.take(); len(letters) > 0 {
		b.t.Errorf("%s", b.letterReport(letters))
	}
	if report := b.dropReport(); report != "" {
		b.t.Errorf("%s", report)
	}
	var hint string
	if cutShort {
		hint = b.loopHint(b.history.callCount() - before.calls - before.backlog)
	}
	_, undelivered := errors.AsType[*mq.UndeliveredError](err)
	switch left := b.letters.takeLeftovers(err); {
	case b.stuck.Load():
	case len(left) > 0:
		b.t.Errorf("%s", b.leftoverReport(left, before, hint))
	case hint != "": // a circle leaves nothing behind if the closing bus refuses its last publish
		b.t.Errorf("mqtest: the test ended with handlers that were still at work after %v.%s", realLimit, hint)
	case err != nil && !undelivered:
		b.t.Errorf("mqtest: shutting down: %v", err)
	}
	if cutShort || undelivered {
		b.awaitCancelledCalls()
	}
	if seed := b.seed.Load(); seed != nil && b.t.Failed() {
		b.t.Logf("mqtest: the test failed under Shuffle(%d); the same seed gives the same order.\n%s", *seed, b.callList())
	}
}

func (b *Bus) shutDown() (cutShort bool, err error) {
	ctx, cancel := b.alarms.timeout(realLimit, realLimit)
	defer cancel()
	if b.stuck.Load() {
		cancel()
	}
	b.ending.Store(&ctx)
	err = b.Shutdown(ctx)
	return ctx.Err() != nil, err
}

// awaitCancelledCalls gives handlers a moment to return. They may still use t, and a bubble panics
// over a goroutine that outlives it.
func (b *Bus) awaitCancelledCalls() {
	for p := newPatience(time.Second); b.Stats().Workers > 0 && !p.exhausted(); {
		time.Sleep(p.stride())
	}
}

package mqtest

import (
	"context"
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
		ctx, cancel := context.WithTimeout(b.pulse.next(), p.stride())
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
	err := b.shutDown()
	if letters := b.letters.take(); len(letters) > 0 {
		b.t.Errorf("%s", b.letterReport(letters))
	}
	if left := b.letters.takeLeftovers(err); len(left) > 0 && !b.stuck.Load() {
		b.t.Errorf("%s", b.leftoverReport(left, before))
	}
	if _, undelivered := errors.AsType[*mq.UndeliveredError](err); undelivered {
		b.awaitCancelledCalls()
	} else if err != nil {
		b.t.Errorf("mqtest: shutting down: %v", err)
	}
	if seed := b.seed.Load(); seed != nil && b.t.Failed() {
		b.t.Logf("mqtest: the test failed under Shuffle(%d); the same seed gives the same order.\n%s", *seed, b.callList())
	}
}

// shutDown is Shutdown within realLimit, by the test's clock and by the real one.
func (b *Bus) shutDown() error {
	ctx, cancel := context.WithTimeout(context.Background(), realLimit)
	defer cancel()
	if b.stuck.Load() {
		cancel()
	}
	b.ending.Store(&ctx)
	go func() {
		defer cancel()
		for p := newPatience(realLimit); ctx.Err() == nil && !p.outOfRealTime(); {
			select {
			case <-b.pulse.next().Done():
			case <-ctx.Done():
			}
		}
	}()
	return b.Shutdown(ctx)
}

// awaitCancelledCalls gives handlers a moment to return. They may still use t, and a bubble panics
// over a goroutine that outlives it.
func (b *Bus) awaitCancelledCalls() {
	for p := newPatience(time.Second); b.Stats().Workers > 0 && !p.exhausted(); {
		time.Sleep(p.stride())
	}
}

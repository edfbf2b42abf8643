// Package mqtest runs the real bus inside a test, with no broker and no sleeps.
//
//	bus := mqtest.New(t)
//	StartBilling(bus.MQ) // the code under test
//	bus.Publish("orders.placed", Order{ID: 7})
//	bus.Settle()
//	paid := mqtest.Published[Order](bus, "orders.paid")
//
// A [Bus] records what is published, waits for handlers, and injects the faults that a broker
// brings. It fails the test over any dead letter that the test has not taken, and any message that
// is never delivered. It works with [testing.T.Parallel], and inside or outside a
// [testing/synctest] bubble.
//
// With [mq.WithCodec] it stands in for a broker; without, it is the embedded bus.
package mqtest

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/sealed"
)

// Bus is a bus that belongs to one test. Give its MQ to the code under test.
type Bus struct {
	*mq.MQ

	t           testing.TB
	testContext context.Context
	core        *bus.Bus
	log         testLog

	faults    faults
	published publishLog
	history   history
	letters   untakenLetters
	drops     hiddenDrops
	origins   origins
	alarms    alarms

	seed   atomic.Pointer[uint64]          // nil unless shuffled
	stuck  atomic.Bool                     // Settle has given up, and has said on what
	ending atomic.Pointer[context.Context] // of the cleanup's shutdown
}

// New returns a bus that logs to t, unless opts give a logger. To run on fake time, call it inside
// the bubble.
//
// When the test ends the bus gets 5 s to shut down. That fails t if it leaves a message
// undelivered, or if there has been a dead letter that [Bus.TakeDeadLetters] has not returned. So does
// a message that [mq.WithContext] has dropped after its handler failed, or because t.Context ended.
func New(t testing.TB, opts ...mq.Option) *Bus {
	t.Helper()
	b := &Bus{t: t, testContext: t.Context(), log: testLog{t: t}}
	b.history.begin()
	b.MQ = mq.NewMQ(slices.Concat(
		[]mq.Option{mq.WithLogger(b.log.logger()), mq.WithObserver(b.observe)},
		opts,
		[]mq.Option{mq.WithPublishMiddleware(b.intercept)}, // innermost, where a broker would be
	)...)
	b.core = *sealed.Of[*bus.Bus](b.MQ)
	b.core.OnSubscribe(b.origins.record)
	b.core.AcceptTransactions()
	t.Cleanup(b.cleanUp)
	return b
}

func (b *Bus) observe(e mq.Event) {
	switch e.Kind {
	case mq.EventPublished, mq.EventUnrouted:
		b.published.confirm(e, b.history.now())
		return
	case mq.EventStarted:
		b.alarms.check()
	case mq.EventDropped:
		b.noteDrop(e)
	case mq.EventDeadLettered:
		defer b.letters.add(e.DeadLetter()) // after its step, which taking it builds on
	}
	// How a call ends once the cleanup has cancelled it would only hide that it was stuck.
	if ctx := b.ending.Load(); ctx == nil || (*ctx).Err() == nil {
		b.history.record(e)
	}
}

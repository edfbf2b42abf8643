package mqtest_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mq/mq"
	"github.com/mq/mq/mqtest"
)

func TestADropByWithContextHidesNoFailure(t *testing.T) {
	failing := func(int) error { return errors.New("always") }
	waiting := func(ctx context.Context, _ int) error { <-ctx.Done(); return ctx.Err() }
	start := func(t testing.TB, handler any, with mq.SubscribeOption) *mqtest.Bus {
		bus := mqtest.New(t)
		must(bus.Subscribe("a", handler, with))
		check(bus.Publish("a", 1))
		synctest.Wait()
		return bus
	}
	for name, c := range map[string]struct {
		test    func(testing.TB)
		failure string
	}{
		"a handler had failed": {func(t testing.TB) {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			start(t, failing, mq.WithContext(ctx))
		}, "always"},
		"the test's context ended": {func(t testing.TB) { start(t, waiting, mq.WithContext(t.Context())) }, "call Settle first"},
		"one that derives from it": {func(t testing.TB) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			t.Cleanup(cancel)
			start(t, waiting, mq.WithContext(ctx))
		}, "call Settle first"},
		"the test cancelled, and settled": {test: func(t testing.TB) {
			ctx, cancel := context.WithCancel(t.Context())
			bus := start(t, waiting, mq.WithContext(ctx))
			cancel()
			bus.Settle()
		}},
		"the test cancelled as it returned": {test: func(t testing.TB) {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			start(t, waiting, mq.WithContext(ctx))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if s := run(c.test); c.failure == "" {
					s.passed(t)
				} else {
					s.failedWith(t, "1 dropped message", c.failure)
				}
			})
		})
	}
}

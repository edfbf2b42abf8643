package middleware_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/middleware"
)

const trail mq.Topic[middleware.Record] = "audit"

// auditedBus publishes a record of each of its own attempts.
func auditedBus(t *testing.T, opts ...mq.Option) (b bus) {
	b = newBus(t, append(opts, mq.WithMiddleware(middleware.AuditTo(func(ctx context.Context, r middleware.Record) error {
		return trail.Publish(ctx, b.MQ, r)
	})))...)
	return b
}

func TestAuditRecordsEveryOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := auditedBus(t, mq.WithBackoff(mq.Steps(0)), mq.WithMaxAttempts(10))
		var records []middleware.Record
		b.subscribe("audit", func(r middleware.Record) { r.Start = r.Start.UTC(); records = append(records, r) })

		steps := []struct {
			do      func(context.Context) error
			attempt int
			outcome mq.Outcome
			err     string
		}{
			{func(context.Context) error { return errBroken }, 1, mq.OutcomeFailed, "broken"},
			{func(context.Context) error { return mq.Defer(0) }, 2, mq.OutcomeDeferred, "deferred for 0s"},
			{func(context.Context) error { panic("oops") }, 2, middleware.OutcomePanicked, ""},
			{func(context.Context) error { runtime.Goexit(); return nil }, 3, middleware.OutcomePanicked, ""},
			{context.Context.Err, 4, mq.OutcomeFailed, "context deadline exceeded"},
			{func(context.Context) error { return fmt.Errorf("so: %w", mq.Reject(errBroken)) }, 5, mq.OutcomeRejected, "so: broken"},
			{func(context.Context) error { return nil }, 1, mq.OutcomeAcknowledged, ""},
		}
		calls, start := 0, time.Now().UTC()
		b.subscribe("t", func(ctx context.Context, _ int) error {
			calls++
			time.Sleep(time.Second)
			return steps[calls-1].do(ctx)
		}, mq.WithName("worker"), mq.WithTimeout(time.Millisecond))
		for range 2 {
			b.publish(1, mq.WithID("id"), mq.WithKey("key"))
		}
		b.settle()

		var want []middleware.Record
		for i, s := range steps {
			want = append(want, middleware.Record{
				ID: "id", Topic: "t", Key: "key", Subscription: "worker", Attempt: s.attempt, Outcome: s.outcome,
				Error: s.err, Start: start.Add(time.Duration(i) * time.Second), Duration: time.Second,
			})
		}
		require.Equal(t, want, records)
	})
}

func TestAuditLogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		b := newBus(t, mq.WithMiddleware(middleware.Audit(slog.New(slog.NewTextHandler(&out, nil)))))
		b.subscribe("t", func(msg mq.Message[string]) error {
			time.Sleep(time.Second)
			if msg.Attempt == 1 {
				return errBroken
			}
			return nil
		}, mq.WithName("worker"))
		b.publish("secret", mq.WithID("7"), mq.WithKey("k"))
		b.settle()
		require.Regexp(t, `^\S+ level=WARN msg="mq: attempt" id=7 topic=t key=k subscription=worker attempt=1 outcome=failed duration=1s error=broken
\S+ level=INFO msg="mq: attempt" id=7 topic=t key=k subscription=worker attempt=2 outcome=acknowledged duration=1s
$`, out.String())
	})
}

func TestAuditLeavesAPanicItsStack(t *testing.T) {
	b := auditedBus(t)
	b.subscribe("t", func(int) { panic(errBroken) }, mq.WithMaxAttempts(1))
	b.publish(1)
	var panicked *mq.PanicError
	require.ErrorAs(t, (<-b.DeadLetters()).Err, &panicked)
	require.Contains(t, string(panicked.Stack), t.Name()+".func1")
}

func TestAuditDoesNotAuditItself(t *testing.T) {
	const messages = 100
	for name, opts := range map[string][]mq.Option{
		"plain":          nil,
		"with a codec":   {mq.WithCodec(mq.JSON)},
		"a full backlog": {mq.WithCapacity(2, 1<<20)},
	} {
		bubble(t, name, func(t *testing.T) {
			b, calls := auditedBus(t, opts...), 0
			b.subscribe("#", func(any) { calls++; time.Sleep(time.Millisecond) })
			start := time.Now()
			for i := range messages {
				b.publish(i)
			}
			b.settle()
			require.Equal(t, 2*messages, calls, "each message and its record")
			require.Equal(t, 2*messages*time.Millisecond, time.Since(start), "nothing else was waited for")
		})
	}
}

func TestAuditLogsWhatAStuckTrailCannotTake(t *testing.T) {
	var out strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&out)
	synctest.Test(t, func(t *testing.T) {
		b := auditedBus(t)
		stuck := b.subscribe("audit", func(middleware.Record) {}, mq.WithCapacity(1, 1<<20))
		stuck.Pause()
		defer stuck.Resume()
		worker, start := b.subscribe("t", func(int) {}), time.Now()
		for _, id := range []string{"a", "b", "c"} {
			b.publish(1, mq.WithID(id))
		}
		b.settle()
		require.Equal(t, time.Second, time.Since(start))
		require.EqualValues(t, 3, worker.Stats().Acknowledged)
		require.Zero(t, worker.Stats().Retried)
		require.Equal(t, 2, stuck.Stats().Backlog)
	})
	require.Regexp(t, `^.* ERROR mq: audit record not sent id=c .* outcome=acknowledged .*backlog is full.*\n$`, out.String())
}

package bustest

import (
	"context"
	"runtime"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

// ownLabels returns the calling goroutine's labels, as a profile shows them.
func ownLabels() string {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder never fails
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(stack, "pprof.writeGoroutine") {
			_, rest, _ := strings.Cut(stack, "# labels: ")
			labels, _, _ := strings.Cut(rest, "\n")
			return labels
		}
	}
	return "not in the profile"
}

func TestProfileLabels(t *testing.T) {
	t.Run("each handler wears its own, also on a worker that another has started", func(t *testing.T) {
		m := newBus(t, mq.WithProfileLabels())
		var seen recorder.List[string]
		m.subscribe("first", func(ctx context.Context, n int) error {
			seen.Add(ownLabels())
			return numbers.Publish(ctx, m.MQ, n)
		}, mq.WithName("single"))
		batch, err := numbers.SubscribeBatch(m.MQ, func(context.Context, []mq.Message[int]) error {
			seen.Add(ownLabels())
			return nil
		})
		require.NoError(t, err)
		m.publish("first", 1)
		m.settle()
		assert.Equal(t, []string{`{"mq.subscription":"single"}`, `{"mq.subscription":"` + batch.Name() + `"}`}, seen.All())
	})

	t.Run("a handler adds to them, and to those of WithContext", func(t *testing.T) {
		m := newBus(t, mq.WithProfileLabels())
		var seen recorder.List[string]
		m.subscribe("n", func(ctx context.Context, _ int) {
			pprof.Do(ctx, pprof.Labels("step", "pay"), func(context.Context) { seen.Add(ownLabels()) })
			seen.Add(ownLabels())
		}, mq.WithGroup("g"), mq.WithContext(pprof.WithLabels(context.Background(), pprof.Labels("app", "shop"))))
		m.publish("n", 1)
		m.settle()
		assert.Equal(t, []string{
			`{"app":"shop", "mq.subscription":"g", "step":"pay"}`, `{"app":"shop", "mq.subscription":"g"}`,
		}, seen.All())
	})

	for name, end := range map[string]func(){"returns": func() {}, "panics": func() { panic("boom") }, "exits": runtime.Goexit} {
		t.Run("none stays on the worker after a handler that "+name, func(t *testing.T) {
			var after recorder.List[string]
			m := newBus(t, mq.WithProfileLabels(), mq.WithMaxAttempts(1), mq.WithObserver(func(e mq.Event) {
				if e.Kind == mq.EventDeadLettered { // which the worker reports after the call
					after.Add(ownLabels())
				}
			}))
			m.subscribe("n", func(int) error { end(); return errBoom })
			m.publish("n", 1)
			m.settle()
			assert.Equal(t, []string{""}, after.All())
		})
	}

	t.Run("there are none unless asked for", func(t *testing.T) {
		m := newBus(t)
		var seen recorder.List[string]
		m.subscribe("n", func(ctx context.Context, _ int) {
			label, _ := pprof.Label(ctx, "mq.subscription")
			seen.Add(ownLabels() + label)
		})
		m.publish("n", 1)
		m.settle()
		assert.Equal(t, []string{""}, seen.All())
	})
}

package bustest

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/recorder"
)

// probe writes down the end of each operation that its bus reports.
type probe struct {
	recorder.List[string]
	backlogs iter.Seq2[bus.Identity, backlog.Stats]
}

func (p *probe) option() mq.Option { return bus.WithTelemetry(p) }

func (p *probe) end(format string, args ...any) func(error) {
	return func(err error) { p.Add(fmt.Sprintf(format+": %v", append(args, err)...)) }
}

func (p *probe) Watch(backlogs iter.Seq2[bus.Identity, backlog.Stats]) func() {
	p.backlogs = backlogs
	return func() { p.Add("stop") }
}

func (p *probe) Send(ctx context.Context, _ message.Meta, count int, _ time.Time) (context.Context, []bus.Header, func(error)) {
	return ctx, []bus.Header{{Name: "trace", Value: "t"}}, p.end("send %d", count)
}

func (p *probe) Process(ctx context.Context, s bus.Identity, msg message.Meta) (context.Context, func(error)) {
	return ctx, p.end("process %s in %s", s.Name, msg.Header("trace"))
}

func (p *probe) ProcessBatch(ctx context.Context, s bus.Identity, msgs []message.Meta) (context.Context, func(error)) {
	return ctx, p.end("batch of %d for %s", len(msgs), s.Name)
}

func (p *probe) Pulled(bus.Identity, message.Meta, time.Time, error) { panic("a bad exporter") }
func (p *probe) Observe(bus.Identity, bus.Event)                     {}

func TestTelemetry(t *testing.T) {
	inBubble(t, "each operation ends once, and only the last telemetry given hears of it", func(t *testing.T) {
		var replaced, p probe
		m := newBus(t, replaced.option(), p.option(), mq.WithMaxAttempts(1))
		m.subscribe("n", func(n int) {
			if n == 1 {
				runtime.Goexit()
			}
		}, mq.WithName("single"))
		_, err := numbers.SubscribeBatch(m.MQ, func(context.Context, []mq.Message[int]) error { return errBoom })
		require.NoError(t, err)
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, []int{1, 2}))
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, nil))
		require.NoError(t, m.Close())
		require.NoError(t, m.Close())
		assert.ElementsMatch(t, []string{
			"send 2: <nil>", "process single in t: runtime.Goexit was called", "process single in t: <nil>",
			"batch of 2 for n: boom", "stop",
		}, p.All())
		assert.Empty(t, replaced.All())
	})

	inBubble(t, "a panic keeps its value and its stack", func(t *testing.T) {
		m := newBus(t, new(probe).option(), mq.WithMaxAttempts(1))
		m.subscribe("n", explodeUnderTelemetry)
		m.publish("n", 1)
		var panicked *mq.PanicError
		require.ErrorAs(t, m.letters()[0].Err, &panicked)
		assert.Equal(t, "boom", panicked.Value)
		assert.Contains(t, string(panicked.Stack), "explodeUnderTelemetry")
	})

	inBubble(t, "its own panic at the end of a lease is logged", func(t *testing.T) {
		m := newBus(t, new(probe).option(), mq.WithMaxAttempts(1))
		puller, err := numbers.Pull(m.MQ)
		require.NoError(t, err)
		m.publish("n", 1)
		_, err = puller.Receive(t.Context(), 1)
		require.NoError(t, err)
		assert.ErrorIs(t, m.letters()[0].Err, mq.ErrLeaseLost)
		assert.Contains(t, m.log.All()[0], "a bad exporter")
	})

	inBubble(t, "backlogs go by name, group or pattern", func(t *testing.T) {
		var p probe
		m := newBus(t, p.option())
		m.subscribe("n", func(int) {}, mq.WithName("a")).Pause()
		m.subscribe("n", func(int) {}, mq.WithGroup("g"), mq.WithName("member")).Pause()
		m.subscribe("*", func(int) {}).Pause()
		m.publish("n", 1)
		backlogs := maps.Collect(p.backlogs)
		assert.Len(t, backlogs, 3)
		for name, kind := range map[string]bus.Naming{"a": bus.ByName, "g": bus.ByGroup, "*": bus.ByPattern} {
			assert.Equal(t, 1, backlogs[bus.Identity{Name: name, Kind: kind}].Unsettled, name)
		}
	})
}

func explodeUnderTelemetry(int) { panic("boom") }

package mqtest

import (
	"context"
	"fmt"
	"reflect"
	"sync"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/sealed"
)

// hiddenDrops holds the drops by WithContext that would hide a failure.
type hiddenDrops struct {
	mu       sync.Mutex
	findings []finding      // the first few of each subscription
	totals   map[string]int // by subscription
	total    int
}

func (b *Bus) noteDrop(e mq.Event) {
	var problem string
	switch ctx := sealed.Of[bus.EventSource](&e).CancelledBy(); {
	case ctx == nil:
		return
	case e.Err != nil:
		problem = "its handler had failed, and then the context of WithContext ended"
	case b.testContext.Err() != nil && mayDerive(ctx, b.testContext):
		problem = "the test ended before it was handled, and with it the context of WithContext; call Settle first"
	default:
		return
	}
	f := finding{delivery{e.Subscription, e.ID()}, e.Topic, e.Key, e.Value(), "dropped: " + problem, "last error", e.Err}
	t := &b.drops
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.totals == nil {
		t.totals = make(map[string]int)
	}
	t.total++
	if t.totals[e.Subscription]++; t.totals[e.Subscription] <= reportedMessages {
		t.findings = append(t.findings, f)
	}
}

// mayDerive reports false if ctx surely does not end with parent. A test that cancels a context of its
// own as it returns has chosen its drops, though the bus may hear of that only after the test's end.
// Contexts embed their parents, so this follows them to the root.
func mayDerive(ctx, parent context.Context) bool {
	for ctx.Done() != parent.Done() {
		if ctx.Done() == nil {
			return false
		}
		v := reflect.Indirect(reflect.ValueOf(ctx))
		if v.Kind() != reflect.Struct {
			return true
		}
		embedded := v.FieldByName("Context")
		if !embedded.IsValid() || embedded.Type() != reflect.TypeFor[context.Context]() || embedded.IsNil() {
			return true
		}
		ctx = embedded.Interface().(context.Context)
	}
	return true
}

// dropReport returns "" if there is nothing to report.
func (b *Bus) dropReport() string {
	t := &b.drops
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.total == 0 {
		return ""
	}
	return b.report(fmt.Sprintf("the test ended with %s.", count(t.total, "dropped message")), t.findings, t.totals)
}

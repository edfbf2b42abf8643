package mq

import (
	"context"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/mq/mq/internal/backdoor"
)

// This file is the bus's side of package otelmq. Telemetry comes with an observer, so no handler of a
// bus that has it is called by runDirect, which need not ask for it.

type telemetry = backdoor.Telemetry[Meta, Event, Figures]

func init() {
	backdoor.WithTelemetry = func(t any) any {
		return busOption{"WithTelemetry", func(b *busSettings) error { b.telemetry = t.(telemetry); return nil }}
	}
}

func (m *MQ) startTelemetry() {
	m.defaults.observers = append(slices.Clip(m.defaults.observers), func(e Event) {
		m.telemetry.Observe(e.in.identity(), e)
	})
	m.stopTelemetry = m.telemetry.Watch(m.backlogs)
}

// identity accepts nil.
func (in *inbox) identity() backdoor.Subscription {
	switch {
	case in == nil:
		return backdoor.Subscription{}
	case in.isGroup():
		return backdoor.Subscription{Name: in.name, Kind: backdoor.ByGroup}
	case in.cfg.name != "":
		return backdoor.Subscription{Name: in.name, Kind: backdoor.ByName}
	}
	return backdoor.Subscription{Name: in.patterns[0], Kind: backdoor.ByPattern}
}

func (m *MQ) backlogs(yield func(backdoor.Subscription, Figures) bool) {
	queues, _ := m.hub.Queues()
	for _, q := range queues {
		in := inboxOf(q)
		if !yield(in.identity(), figures(q.Stats(), in.skipped.Load())) {
			return
		}
	}
	if orphans := m.letters.Orphans().Count; orphans > 0 {
		yield(backdoor.Subscription{}, Figures{DeadLetters: orphans})
	}
}

// measure gives end the result of f. A panic or Goexit goes on afterwards, with its stack.
func measure(end func(error), f func() error) (err error) {
	returned := false
	defer func() {
		if returned {
			end(err)
			return
		}
		value := recover()
		end(&PanicError{Value: value})
		if value != nil {
			panic(value)
		}
	}()
	err = f()
	returned = true
	return err
}

func readyHeader(at time.Time) PublishOption {
	return WithHeader(backdoor.ReadyHeader, strconv.FormatInt(at.UnixNano(), 10))
}

func (m *MQ) dispatchMeasured(ctx context.Context, msgs []Message[any]) error {
	now := time.Now()
	ctx, headers, end := m.telemetry.Send(ctx, msgs[0].Meta, len(msgs), now)
	ready := readyHeader(now.Add(msgs[0].delay()))
	for i := range msgs {
		room := make([]note, 0, len(headers)+1)
		msgs[i].addNote(&room, ready)
		for _, h := range headers {
			msgs[i].addNote(&room, WithHeader(h.Name, h.Value))
		}
	}
	return measure(end, func() error { return m.dispatch(ctx, msgs) })
}

// measuredCallee reports each call of a handler of single messages.
type measuredCallee struct {
	callee
	sub *Subscription
}

func (c measuredCallee) call(ctx context.Context, meta *Meta, v reflect.Value) error {
	ctx, end := c.sub.in.m.telemetry.Process(ctx, c.sub.in.identity(), *meta)
	return measure(end, func() error { return c.callee.call(ctx, meta, v) })
}

// measureBatches reports each call of a batch handler.
func measureBatches[T any](s *Subscription, h func(context.Context, []Message[T]) error) func(context.Context, []Message[T]) error {
	return func(ctx context.Context, msgs []Message[T]) error {
		metas := make([]Meta, len(msgs))
		for i := range msgs {
			metas[i] = msgs[i].Meta
		}
		ctx, end := s.in.m.telemetry.ProcessBatch(ctx, s.in.identity(), metas)
		return measure(end, func() error { return h(ctx, msgs) })
	}
}

// measureLoan reports the end of a lease. It may run on a timer, where a panic would end the program.
func (in *inbox) measureLoan(at position, start time.Time, failure error) {
	if err := guard(func() error { in.m.telemetry.Pulled(in.identity(), *at.meta(), start, failure); return nil }); err != nil {
		in.m.logPanic("telemetry", in.Name(), err)
	}
}

package bench

import (
	"bytes"
	"context"
	"reflect"
	"slices"
	"testing"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/deepcopy"
)

// A floor is one step that a promise or the API forces on a row, timed with no bus at all. Where it
// alone is near the target, no tuning will get there.
func floor(work Workload) []Contender { return []Contender{{"floor", work}} }

// repeated times step, which stands for so many messages.
func repeated(messages int, step func()) Workload {
	return func(b *testing.B) error {
		return timed(b, func() error {
			for left := b.N; left > 0; left -= messages {
				step()
			}
			return nil
		})
	}
}

// reflectedCall is what a handler costs whose type is known only at run time.
func reflectedCall(handler any, args ...reflect.Value) Workload {
	fn := reflect.ValueOf(handler)
	return repeated(1, func() { fn.Call(args) })
}

var (
	plainCall   = reflectedCall(func(order) {}, reflect.ValueOf(flat))
	contextCall = reflectedCall(func(context.Context, order) error { return nil },
		reflect.ValueOf(new(context.Background())).Elem(), reflect.ValueOf(flat))
)

// freshSlices is what it costs that a batch is its receiver's to keep.
func freshSlices(b *testing.B) error {
	batch := make([]mq.Message[order], batchSize)
	return repeated(batchSize, func() { batch = slices.Clone(batch) })(b)
}

// twoClones is what it costs that the publisher, and each attempt, may change their bytes.
func twoClones(v []byte) Workload {
	return repeated(1, func() { v = bytes.Clone(bytes.Clone(v)) })
}

// goroutineBus is the least that a bus can do which has no goroutine while it is idle.
type goroutineBus struct {
	immediate
	tally *tally[order]
}

func openGoroutines() bus[order] { return new(goroutineBus) }

func (b *goroutineBus) subscribe(_ string, t *tally[order]) error {
	b.tally = t
	return nil
}

func (b *goroutineBus) publish(_ string, o order) error {
	go b.tally.take(o)
	return nil
}

func (b *goroutineBus) close() error { return nil }

// floorPort makes one copy for the publish and one for each handler, and has no queue and no goroutine.
func floorPort[T event](reflects bool, build func(stamp) T) port {
	handlers, plan := make(map[string][]func(T)), deepcopy.For(reflect.TypeFor[T]())
	subscribe := func(s appSubscriber, take func(stamp)) error {
		call := func(v T) { take(v.stamped()) }
		if reflects {
			fn := reflect.ValueOf(func(_ context.Context, v T) error { take(v.stamped()); return nil })
			ctx := reflect.ValueOf(new(context.Background())).Elem()
			call = func(v T) { fn.Call([]reflect.Value{ctx, reflect.ValueOf(v)}) }
		}
		for _, topic := range s.topics {
			handlers[topic] = append(handlers[topic], call)
		}
		return nil
	}
	return port{subscribe, func(topic, _ string, t stamp) error {
		stored := build(t)
		_, err := deepcopy.Replace(plan, &stored)
		for _, call := range handlers[topic] {
			own := stored
			_, _ = deepcopy.Replace(plan.Again(), &own) // What has been copied once can be again.
			call(own)
		}
		return err
	}}
}

package bench

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mq/mq"
)

// A buildup is a kind of waiting work. One run builds all of it on a new bus and, where it can,
// clears it. It calls atPeak when the most is waiting.
type buildup func(size int, atPeak func()) error

// growth times whole buildups of a size, and reports the memory of one at its peak.
func growth(build buildup, size int) Workload {
	return func(b *testing.B) error {
		before, peak := liveBytes(), 0.0
		if err := build(size, func() { peak = liveBytes() }); err != nil {
			return err
		}
		return timed(b, func() error {
			for range b.N {
				if err := build(size, func() {}); err != nil {
					return err
				}
			}
			b.ReportMetric(peak-before, string(Memory))
			return nil
		})
	}
}

// heldBack queues messages behind handlers that wait, then lets them all be handled.
func heldBack(publish func(m *mq.MQ, key int) error, opts ...mq.SubscribeOption) buildup {
	return func(size int, atPeak func()) error {
		m := mq.NewMQ()
		defer m.Close()
		var handled atomic.Int64
		gate := make(chan struct{})
		_, err := orders.Subscribe(m, func(context.Context, mq.Message[order]) error {
			<-gate
			handled.Add(1)
			return nil
		}, opts...)
		for i := 0; i < size && err == nil; i++ {
			err = publish(m, i)
		}
		atPeak()
		close(gate)
		return errors.Join(err, settle(m, &handled, size))
	}
}

func publishUnkeyed(m *mq.MQ, _ int) error { return orders.Publish(context.Background(), m, flat) }

func publishKeyed(m *mq.MQ, key int) error {
	return orders.Publish(context.Background(), m, flat, mq.WithKey(strconv.Itoa(key)))
}

// waitingRetries builds up messages that have failed once and wait an hour, then drops them.
func waitingRetries(size int, atPeak func()) error {
	l, later := newTallySet[order](size), mq.RetryAfter(time.Hour, errBroken)
	m, abandon, err := openBacklogged(func(_ context.Context, o mq.Message[order]) error {
		l.tallies[0].take(o.Value)
		return later
	})
	if err != nil {
		return err
	}
	for i := 0; i < size && err == nil; i++ {
		err = publishKeyed(m, i)
	}
	if err == nil {
		err = l.wait()
	}
	atPeak()
	return errors.Join(err, abandon(), l.check(always(flat)))
}

// blockedHandlers builds up handlers that wait to publish into a full backlog, then lets it drain.
// They all run before any publishes, and pass no context on, so the bus has to find each by its stack.
func blockedHandlers(size int, atPeak func()) error {
	m := mq.NewMQ()
	defer m.Close()
	var started sync.WaitGroup
	var handled atomic.Int64
	started.Add(size)
	sink, err := m.Subscribe("sink", func(int) { handled.Add(1) }, mq.WithCapacity(1, 1<<20))
	if err != nil {
		return err
	}
	sink.Pause()
	_, err = orders.Subscribe(m, func(context.Context, mq.Message[order]) error {
		started.Done()
		started.Wait()
		return m.Publish("sink", 1)
	}, mq.WithConcurrency(size))
	for i := 0; i < size && err == nil; i++ {
		err = publishUnkeyed(m, i)
	}
	if err != nil {
		return err
	}
	started.Wait()
	for m.Stats().Accepted < uint64(size)+2 { // The sink takes twice its capacity, and then they block.
		runtime.Gosched()
	}
	atPeak()
	sink.Resume()
	return settle(m, &handled, size)
}

// idlePullers builds up members of a group that wait in Receive, and sends as many messages one by one.
func idlePullers(size int, atPeak func()) (err error) {
	m := mq.NewMQ()
	var pullers sync.WaitGroup
	defer pullers.Wait()
	defer m.Close()
	acked := make(chan error)
	for range size {
		p, err := orders.Pull(m, mq.WithGroup("pullers"))
		if err != nil {
			return err
		}
		pullers.Go(func() {
			for d := range p.All(context.Background()) {
				acked <- d.Ack()
			}
		})
	}
	atPeak()
	for i := 0; i < size && err == nil; i++ {
		if err = publishUnkeyed(m, i); err == nil {
			err = <-acked
		}
	}
	return err
}

// keysInTurn sends keys that never come again, a thousand at a time, so nothing should build up.
// One handler call stays open meanwhile, so the bus cannot tidy up by falling idle.
func keysInTurn(size int, atPeak func()) error {
	const wave = 1000
	m := mq.NewMQ()
	defer m.Close()
	var handled atomic.Int64
	gate, waveDone := make(chan struct{}), make(chan struct{}, 1)
	_, err := orders.Subscribe(m, func(_ context.Context, o mq.Message[order]) error {
		if o.Key == "0" {
			<-gate
		} else if handled.Add(1)%wave == 0 {
			waveDone <- struct{}{}
		}
		return nil
	}, mq.WithConcurrency(workers))
	for key := 0; key <= size && err == nil; key++ {
		if err = publishKeyed(m, key); err == nil && key > 0 && key%wave == 0 {
			select {
			case <-waveDone:
			case <-time.After(patience):
				err = errNeverArrived
			}
		}
	}
	atPeak()
	close(gate)
	return errors.Join(err, settle(m, &handled, size))
}

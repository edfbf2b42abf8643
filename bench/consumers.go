package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mq/mq"
)

const batchSize = 100

// batched publishes and handles a hundred messages at a time. Its time is still for one message.
func batched(b *testing.B) error {
	m, l := mq.NewMQ(), newTallySet[order](b.N)
	_, err := orders.SubscribeBatch(m, func(_ context.Context, batch []mq.Message[order]) error {
		for i := range batch {
			l.tallies[0].take(batch[i].Value)
		}
		return nil
	})
	if err == nil {
		batch := slices.Repeat([]order{flat}, batchSize)
		err = timed(b, func() error {
			for left := b.N; left > 0; left -= batchSize {
				if err := orders.PublishBatch(context.Background(), m, batch[:min(left, batchSize)]); err != nil {
					return err
				}
			}
			return l.wait()
		})
	}
	return errors.Join(err, m.Close(), l.check(always(flat)))
}

// pullBus is mq whose subscribers ask for up to limit messages at a time, and acknowledge each.
type pullBus struct {
	typedBus[order]
	limit int
}

func pulling(limit int) opener[order] {
	return func() bus[order] { return &pullBus{typedBus[order]{m: mq.NewMQ()}, limit} }
}

func (b *pullBus) subscribe(pattern string, t *tally[order]) error {
	puller, err := mq.Topic[order](pattern).Pull(b.m)
	if err != nil {
		return err
	}
	go func() {
		if err := pull(puller, b.limit, t); err != nil {
			t.fail(err)
		}
	}()
	return nil
}

func pull(puller *mq.Puller[order], limit int, t *tally[order]) error {
	for t.got < t.want {
		deliveries, err := puller.Receive(context.Background(), limit)
		if err != nil {
			return err
		}
		for _, d := range deliveries {
			if err := d.Ack(); err != nil {
				return err
			}
			t.take(d.Value)
		}
	}
	return nil
}

// slowWork is the work of a slow handler: 1 to 5 ms, the same for a job whoever runs it.
func slowWork(job int64) { time.Sleep(time.Duration(1+job%5) * time.Millisecond) }

// slowWorkOnBus runs slow handlers at a concurrency.
func slowWorkOnBus(concurrency int) Workload {
	return func(b *testing.B) error {
		m := mq.NewMQ()
		defer m.Close()
		var handled atomic.Int64
		_, err := orders.Subscribe(m, func(_ context.Context, o mq.Message[order]) error {
			slowWork(o.Value.ID)
			handled.Add(1)
			return nil
		}, mq.WithConcurrency(concurrency))
		if err != nil {
			return err
		}
		return timed(b, func() error {
			for job := range int64(b.N) {
				if err := orders.Publish(context.Background(), m, order{ID: job}); err != nil {
					return err
				}
			}
			return settle(m, &handled, b.N)
		})
	}
}

// settle waits until m has nothing left to do, and checks that handled has reached want.
func settle(m *mq.MQ, handled *atomic.Int64, want int) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := m.Wait(ctx); err != nil {
		return err
	}
	if got := handled.Load(); got != int64(want) {
		return fmt.Errorf("handled %d messages, want %d", got, want)
	}
	return nil
}

// slowWorkOnGoroutines runs the same jobs with no queue at all.
func slowWorkOnGoroutines(concurrency int) Workload {
	return func(b *testing.B) error {
		return timed(b, func() error {
			var (
				taken   atomic.Int64
				running sync.WaitGroup
			)
			for range concurrency {
				running.Go(func() {
					for job := taken.Add(1) - 1; job < int64(b.N); job = taken.Add(1) - 1 {
						slowWork(job)
					}
				})
			}
			running.Wait()
			return nil
		})
	}
}

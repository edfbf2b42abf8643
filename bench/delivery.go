package bench

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"
)

const topic = "orders.eu.paid"

// deliver subscribes a tally to each pattern, and times send until each has its share of want.
func deliver[T any](
	b *testing.B, open opener[T], v T, patterns []string, want []int, send func(bus[T], *tallySet[T]) error,
) error {
	bus := open()
	err := bus.start()
	if err != nil {
		return err
	}
	l := newTallySet[T](want...)
	for i, pattern := range patterns {
		err = cmp.Or(err, bus.subscribe(pattern, l.tallies[i]))
	}
	if err = cmp.Or(err, bus.flush()); err == nil {
		err = timed(b, func() error {
			if err := send(bus, l); err != nil {
				return err
			}
			return l.wait()
		})
	}
	return errors.Join(err, bus.close(), l.check(always(v)))
}

// publishInTurn publishes n messages, taking the topics in a cycle.
func publishInTurn[T any](bus bus[T], topics []string, v T, n int) error {
	for ; n > 0; n -= len(topics) {
		for _, topic := range topics[:min(n, len(topics))] {
			if err := bus.publish(topic, v); err != nil {
				return err
			}
		}
	}
	return nil
}

// fanOut publishes on one topic to a number of subscribers.
func fanOut[T any](open opener[T], v T, subscribers int) Workload {
	return func(b *testing.B) error {
		patterns, want := slices.Repeat([]string{topic}, subscribers), slices.Repeat([]int{b.N}, subscribers)
		return deliver(b, open, v, patterns, want, func(bus bus[T], _ *tallySet[T]) error {
			return publishInTurn(bus, []string{topic}, v, b.N)
		})
	}
}

// scattered publishes on 100,000 topics in random order to 1,000 wildcard subscriptions.
func scattered(open opener[order]) Workload {
	return func(b *testing.B) error {
		c := newCorpus(1000, b.N)
		want, err := c.hits(b.N)
		if err != nil {
			return err
		}
		return deliver(b, open, flat, c.patterns, want, func(bus bus[order], _ *tallySet[order]) error {
			return publishInTurn(bus, c.topics, flat, b.N)
		})
	}
}

// unrelated shares the messages among publishers that each have a topic and a subscriber.
func unrelated(open opener[order], publishers int) Workload {
	return func(b *testing.B) error {
		topics, want := make([]string, publishers), make([]int, publishers)
		for i := range publishers {
			topics[i], want[i] = fmt.Sprintf("orders.shop%d.paid", i), turns(i, publishers, b.N)
		}
		return deliver(b, open, flat, topics, want, func(bus bus[order], _ *tallySet[order]) error {
			var group errgroup.Group
			for i := range publishers {
				group.Go(func() error { return publishInTurn(bus, topics[i:i+1], flat, want[i]) })
			}
			return group.Wait()
		})
	}
}

// roundTrip publishes each message only once the last has been handled, so it finds the bus idle.
func roundTrip(open opener[order]) Workload {
	return func(b *testing.B) error {
		return deliver(b, open, flat, []string{topic}, []int{1}, func(bus bus[order], l *tallySet[order]) error {
			for range b.N - 1 {
				if err := bus.publish(topic, flat); err != nil {
					return err
				}
				if err := l.wait(); err != nil {
					return err
				}
				l.tallies[0].want++
			}
			return bus.publish(topic, flat)
		})
	}
}

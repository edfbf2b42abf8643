package bench

import (
	"context"
	"errors"
	"hash/maphash"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/cskr/pubsub/v2"

	"github.com/mq/mq"
)

const (
	orders mq.Topic[order] = topic

	customers = 10_000
	workers   = 8
)

// keyedTraffic is a seeded stream of orders from random customers, with a tally for each customer.
type keyedTraffic struct {
	*tallySet[order]
	keys     []string // by customer
	schedule []int32  // of customers, taken in a cycle
	messages int
}

// A spread returns a function that draws the next customer.
type spread func(*rand.Rand) func() int32

func evenly(random *rand.Rand) func() int32 { return func() int32 { return random.Int32N(customers) } }

// skewed follows Zipf's law: one customer sends a fifth of the messages, and ten send half.
func skewed(random *rand.Rand) func() int32 {
	zipf := rand.NewZipf(random, 1.2, 1, customers-1)
	return func() int32 { return int32(zipf.Uint64()) }
}

// newKeyedTraffic expects no message of a customer for whom lost is true. lost may be nil.
func newKeyedTraffic(messages int, s spread, lost func(customer int64) bool) *keyedTraffic {
	t := &keyedTraffic{schedule: make([]int32, 1<<17), messages: messages}
	for customer := range customers {
		t.keys = append(t.keys, "customer-"+strconv.Itoa(customer))
	}
	draw := s(rand.New(rand.NewPCG(1, 2)))
	want := make([]int, customers)
	for i := range t.schedule {
		customer := draw()
		t.schedule[i] = customer
		if lost == nil || !lost(int64(customer)) {
			want[customer] += turns(i, len(t.schedule), messages)
		}
	}
	t.tallySet = newTallySet[order](want...)
	return t
}

func orderOf(customer int) order { return order{Customer: int64(customer)} }

func (t *keyedTraffic) take(o order) { t.tallies[o.Customer].take(o) }

func (t *keyedTraffic) drain(ch <-chan order) {
	for o := range ch {
		t.take(o)
	}
}

// run times the stream through publish, and then calls stop.
func (t *keyedTraffic) run(b *testing.B, publish func(key string, o order) error, stop func() error) error {
	err := timed(b, func() error {
		for i := range t.messages {
			customer := int(t.schedule[i&(len(t.schedule)-1)])
			if err := publish(t.keys[customer], orderOf(customer)); err != nil {
				return err
			}
		}
		return t.wait()
	})
	return errors.Join(err, stop(), t.check(orderOf))
}

func keyedPublisher(m *mq.MQ) func(string, order) error {
	return func(key string, o order) error { return orders.Publish(context.Background(), m, o, mq.WithKey(key)) }
}

// keyed sends the stream to a number of subscriptions that must share it, or to one.
func keyed(s spread, subscriptions int, opts ...mq.SubscribeOption) Workload {
	return func(b *testing.B) error {
		t, m := newKeyedTraffic(b.N, s, nil), mq.NewMQ()
		defer m.Close()
		for range subscriptions {
			_, err := orders.Subscribe(m, func(_ context.Context, o mq.Message[order]) error {
				t.take(o.Value)
				return nil
			}, opts...)
			if err != nil {
				return err
			}
		}
		return t.run(b, keyedPublisher(m), m.Close)
	}
}

// shardedChannels keeps key order the usual way: the key's hash picks one of a few channels.
func shardedChannels(b *testing.B) error {
	t, seed := newKeyedTraffic(b.N, evenly, nil), maphash.MakeSeed()
	var (
		shards  [workers]chan order
		readers sync.WaitGroup
	)
	for i := range shards {
		shards[i] = make(chan order, buffer)
		readers.Go(func() { t.drain(shards[i]) })
	}
	publish := func(key string, o order) error {
		shards[maphash.String(seed, key)%workers] <- o
		return nil
	}
	return t.run(b, publish, func() error {
		for _, shard := range shards {
			close(shard)
		}
		readers.Wait()
		return nil
	})
}

// shardedCskr does the same with a topic of cskr/pubsub for each shard, since no peer has keys.
func shardedCskr(s spread) Workload {
	return func(b *testing.B) error {
		t, seed, ps := newKeyedTraffic(b.N, s, nil), maphash.MakeSeed(), pubsub.New[uint64, order](buffer)
		var readers sync.WaitGroup
		for shard := range uint64(workers) {
			ch := ps.Sub(shard)
			readers.Go(func() { t.drain(ch) })
		}
		publish := func(key string, o order) error {
			ps.Pub(o, maphash.String(seed, key)%workers)
			return nil
		}
		return t.run(b, publish, func() error {
			ps.Shutdown()
			readers.Wait()
			return nil
		})
	}
}

// A keyedOrder names its own key.
type keyedOrder struct {
	Order order
	Key   string
}

func (o keyedOrder) MessageKey() string { return o.Key }

// selfKeyed sends the stream as values that have a MessageKey method.
func selfKeyed(b *testing.B) error {
	const keyedOrders mq.Topic[keyedOrder] = topic
	t, m := newKeyedTraffic(b.N, evenly, nil), mq.NewMQ()
	defer m.Close()
	_, err := keyedOrders.Subscribe(m, func(_ context.Context, o mq.Message[keyedOrder]) error {
		t.take(o.Value.Order)
		return nil
	}, mq.WithConcurrency(workers))
	if err != nil {
		return err
	}
	publish := func(key string, o order) error {
		return keyedOrders.Publish(context.Background(), m, keyedOrder{o, key})
	}
	return t.run(b, publish, m.Close)
}

var errBroken = errors.New("broken")

// failingKeys times the healthy customers while a percentage of the others fail for ever. The
// backlog has room for what those build up.
func failingKeys(percent int64) Workload {
	return func(b *testing.B) error {
		broken := func(customer int64) bool { return customer%100 < percent }
		t := newKeyedTraffic(b.N, evenly, broken)
		m, abandon, err := openBacklogged(func(_ context.Context, o mq.Message[order]) error {
			if broken(o.Value.Customer) {
				return errBroken
			}
			t.take(o.Value)
			return nil
		}, mq.WithConcurrency(workers), mq.WithMaxAttempts(1_000_000), mq.WithCapacity(65_536+b.N/100, 1<<30))
		if err != nil {
			return err
		}
		return t.run(b, keyedPublisher(m), abandon)
	}
}

// openBacklogged starts a bus with a subscription that will never clear its backlog.
// abandon drops that backlog and closes the bus.
func openBacklogged(
	handler func(context.Context, mq.Message[order]) error, opts ...mq.SubscribeOption,
) (m *mq.MQ, abandon func() error, err error) {
	m = mq.NewMQ()
	ctx, cancel := context.WithCancel(context.Background())
	sub, err := orders.Subscribe(m, handler, append(opts, mq.WithContext(ctx))...)
	if err != nil {
		cancel()
		return nil, nil, errors.Join(err, m.Close())
	}
	return m, func() error {
		cancel()
		<-sub.Done()
		return m.Close()
	}, nil
}

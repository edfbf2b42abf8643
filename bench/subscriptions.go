package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq"
)

// A registry is a bus as seen by those who only come and go.
type registry struct {
	subscribe func(pattern string) (subscription, error)
	flush     func() error
	close     func() error
}

type subscription interface{ Unsubscribe() error }

func registryOf(m *mq.MQ) registry {
	subscribe := func(pattern string) (subscription, error) {
		return mq.Topic[order](pattern).Subscribe(m, func(context.Context, mq.Message[order]) error { return nil })
	}
	return registry{subscribe, immediate{}.flush, m.Close}
}

func mqRegistry() (registry, error) { return registryOf(mq.NewMQ()), nil }

func natsRegistry() (registry, error) {
	b := new(natsBus[order])
	if err := b.start(); err != nil {
		return registry{}, err
	}
	subscribe := func(pattern string) (subscription, error) { return b.conn.Subscribe(pattern, func(*nats.Msg) {}) }
	return registry{subscribe, b.flush, b.close}, nil
}

// A turnover is a crowd of subscriptions, each with a pattern of its own, whose oldest gives way
// to a newcomer.
type turnover struct {
	registry
	patterns []string
	present  []subscription
	arrivals int
}

func newTurnover(r registry, crowd int) *turnover {
	t := &turnover{registry: r, patterns: make([]string, 2*crowd), present: make([]subscription, crowd)}
	for i := range t.patterns {
		t.patterns[i] = fmt.Sprintf("users.%d.*", i)
	}
	return t
}

// admit lets n newcomers in.
func (t *turnover) admit(n int) (err error) {
	for range n {
		slot := &t.present[t.arrivals%len(t.present)]
		if *slot != nil {
			if err = (*slot).Unsubscribe(); err != nil {
				return err
			}
		}
		if *slot, err = t.subscribe(t.patterns[t.arrivals%len(t.patterns)]); err != nil {
			return err
		}
		t.arrivals++
	}
	return t.flush()
}

// comeAndGo times one subscribe and one unsubscribe among the crowd, and reports the memory of an
// idle subscription.
func comeAndGo(open func() (registry, error), crowd int) Workload {
	return func(b *testing.B) error {
		r, err := open()
		if err != nil {
			return err
		}
		t := newTurnover(r, crowd)
		before := liveBytes()
		if err = t.admit(crowd); err == nil {
			size := liveBytes() - before
			err = timed(b, func() error { return t.admit(b.N) })
			b.ReportMetric(size/float64(crowd), string(Memory))
		}
		return errors.Join(err, r.close())
	}
}

// crowdedBus is mq with a crowd of other subscriptions. Under churn they turn over without pause.
type crowdedBus struct {
	typedBus[order]
	crowd    int
	churn    bool
	closing  atomic.Bool
	churning errgroup.Group
}

func openCrowded(crowd int, churn bool) opener[order] {
	return func() bus[order] {
		return &crowdedBus{typedBus: typedBus[order]{m: mq.NewMQ()}, crowd: crowd, churn: churn}
	}
}

func (b *crowdedBus) start() error {
	t := newTurnover(registryOf(b.m), b.crowd)
	if err := t.admit(b.crowd); err != nil || !b.churn {
		return err
	}
	b.churning.Go(func() (err error) {
		for err == nil && !b.closing.Load() {
			err = t.admit(1)
		}
		return err
	})
	return nil
}

func (b *crowdedBus) close() error {
	b.closing.Store(true)
	return cmp.Or(b.churning.Wait(), b.m.Close())
}

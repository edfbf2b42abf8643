// Package broker is the backend of a bus that runs on a [driver.Driver]. Handlers still get their messages
// from local queues, which it keeps filled from the broker's.
//
//	publish.go      a message is encoded, and sent
//	queue.go        a subscription opens its queue on the broker
//	feed.go         a feed holds that queue, through one session after another
//	session.go      a session receives, and passes messages to a bus.Sink
//	acknowledge.go  a handled message is acknowledged; a dead one is stored first
//	letters.go      stored dead letters are listed, redriven and discarded
package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/deepcopy"
	"github.com/mq/mq/internal/errs"
)

const (
	callTimeout  = 30 * time.Second // for a call to the broker that has no context of its own
	leaveTimeout = 5 * time.Second  // for a goodbye, which a broker can do without
)

// backend implements bus.Backend. Its locks are taken in this order: topology, the bus's, mu.
type backend struct {
	bus       *bus.Bus
	driver    driver.Driver
	published atomic.Uint64
	late      sync.Map // the ids of the delayed messages that were published during the shutdown

	topology *semaphore.Weighted // lets queues be opened and deleted one at a time
	ctx      context.Context     // ends at shutdown
	cancel   context.CancelFunc
	running  sync.WaitGroup // of feeds

	mu      sync.Mutex
	feeds   map[*bus.Binding]*feed // the latest of each binding, until it is over
	private map[string]*feed       // those of private queues, by the queue's name
}

// New returns the backend for a bus that is being made. It closes d at shutdown.
func New(on *bus.Bus, d driver.Driver) bus.Backend {
	b := &backend{bus: on, driver: d, topology: semaphore.NewWeighted(1), feeds: make(map[*bus.Binding]*feed), private: make(map[string]*feed)}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	if _, ok := d.(driver.Transactor); ok {
		on.AcceptTransactions()
	}
	return b
}

// explain puts a driver's error into the bus's terms.
func (b *backend) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case b.ctx.Err() != nil:
		return errs.ErrClosed
	case errors.Is(err, driver.ErrNoQueue):
		return fmt.Errorf("%w: %w", errs.ErrNoRoute, err)
	case errors.Is(err, driver.ErrConflict):
		return fmt.Errorf("%w: %w", errs.ErrBadSubscription, err)
	case errors.Is(err, driver.ErrTooLarge):
		return fmt.Errorf("%w: %w", deepcopy.ErrTooLarge, err)
	}
	return fmt.Errorf("mq: %w", err)
}

// Drain leaves a group's backlog on the broker. A private queue dies with the bus, so it is emptied, and
// again for as long as handlers publish.
func (b *backend) Drain(ctx context.Context) error {
	for {
		published := b.published.Load()
		var barriers errgroup.Group
		for binding := range b.bus.Bindings {
			if f := b.feedOf(binding); f != nil && f.queue.Private && binding.Stats().Handlers > 0 {
				barriers.Go(func() error { return f.catchUp(ctx) })
			}
		}
		if err := cmp.Or(barriers.Wait(), b.bus.Scheduler.Wait(ctx)); err != nil || b.published.Load() == published {
			return err
		}
	}
}

func (*backend) KeepsBacklog(binding *bus.Binding) bool { return binding.IsGroup() }

func (b *backend) Close() error {
	b.cancel()
	_ = b.topology.Acquire(context.Background(), 1) // No feed starts after this.
	b.running.Wait()
	if err := b.driver.Close(); err != nil {
		return fmt.Errorf("mq: closing the driver: %w", err)
	}
	return nil
}

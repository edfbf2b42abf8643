// Package natsjs runs the bus on NATS JetStream.
//
//	d, err := natsjs.Open(ctx, "nats://localhost:4222")
//	if err != nil {
//		return err
//	}
//	m := mq.NewMQ(mq.WithDriver(d))
//
// A namespace's messages are in one stream, which keeps each until every queue that takes it has
// acknowledged it. Each partition of a queue is a pull consumer of that stream. docs/nats.md has
// the guarantees, the limits and the wire format.
package natsjs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/backoff"
)

// A client is the driver for one namespace of a NATS server or cluster. It has one link at a time,
// which only stayConnected replaces.
type client struct {
	settings
	life     context.Context // ends at Close
	end      context.CancelFunc
	running  sync.WaitGroup
	declared sync.Map // of *driver.Queue by name: the durable queues that it has opened

	mu       sync.Mutex // guards the rest, so that a caller sees a link together with its signal
	link     *link
	relinked chan struct{} // closed when link is replaced
	outage   error         // why the latest attempt to replace it failed
}

var errClosed = errors.New("the driver is closed")

// Open connects, and creates the namespace's streams unless they exist. The url has the scheme
// nats, tls, ws or wss, may hold a user and password or a token, and may list several servers,
// separated by commas.
//
// While no server answers, Open tries again until ctx ends. A refusal, such as of a login or a
// certificate, fails it at once. The driver outlives ctx, and reconnects until it is closed.
func Open(ctx context.Context, url string, opts ...Option) (driver.Driver, error) {
	s, err := newSettings(url, opts)
	if err != nil {
		return nil, fmt.Errorf("natsjs: %w", err)
	}
	d := &client{settings: s, relinked: make(chan struct{})}
	for attempt := 0; d.link == nil; attempt++ {
		latest := err
		if d.link, err = dial(ctx, &d.settings); err == nil {
			break
		}
		if ctx.Err() != nil && latest != nil {
			err = latest
		}
		if ctx.Err() == nil && !isTransient(err) {
			return nil, fmt.Errorf("natsjs: connecting to %s: %w", s.hosts, markPermanent(err))
		}
		if !backOff(ctx, attempt) {
			return nil, fmt.Errorf("natsjs: connecting to %s: %w, after: %w", s.hosts, ctx.Err(), err)
		}
	}
	d.life, d.end = context.WithCancel(context.Background())
	d.running.Go(d.stayConnected)
	return d, nil
}

func (d *client) Close() error {
	d.end()
	d.running.Wait()
	return nil
}

func (d *client) stayConnected() {
	for l := d.link; l != nil; l = d.redial() {
		select {
		case <-l.life.Done():
		case <-d.life.Done():
		}
		l.close()
	}
}

// redial returns nil once the driver is closed. It outlasts refusals too, since they get fixed.
func (d *client) redial() *link {
	for attempt := 0; backOff(d.life, attempt); attempt++ {
		l, err := dial(d.life, &d.settings)
		if err == nil && l.incarnation != d.link.incarnation {
			if err = d.restore(l); err != nil || l.lost() {
				l.close()
				err = cmp.Or(err, errLinkLost)
			}
		}
		d.mu.Lock()
		d.outage = err
		if err == nil {
			close(d.relinked)
			d.link, d.relinked = l, make(chan struct{})
		}
		d.mu.Unlock()
		if err == nil {
			return l
		}
	}
	return nil
}

// connected waits for a working link.
func (d *client) connected(ctx context.Context) (*link, error) {
	for d.life.Err() == nil {
		d.mu.Lock()
		l, relinked, outage := d.link, d.relinked, d.outage
		d.mu.Unlock()
		switch {
		case !l.lost() && ctx.Err() == nil:
			return l, nil
		case errors.Is(ctx.Err(), context.DeadlineExceeded) && isPermanent(outage): // it has outlasted the call
			return nil, fmt.Errorf("%w while reconnecting to %s: %w", ctx.Err(), d.hosts, markPermanent(outage))
		case ctx.Err() != nil && outage != nil:
			return nil, fmt.Errorf("%w while reconnecting to %s: %v", ctx.Err(), d.hosts, outage) //nolint:errorlint // only the context's error is the call's
		case ctx.Err() != nil:
			return nil, ctx.Err()
		}
		select {
		case <-relinked:
		case <-ctx.Done():
		case <-d.life.Done():
		}
	}
	return nil, errClosed
}

// retry runs op, and again on the next link if this one is lost meanwhile.
func (d *client) retry(ctx context.Context, doing string, op func(*link) error) error {
	for {
		l, err := d.connected(ctx)
		if err == nil {
			if err = op(l); err == nil {
				return nil
			}
			if l.lost() {
				continue
			}
			err = l.explain(err)
		}
		return fmt.Errorf("natsjs: %s: %w", doing, err)
	}
}

// do is retry for an op that relies on its context to learn that the link is lost.
func (d *client) do(ctx context.Context, doing string, op func(context.Context, *link) error) error {
	return d.retry(ctx, doing, func(l *link) error {
		ctx, cancel := within(ctx, l.life)
		defer cancel()
		return op(ctx, l)
	})
}

// within returns a ctx that also ends with life.
func within(ctx, life context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(life, cancel)
	return ctx, func() { stop(); cancel() }
}

// backOff waits after an attempt, counted from 0, has failed. It reports false if ctx has ended.
func backOff(ctx context.Context, attempt int) bool {
	return sleep(ctx, backoff.Exponential(8*time.Millisecond, 2*time.Second, attempt+1))
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

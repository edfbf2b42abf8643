package simulation

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/mq/mq"
)

var errScripted = errors.New("scripted failure")

// attach subscribes c in its own shape.
func (d *driver) attach(c *consumer, opts []mq.SubscribeOption) (*mq.Subscription, error) {
	pattern := mq.Topic[value](c.backlog.patterns[0])
	batch := func(ctx context.Context, msgs []mq.Message[value]) error { return d.handle(ctx, c, msgs) }
	single := func(ctx context.Context, msg mq.Message[value]) error { return batch(ctx, []mq.Message[value]{msg}) }
	bare := func(ctx context.Context, v *value) error { return single(ctx, mq.Message[value]{Value: *v}) }
	switch c.shape {
	case typedHandler:
		return pattern.Subscribe(d.m, single, opts...)
	case untypedHandler:
		return d.m.Subscribe(string(pattern), single, opts...)
	case reflectedHandler:
		return d.m.Subscribe(string(pattern), bare, opts...)
	case batchHandler:
		return pattern.SubscribeBatch(d.m, batch, append(opts, mq.WithBatch(c.batchSize, c.batchBytes, c.batchWait))...)
	}
	p, err := pattern.Pull(d.m, append(opts, mq.WithLease(d.lease(c)))...)
	if err != nil {
		return nil, err
	}
	for range c.concurrency {
		d.helpers.Go(func() { d.pull(c, p) })
	}
	return p.Subscription, nil
}

// begin starts a try at each message, with the response that its script has next.
func (d *driver) begin(c *consumer, msgs []mq.Message[value]) []*try {
	now := d.now()
	if len(msgs) == 0 || len(msgs) > c.batchSize {
		d.surprise("%s got %d messages at once, and asked for up to %d", c.backlog.name, len(msgs), c.batchSize)
	}
	tries := make([]*try, len(msgs))
	for i, msg := range msgs {
		m := d.identify(msg.Meta, msg.Value)
		tries[i] = &try{interval: interval{now, never}, message: m, consumer: c, attempt: msg.Attempt}
		if n := int(d.tried[c.backlog][m.id].Add(1)); n <= len(m.script) {
			tries[i].response = m.script[n-1]
		}
	}
	d.recordOf(c.backlog, func(h *backlogHistory) {
		h.calls = append(h.calls, tries)
		for _, t := range tries {
			if c.cancellable {
				d.latest[tryOf{c, t.message}] = t
			}
		}
	})
	return tries
}

func (d *driver) work(ctx context.Context, t *try) {
	if m := t.message; m.reaction != nil && !d.reacted[m.id].Swap(true) {
		d.take(ctx, m.reaction, t.consumer)
	}
	time.Sleep(t.work)
}

func (d *driver) handle(ctx context.Context, c *consumer, msgs []mq.Message[value]) error {
	tries := d.begin(c, msgs)
	defer func() {
		now := d.now()
		for _, t := range tries {
			t.end = now
		}
	}()
	failures := mq.BatchError{}
	for i, t := range tries {
		d.work(ctx, t)
		if t.outcome == ack {
			continue
		}
		if c.shape == batchHandler && !c.failsWhole && !t.endsCall() {
			failures[i] = t.err()
			continue
		}
		for _, other := range tries {
			other.response = t.response
		}
		return t.enact(ctx, c)
	}
	if len(failures) == 0 {
		return nil
	}
	return failures
}

func (r response) endsCall() bool {
	return slices.Contains([]outcome{panics, exits, overruns}, r.outcome)
}

// enact ends a handler's call in failure.
func (r response) enact(ctx context.Context, c *consumer) error {
	switch {
	case r.outcome == panics:
		panic(errScripted)
	case r.outcome == exits:
		runtime.Goexit()
	case r.outcome == overruns && c.timeout > 0:
		<-ctx.Done()
		return ctx.Err()
	}
	return r.err()
}

func (r response) err() error {
	switch r.outcome {
	case retryLater:
		return mq.RetryAfter(r.delay, errScripted)
	case postpone:
		return fmt.Errorf("wrapped: %w", mq.Defer(r.delay))
	case reject:
		return mq.Reject(errScripted)
	default:
		return errScripted
	}
}

// lease returns the lease of a puller. In real time a short one might end before the puller has
// even noted the message, and the history could not say who held it when.
func (d *driver) lease(c *consumer) time.Duration {
	if d.h.fakeTime {
		return c.lease
	}
	return ample
}

func (d *driver) pull(c *consumer, p *mq.Puller[value]) {
	ctx := context.Background()
	for {
		deliveries, err := p.Receive(ctx, c.batchSize)
		if err != nil {
			return
		}
		msgs := make([]mq.Message[value], len(deliveries))
		for i, delivery := range deliveries {
			msgs[i] = delivery.Message
		}
		for i, t := range d.begin(c, msgs) {
			t.leaseEnd = t.begin.time + d.lease(c)
			if c.extends && deliveries[i].Extend(d.lease(c)) == nil {
				t.leaseEnd = d.now().time + d.lease(c)
			}
			d.work(ctx, t)
			d.settle(t, deliveries[i])
		}
	}
}

func (d *driver) settle(t *try, delivery *mq.Delivery[value]) {
	var err error
	t.end = d.now()
	if t.outcome == ack {
		err = delivery.Ack()
	} else {
		err = delivery.Nack(t.err())
	}
	if !d.succeeded("settling", err, mq.ErrLeaseLost) {
		// The message was surely the puller's only at the moment when it came.
		t.outcome, t.end = loseLease, t.begin
	}
}

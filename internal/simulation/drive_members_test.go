package simulation

import (
	"context"

	"github.com/mq/mq"
)

func (d *driver) backlogOptions(b *backlog) []mq.SubscribeOption {
	opts := []mq.SubscribeOption{
		mq.WithPatterns(b.patterns[1:]...), mq.WithCapacity(b.capacity, b.bytes),
		mq.WithOverflow(b.overflow), mq.WithMaxAttempts(b.maxAttempts), mq.WithBackoff(mq.Steps(b.backoff)),
	}
	add := func(wanted bool, opt mq.SubscribeOption) {
		if wanted {
			opts = append(opts, opt)
		}
	}
	add(b.group, mq.WithGroup(b.name))
	add(!b.group, mq.WithName(b.name))
	add(b.strict, mq.WithStrictOrder())
	add(b.failKey, mq.WithFailKey())
	add(b.noLetters, mq.WithDiscardDeadLetters())
	add(b.letterLimit, mq.WithDeadLetterLimit(plenty))
	add(b.sharedValues, mq.WithSharedValues())
	add(b.keyedOnly, mq.WithFilter(hasKey))
	add(b.observed, mq.WithObserver(func(e mq.Event) {
		if m := d.identify(e.Meta, e.Value()); e.Kind == mq.EventDropped {
			d.recordOf(b, func(h *backlogHistory) { h.seenDrops = append(h.seenDrops, m) })
		}
		if e.Attempt == 2 {
			panic(errScripted) // which must change nothing
		}
	}))
	return opts
}

func hasKey(meta mq.Meta) bool { return meta.Key != "" }

func (d *driver) recordOf(b *backlog, write func(*backlogHistory)) {
	d.record(func(h *history) { write(h.lives[b]) })
}

func (h *backlogHistory) open(during interval)  { h.opened = first(h.opened, during) }
func (h *backlogHistory) close(during interval) { h.closed = first(h.closed, during) }
func (h *consumerHistory) stop(during interval) { h.stopped = first(h.stopped, during) }

func (d *driver) subscribe(c *consumer) {
	opts := d.backlogOptions(c.backlog)
	if c.shape != puller {
		opts = append(opts, mq.WithConcurrency(c.concurrency), mq.WithTimeout(c.timeout))
	}
	ctx, cancel := context.WithCancel(context.Background())
	if c.cancellable {
		opts = append(opts, mq.WithContext(ctx))
	}
	if c.cancellable && (d.failures || c.lease < ample) {
		opts = append(opts, mq.WithObserver(func(e mq.Event) { d.noteInterruption(ctx, c, e) }))
	}
	var sub *mq.Subscription
	var err error
	during := d.timed(func() { sub, err = d.attach(c, opts) })
	if !d.succeeded("Subscribe", err, mq.ErrMQClosed) {
		cancel()
		return
	}
	d.record(func(h *history) {
		d.members[c] = member{sub, cancel}
		h.consumers[c].subscribed = during.end
		h.lives[c.backlog].open(during)
	})
	d.helpers.Go(func() {
		<-sub.Done()
		d.record(func(h *history) { h.consumers[c].done = d.now() })
	})
}

// noteInterruption learns which came first, a failure or the cancellation. Only the bus can tell.
func (d *driver) noteInterruption(ctx context.Context, c *consumer, e mq.Event) {
	if e.Kind != mq.EventDeferred || e.Delay != 0 || e.Err == nil || ctx.Err() == nil {
		return
	}
	m := d.identify(e.Meta, e.Value())
	d.record(func(*history) {
		if t := d.latest[tryOf{c, m}]; t != nil {
			t.interrupted.Store(true)
		}
	})
}

// withMember calls do if c has subscribed.
func (d *driver) withMember(c *consumer, do func(*consumer, member)) {
	d.mu.Lock()
	sub, ok := d.members[c]
	d.mu.Unlock()
	if ok {
		do(c, sub)
	}
}

func (d *driver) unsubscribe(c *consumer, sub member) {
	var err error
	during := d.timed(func() { err = sub.Unsubscribe() })
	if !d.succeeded("Unsubscribe", err, mq.ErrBadUnsubscription) {
		return
	}
	d.record(func(h *history) {
		if c.backlog.group {
			h.consumers[c].stop(during)
		} else {
			h.lives[c.backlog].close(during)
			// A puller's goroutine may end with a shutdown, and its lease may then pass.
			h.lives[c.backlog].dropped = h.lives[c.backlog].dropped || c.shape == puller
		}
	})
}

func (d *driver) cancel(c *consumer, sub member) {
	during := d.timed(sub.cancel)
	d.record(func(h *history) {
		h.consumers[c].stop(during)
		if !c.backlog.group {
			h.lives[c.backlog].close(during)
			h.lives[c.backlog].dropped = true
		}
	})
}

func (d *driver) pause(c *consumer, sub member) {
	sub.Pause()
	d.record(func(h *history) { h.consumers[c].pauses = append(h.consumers[c].pauses, interval{d.now(), never}) })
}

func (d *driver) resume(c *consumer, sub member) {
	d.record(func(h *history) {
		pauses := h.consumers[c].pauses
		pauses[len(pauses)-1].end = d.now()
	})
	sub.Resume()
}

func (d *driver) declareGroup(ctx context.Context, b *backlog) {
	during := d.timed(func() {
		d.succeeded("DeclareGroup", d.m.DeclareGroup(ctx, b.name, b.patterns[0], d.backlogOptions(b)...))
	})
	d.recordOf(b, func(h *backlogHistory) { h.open(during) })
}

func (d *driver) deleteGroup(ctx context.Context, b *backlog) {
	var err error
	during := d.timed(func() { err = d.m.DeleteGroup(ctx, b.name) })
	if !d.succeeded("DeleteGroup", err, mq.ErrMQClosed, mq.ErrNoRoute) {
		return
	}
	d.record(func(h *history) {
		h.lives[b].close(during)
		h.lives[b].dropped = true
		for _, c := range b.consumers {
			h.consumers[c].stop(during)
		}
	})
}

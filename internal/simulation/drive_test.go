package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/mq/mq"
)

// A driver plays a scenario on a bus, and writes down what happens.
type driver struct {
	*scenario
	m       *mq.MQ
	start   time.Time
	ticks   atomic.Int64
	reacted []atomic.Bool               // by message id
	tried   map[*backlog][]atomic.Int32 // by message id
	helpers sync.WaitGroup              // goroutines that end with the bus
	reading map[*backlog]bool           // the janitor's channels; nil stands for the bus

	mu      sync.Mutex
	h       *history
	members map[*consumer]member
	latest  map[tryOf]*try // of cancellable consumers
}

type tryOf struct {
	*consumer
	*message
}

type member struct {
	*mq.Subscription
	cancel context.CancelFunc
}

// drive plays s. Once the bus is closed it calls settle, which waits for its goroutines to end.
func drive(s *scenario, fakeTime bool, settle func()) *history {
	d := &driver{
		scenario: s, start: time.Now(), h: newHistory(s, fakeTime),
		reacted: make([]atomic.Bool, len(s.messages)), tried: make(map[*backlog][]atomic.Int32),
		reading: make(map[*backlog]bool), members: make(map[*consumer]member), latest: make(map[tryOf]*try),
	}
	for _, b := range s.backlogs {
		d.tried[b] = make([]atomic.Int32, len(s.messages))
	}
	d.m = mq.NewMQ(d.busOptions()...)

	d.act(s.setup)
	var actors sync.WaitGroup
	for _, steps := range s.actors {
		actors.Go(func() { d.act(steps) })
	}
	actors.Wait()
	err := d.shutdown(context.Background(), shutdown{grace: ample}, nil)
	d.helpers.Wait()
	settle()
	d.takeStock(err)
	return d.h
}

func (d *driver) now() moment { return moment{d.ticks.Add(1), time.Since(d.start)} }

func (d *driver) timed(call func()) interval {
	begin := d.now()
	call()
	return interval{begin, d.now()}
}

func (d *driver) record(write func(*history)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	write(d.h)
}

func (d *driver) surprise(format string, args ...any) {
	d.record(func(h *history) { h.surprises = append(h.surprises, fmt.Sprintf(format, args...)) })
}

// succeeded reports whether err is nil. It may otherwise only be one of the excuses.
func (d *driver) succeeded(call string, err error, excuses ...error) bool {
	if err != nil && !slices.ContainsFunc(excuses, func(e error) bool { return errors.Is(err, e) }) {
		d.surprise("%s: %v", call, err)
	}
	return err == nil
}

func (d *driver) act(steps []step) {
	for _, s := range steps {
		d.take(context.Background(), s, nil)
	}
}

// take takes one step, which is a reaction of the consumer by unless that is nil.
func (d *driver) take(ctx context.Context, s step, by *consumer) {
	switch s := s.(type) {
	case sleep:
		time.Sleep(time.Duration(s))
	case *publish:
		d.publish(ctx, s, by)
	case subscribe:
		d.subscribe(s.consumer)
	case unsubscribe:
		d.withMember(cmp.Or(s.consumer, by), d.unsubscribe)
	case cancel:
		d.withMember(s.consumer, d.cancel)
	case pause:
		d.withMember(s.consumer, d.pause)
	case resume:
		d.withMember(s.consumer, d.resume)
	case declareGroup:
		d.declareGroup(ctx, s.backlog)
	case deleteGroup:
		d.deleteGroup(ctx, s.backlog)
	case readLetters:
		d.readLetters(ctx, s.backlog)
	case sweepLetters:
		d.sweepLetters(ctx, s.backlog)
	case resumeKeys:
		d.resumeKeys(ctx, s.backlog)
	case inspect:
		d.inspect()
	case awaitIdle:
		d.awaitIdle(ctx, s.patience)
	case shutdown:
		_ = d.shutdown(ctx, s, by) // recorded
	default:
		d.surprise("unknown step %T", s)
	}
}

func (d *driver) busOptions() []mq.Option {
	opts := []mq.Option{mq.WithLogger(slog.New(slog.DiscardHandler)), mq.WithPublishTimeout(d.bus.publishTimeout)}
	if d.bus.codec != nil {
		opts = append(opts, mq.WithCodec(d.bus.codec))
	}
	if d.bus.observed {
		opts = append(opts, mq.WithObserver(func(mq.Event) {}))
	}
	if d.bus.middleware {
		pass := func(next mq.Handler) mq.Handler { return next }
		opts = append(opts, mq.WithMiddleware(pass), mq.WithPublishMiddleware(pass))
	}
	return opts
}

func (d *driver) publish(ctx context.Context, p *publish, by *consumer) {
	if p.hidden {
		ctx = context.Background()
	}
	if p.patience > 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, p.patience)
		defer stop()
	}
	result := published{byConsumer: by}
	result.interval = d.timed(func() { result.err = p.send(ctx, d.m) })
	d.record(func(h *history) { h.publishes[p] = result })
}

func (p *publish) send(ctx context.Context, m *mq.MQ) error {
	var opts []mq.PublishOption
	if p.delay > 0 {
		opts = append(opts, mq.WithDelay(p.delay))
	}
	if p.mandatory {
		opts = append(opts, mq.WithMandatory())
	}
	values := make([]value, len(p.messages))
	for i, msg := range p.messages {
		values[i] = value{msg.id, msg.key}
	}
	switch v := values[0]; p.via {
	case typedAPI:
		return mq.Topic[value](p.topic).Publish(ctx, m, v, opts...)
	case untypedAPI:
		return m.PublishContext(ctx, p.topic, value{ID: v.ID}, append(opts, mq.WithKey(v.Key))...)
	case pointerAPI:
		return m.PublishContext(ctx, p.topic, &v, opts...)
	default:
		return mq.Topic[value](p.topic).PublishBatch(ctx, m, values, opts...)
	}
}

func (d *driver) inspect() {
	if d.h.fakeTime {
		synctest.Wait()
	}
	s := snapshot{d.now(), d.m.Stats(), d.now()}
	d.record(func(h *history) { h.snapshots = append(h.snapshots, s) })
}

func (d *driver) awaitIdle(ctx context.Context, patience time.Duration) {
	ctx, stop := context.WithTimeout(ctx, patience)
	defer stop()
	var err error
	during := d.timed(func() { err = d.m.Wait(ctx) })
	if d.succeeded("Wait", err, context.DeadlineExceeded) {
		d.record(func(h *history) { h.idles = append(h.idles, during) })
	}
}

func (d *driver) shutdown(ctx context.Context, s shutdown, by *consumer) error {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	if s.cancelled {
		defer time.AfterFunc(s.grace, stop).Stop()
	} else {
		ctx, stop = context.WithTimeout(ctx, s.grace)
		defer stop()
	}
	call := shutdownCall{shutdown: s, waits: by == nil || by.shape == puller}
	call.interval = d.timed(func() { call.err = d.m.Shutdown(ctx) })
	d.record(func(h *history) { h.shutdowns = append(h.shutdowns, call) })
	return call.err
}

// takeStock records what is left once all is over.
func (d *driver) takeStock(closeErr error) {
	var undelivered []*mq.DeadLetter
	if e, ok := errors.AsType[*mq.UndeliveredError](closeErr); ok {
		undelivered = e.Messages
	} else {
		d.succeeded("Shutdown", closeErr)
	}
	for _, l := range undelivered {
		b, l := d.open(l)
		d.h.lives[b].handedBack = append(d.h.lives[b].handedBack, l.message)
	}
	for _, l := range d.storedLetters(context.Background(), "") {
		b, l := d.open(l)
		d.h.lives[b].stored = append(d.h.lives[b].stored, l)
	}
	for c, sub := range d.members {
		d.h.lives[c.backlog].figures = new(sub.Stats().Figures)
		d.h.consumers[c].err = sub.Err()
		sub.cancel()
	}
	for b, h := range d.h.lives {
		// A group without members has nobody to tell, so the sign of an eviction is what it drops.
		h.evicted = b.overflow == mq.Evict && (h.figures == nil || h.figures.Dropped > 0)
	}
	d.h.stats = d.m.Stats()
}

// identify returns the message that the bus means, and checks what it says about it.
func (d *driver) identify(meta mq.Meta, v any) *message {
	if pointer, ok := v.(*value); ok {
		v = *pointer
	}
	m := d.messages[v.(value).ID]
	if meta.Topic != "" && (meta.Topic != m.publish.topic || meta.Key != m.key) {
		d.surprise("message %d came on topic %q with key %q", m.id, meta.Topic, meta.Key)
	}
	return m
}

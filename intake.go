package mq

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/relay"
)

// A larger message gets a block of its own, which is freed as soon as it is settled.
const maxBlockable = 16 << 10

var reopenBackoff = Exponential(50*time.Millisecond, relay.MaxBackoff)

// startFeed fills a backlog from the broker for as long as it has members in this process, first from
// consumer unless that is nil. It reports false if the backlog needs no new feed.
func (r *remote) startFeed(in *inbox, q driver.Queue, consumer driver.Consumer) bool {
	r.m.mu.Lock()
	defer r.m.mu.Unlock()
	previous := in.feed
	if len(in.members) == 0 || previous.Running() {
		return false
	}
	f := relay.New(r.ctx, relay.Config{
		Driver: r.driver, Queue: q, Backlog: &in.Queue, MaxBytes: in.cfg.queue.Bytes, Intake: &intake{in: in}, Backoff: reopenBackoff,
	})
	in.feed = f
	if q.Private {
		r.private.Store(q.Name, in)
	}
	r.feeds.Go(func() {
		defer r.private.Delete(q.Name)
		_ = previous.Wait(context.Background()) // it fails only with its context
		in.RunAsHandler(func() { f.Run(consumer, func(err error) { r.lose(in, q, err) }) })
	})
	return true
}

// lose ends a subscription whose queue is gone, changed or refused for good.
func (r *remote) lose(in *inbox, q driver.Queue, err error) {
	cause := errGroupDeleted(q.Name)
	if errors.Is(err, driver.ErrConflict) || errors.Is(err, driver.ErrRefused) {
		cause = r.explain(err)
		r.m.logLimited("mq: the broker has ended a subscription", func() []slog.Attr {
			return []slog.Attr{slog.String("subscription", in.Name()), slog.Any("error", err)}
		})
	}
	if q.Private { // nobody would deliver its backlog again
		in.fail(cause)
		in.Retire()
	} else {
		in.discard(cause)
	}
}

// currentFeed returns the backlog's latest feed, or nil.
func (in *inbox) currentFeed() *relay.Feed {
	in.m.mu.Lock()
	defer in.m.mu.Unlock()
	return in.feed
}

// encoded returns a message that a driver has delivered.
func (p position) encoded() encoded { return p.stored().(encoded) }

// intake implements relay.Intake.
type intake struct {
	in   *inbox
	open *block[any] // until the next Flush
}

func (t *intake) Add(d *driver.Delivery, receipt relay.Receipt, more int) (size int64, taken bool) {
	p, taken := t.unpack(d, receipt)
	if !taken {
		return 0, false
	}
	if due := stillDue(d.Due); !due.IsZero() || p.size > maxBlockable {
		t.Flush()
		b := p.batch()
		_, b.Late = t.in.m.remote.late.Load(d.ID)
		t.in.Feed(b, due)
		return p.size, true
	}
	if t.open == nil {
		t.open = newBlock[any](nil, min(1+more, backlog.MaxBatch, 1+int(backlog.MaxBatchBytes/(p.size+1))))
	}
	t.open.add(&p.Meta, &p.Value, p.size)
	if len(t.open.msgs) == cap(t.open.msgs) || t.open.Footprint() >= 2*backlog.MaxBatchBytes {
		t.Flush()
	}
	return p.size, true
}

func (t *intake) Flush() {
	if b := t.open; b != nil {
		t.open = nil
		t.in.Feed(&b.Batch, time.Time{})
	}
}

// unpack applies the backlog's type and filter, as a publish in memory would.
func (t *intake) unpack(d *driver.Delivery, receipt relay.Receipt) (parcel, bool) {
	in := t.in
	e := received(d.Body, d.ContentType, in.m.codec)
	e.receipt = receipt
	p := e.parcel(wireMeta(&d.Message))
	if d.Queue != "" { // redriven
		return p, true
	}
	if !in.isGroup() && !in.cfg.anyType && !in.target.Load().takesEncoded(d.Type, e.verbatim()) {
		in.skipped.Add(1)
		published := cmp.Or(d.Type, d.ContentType)
		in.warnOfSkippedType(d.Topic, published, e.verbatim())
		if !in.skipNoted.Load() {
			t.Flush() // so that what came before counts as taken
			in.warnOfFirstSkip(d.Topic, published, e.verbatim())
		}
		return p, false
	}
	wanted, err := in.wants(&p.Meta)
	if err != nil {
		p.Value = refusedValue{e, err}
	}
	return p, wanted || err != nil
}

func (t *intake) Warn(message string, err error) {
	t.in.m.logLimited(message, func() []slog.Attr {
		return []slog.Attr{slog.String("subscription", t.in.Name()), slog.Any("error", err)}
	})
}

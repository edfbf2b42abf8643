package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/mq/mq"
)

// open returns whose letter l is, and what it says.
func (d *driver) open(l *mq.DeadLetter) (*backlog, letter) {
	i := slices.IndexFunc(d.backlogs, func(b *backlog) bool { return b.name == l.Subscription })
	return d.backlogs[i], letter{d.identify(l.Meta, l.Value), l.Reason}
}

func (d *driver) storedLetters(ctx context.Context, subscription string) []*mq.DeadLetter {
	letters, err := d.m.ListDeadLetters(ctx, subscription, 0)
	d.succeeded("ListDeadLetters", err)
	return letters
}

// readLetters starts a reader on the channel of b, or with nil on the bus's.
func (d *driver) readLetters(ctx context.Context, b *backlog) {
	read := func(letters <-chan *mq.DeadLetter) {
		d.reading[b] = true
		d.helpers.Go(func() {
			time.Sleep(d.bus.letterReaderPause)
			for l := range letters {
				d.receiveLetter(ctx, l)
			}
		})
	}
	if b == nil {
		read(d.m.DeadLetters())
	} else {
		d.withMember(b.consumers[0], func(_ *consumer, sub member) { read(sub.DeadLetters()) })
	}
}

func (d *driver) receiveLetter(ctx context.Context, dead *mq.DeadLetter) {
	switch b, l := d.open(dead); {
	case b.pins(l.message):
		d.recordOf(b, func(h *backlogHistory) { h.shown = append(h.shown, l) })
	case !l.message.redriven || !d.redrive(ctx, dead):
		d.discard(ctx, dead)
	}
}

// sweepLetters deals with the stored letters of b that no channel's reader will get.
func (d *driver) sweepLetters(ctx context.Context, b *backlog) {
	if d.reading[nil] || d.reading[b] {
		return
	}
	for _, dead := range d.storedLetters(ctx, b.name) {
		switch _, l := d.open(dead); {
		case !l.message.redriven:
			d.discard(ctx, dead)
		case !b.pins(l.message):
			d.redrive(ctx, dead)
		}
	}
}

func (d *driver) redrive(ctx context.Context, dead *mq.DeadLetter) bool {
	b, l := d.open(dead)
	ok := d.succeeded("Redrive", d.m.Redrive(ctx, dead), mq.ErrMQClosed, mq.ErrNoRoute, mq.ErrFull)
	if ok {
		d.recordOf(b, func(h *backlogHistory) { h.redriven = append(h.redriven, l.message) })
	}
	return ok
}

func (d *driver) discard(ctx context.Context, dead *mq.DeadLetter) {
	b, l := d.open(dead)
	d.succeeded("Discard", d.m.Discard(ctx, dead))
	d.recordOf(b, func(h *backlogHistory) { h.discarded = append(h.discarded, l) })
}

func (d *driver) resumeKeys(ctx context.Context, b *backlog) {
	d.withMember(b.consumers[0], func(_ *consumer, sub member) {
		var keys []string
		for _, l := range d.storedLetters(ctx, b.name) {
			keys = append(keys, l.Key)
		}
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			d.succeeded("ResumeKey", sub.ResumeKey(ctx, key), mq.ErrMQClosed, mq.ErrNoRoute)
		}
	})
}

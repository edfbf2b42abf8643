package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/msgtype"
)

// admit is the one way by which a block enters queues, for a publish, a batch and a redrive. It waits for
// room, and reports whether any queue was still there.
func (b *Bus) admit(ctx context.Context, a *backlog.Admission) (bool, error) {
	a.Wait = b.PublishTimeout
	taken, err := b.Scheduler.Admit(ctx, a)
	if err == nil {
		return taken, nil
	}
	if full, ok := errors.AsType[*backlog.FullError](err); ok {
		return false, fmt.Errorf("%w: subscription %q: %w", errs.ErrFull, bindingOf(full.Queue).Name(), full.Cause)
	}
	return false, errs.ErrClosed
}

// join adds a message to a block that these queues have admitted, if that is still open and has room.
func join[T any](to []*backlog.Queue, meta *message.Meta, v *T, size int64) bool {
	open := backlog.Join(to, size)
	if open == nil {
		return false
	}
	typed, ok := open.Data.(*block[T])
	if ok {
		typed.add(meta, v, size)
	}
	open.Leave()
	return ok
}

// startBlock puts a message into a new block, with room for those that are likely to join it.
func startBlock[T any](info *msgtype.Info, to []*backlog.Queue, meta *message.Meta, v *T, size int64) backlog.Part {
	slots := 1
	if meta.Delay() == 0 {
		slots = min(backlog.Forecast(to, size), maxOpenSlots[T]())
	}
	b := newBlock[T](info, slots)
	b.add(meta, v, size)
	return backlog.Part{Block: &b.Block, To: to}
}

// admitNew admits published messages that have the options of meta.
func (b *Bus) admitNew(ctx context.Context, a *backlog.Admission, meta *message.Meta) (bool, error) {
	a.Delay = meta.Delay()
	taken, err := b.admit(ctx, a)
	if !taken && err == nil { // Their subscriptions have all ended meanwhile.
		err = b.needsRoute(meta)
	}
	return taken, err
}

// admitAll admits all that has been prepared, which is at least one message, or none of it.
func (b *Bus) admitAll(ctx context.Context, all ...prepared) (err error) {
	var parts []backlog.Part
	total, taken := 0, false
	for i := range all {
		if p := &all[i]; p.parts != nil {
			parts, total = append(parts, p.parts...), total+p.count
		}
	}
	if total > 0 {
		a := backlog.Combine(parts)
		a.Total = total
		if taken, err = b.admitNew(ctx, &a, &all[0].last.Meta); err != nil {
			return err
		}
	}
	for i := range all {
		p := &all[i]
		countPublished(b, p.route, p.count, &p.last.Meta, &p.last.Value, taken && p.parts != nil)
	}
	return nil
}

// needsRoute returns why a message that nobody takes cannot be accepted, or nil.
func (b *Bus) needsRoute(meta *message.Meta) error {
	switch {
	case b.Scheduler.Closed(): // That may be why nobody does.
		return errs.ErrClosed
	case meta.Has(message.Mandatory):
		return fmt.Errorf("%w: no subscription takes this value on %q", errs.ErrNoRoute, meta.Topic)
	}
	return nil
}

// countPublished notes, of n accepted messages, what the queues do not. With observers, n is 1.
func countPublished[T any](b *Bus, rt *route, n int, meta *message.Meta, v *T, taken bool) {
	for _, skipping := range rt.skipped {
		if skipping.skipped.Add(uint64(n)); !skipping.skipNoted.Load() {
			skipping.warnOfFirstSkip(meta.Topic, rt.info.Label(), rt.info.Type)
		}
	}
	if !taken {
		b.unrouted.Add(uint64(n))
	}
	if b.Defaults.Observers != nil {
		b.EmitPublish(meta, *v, taken)
	}
}

package bus

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/mq/mq/internal/errs"
)

const closeTimeout = 30 * time.Second

// Close is Shutdown with the default time to do it.
func (b *Bus) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return b.Shutdown(ctx)
}

// Shutdown delivers what it can until ctx ends, and hands back the rest. A handler only begins it.
func (b *Bus) Shutdown(ctx context.Context) error {
	select {
	case <-b.closed:
		return b.closeErr
	default:
	}
	deadline, _ := ctx.Deadline()
	b.Scheduler.Drain(deadline)
	if b.Scheduler.Caller(ctx) == nil {
		return b.finishShutdown(ctx)
	}
	go func() {
		detached, cancel := context.Background(), func() {}
		if !deadline.IsZero() {
			detached, cancel = context.WithDeadline(detached, deadline)
		}
		defer cancel()
		_ = b.finishShutdown(detached) // Its result is logged, and kept for the next Close.
	}()
	return nil
}

func (b *Bus) finishShutdown(ctx context.Context) error {
	cause := b.backend.Drain(ctx)
	if cause == nil {
		cause = b.Scheduler.Halt(ctx)
	}
	if !b.closing.Swap(true) {
		b.abort(cause)
	}
	<-b.closed
	return b.closeErr
}

// abort ends the bus, once.
func (b *Bus) abort(cause error) {
	defer close(b.closed)
	if b.stopTelemetry != nil {
		defer b.stopTelemetry()
	}
	b.mu.Lock()
	if b.unwatch != nil {
		b.unwatch()
	}
	b.mu.Unlock()
	b.endCancelled() // Their backlogs are not to come back.
	// Messages are taken back before contexts are cancelled, or a cancelled call would spend an attempt.
	all := b.Scheduler.Abort()
	for _, left := range all {
		for _, s := range bindingOf(left.Queue).currentMembers() {
			s.setErr(errs.ErrClosed)
			s.context().cancel()
		}
	}
	b.closeErr = b.handBack(all, cause)
	b.Letters.Close()
	if n := b.Letters.Len(); n > 0 {
		b.logNow(slog.LevelError, "mq: shut down with stored dead letters, which end with the process", slog.Int("letters", n))
	}
	if err := b.backend.Close(); err != nil {
		b.closeErr = errors.Join(b.closeErr, err)
	}
}

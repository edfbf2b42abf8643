package mq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

const closeTimeout = 30 * time.Second

// UndeliveredError holds what a shutdown could not deliver. The messages can be saved as JSON, and
// given to [MQ.Redrive] on the next bus. Stored dead letters are not among them; see
// [MQ.ListDeadLetters].
type UndeliveredError struct {
	// Messages is in key order. It includes the messages of calls that were still running.
	Messages []*DeadLetter

	cause error
}

// Error counts the messages.
func (e *UndeliveredError) Error() string {
	text := fmt.Sprintf("mq: shut down with undelivered messages (%d)", len(e.Messages))
	if e.cause != nil {
		text += ": " + e.cause.Error()
	}
	return text
}

// Unwrap returns the error of the shutdown's context, if that had ended.
func (e *UndeliveredError) Unwrap() error { return e.cause }

// Close is [MQ.Shutdown] with 30 seconds to do it.
func (m *MQ) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return m.Shutdown(ctx)
}

// Shutdown refuses outside publishes, delivers all backlogs, with their retries and what handlers
// publish meanwhile, and waits. When ctx ends it cancels the handlers' contexts, hands out no further
// message, and returns.
//
// What is left comes back in an [*UndeliveredError], and every later call returns the same. It does
// not wait for paused, pull or memberless backlogs, nor for a delay that ends after the deadline.
//
// Called from a handler, it begins the shutdown, with the deadline of ctx, and returns nil.
func (m *MQ) Shutdown(ctx context.Context) error {
	select {
	case <-m.closed:
		return m.closeErr
	default:
	}
	deadline, _ := ctx.Deadline()
	m.hub.Drain(deadline)
	if m.hub.Caller(ctx) == nil {
		return m.finishShutdown(ctx)
	}
	go func() {
		detached, cancel := context.Background(), func() {}
		if !deadline.IsZero() {
			detached, cancel = context.WithDeadline(detached, deadline)
		}
		defer cancel()
		_ = m.finishShutdown(detached) // logged, and kept for the next Close
	}()
	return nil
}

func (m *MQ) finishShutdown(ctx context.Context) error {
	wait := m.hub.Wait
	if m.remote != nil {
		wait = m.remote.drain
	}
	cause := wait(ctx)
	if cause == nil {
		cause = m.hub.Halt(ctx)
	}
	if !m.closing.Swap(true) {
		m.abort(cause)
	}
	<-m.closed
	return m.closeErr
}

func (m *MQ) abort(cause error) {
	defer close(m.closed)
	if m.stopTelemetry != nil {
		defer m.stopTelemetry()
	}
	queues, _ := m.hub.Queues()
	for _, q := range queues {
		for _, s := range inboxOf(q).currentMembers() {
			s.cancelled() // its watcher may not have run yet, and such a backlog is not to come back
		}
	}
	var messages []*DeadLetter
	now := time.Now()
	// Messages are taken back before contexts are cancelled, or a cancelled call would spend an attempt.
	for _, left := range m.hub.Abort() {
		in := inboxOf(left.Queue)
		for _, s := range in.currentMembers() {
			s.setErr(ErrMQClosed)
			s.context().cancel()
		}
		if m.remote != nil && in.isGroup() { // the broker still has them
			continue
		}
		for _, item := range left.Items {
			item.Err = cmp.Or(item.Err, ErrMQClosed)
			messages = append(messages, in.letterFor(item, ReasonShutdown, now))
		}
		if len(left.Items) > 0 {
			m.logLimited("mq: shut down with undelivered messages", func() []slog.Attr {
				return []slog.Attr{slog.String("subscription", in.Name()), slog.Int("messages", len(left.Items))}
			})
		}
	}
	m.letters.Close()
	if len(messages) > 0 {
		m.closeErr = &UndeliveredError{messages, cause}
	}
	if m.remote != nil {
		if err := m.remote.close(); err != nil {
			m.closeErr = errors.Join(m.closeErr, err)
		}
	}
}

package mq

import (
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
	// The letters that several subscriptions have of one message may share their Value, so to change
	// one, replace it.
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
// not wait for paused, pull or memberless backlogs, nor for a delay that ends after the deadline
// or that is published meanwhile.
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
	m.mu.Lock()
	if m.unwatch != nil {
		m.unwatch()
	}
	m.mu.Unlock()
	m.endCancelled() // such a backlog is not to come back
	// Messages are taken back before contexts are cancelled, or a cancelled call would spend an attempt.
	all := m.hub.Abort()
	for _, left := range all {
		for _, s := range inboxOf(left.Queue).currentMembers() {
			s.setErr(ErrMQClosed)
			s.context().cancel()
		}
	}
	messages := m.undelivered(all)
	m.letters.Close()
	if n := m.letters.Len(); n > 0 {
		m.logNow(slog.LevelError, "mq: shut down with stored dead letters, which end with the process", slog.Int("letters", n))
	}
	if len(messages) > 0 {
		m.closeErr = &UndeliveredError{messages, cause}
	}
	if m.remote != nil {
		if err := m.remote.close(); err != nil {
			m.closeErr = errors.Join(m.closeErr, err)
		}
	}
}
